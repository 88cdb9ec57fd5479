import '../../lab/sandbox/enter-as-root.ts';
import { join } from 'node:path';
import t from 'tap';
import { nat, run, until, virsh } from '../../lab/lab.ts';
import { checkout } from '../../lab/paths.ts';
import { firewallContract } from '../support/contracts/firewall.ts';
import { startObserving } from '../support/host-fixtures.ts';
import {
  bindFilter,
  bindings,
  ON_BRIDGE,
  setFirewall,
  sysctl,
  untilFiltered,
  virshWith,
} from '../support/lab/firewall.ts';
import { ip, knock, startComputer } from '../support/lab/lan-traffic.ts';
import { hostOn } from '../support/lab/libvirt-host.ts';
import { prepareSite } from '../support/lab/site.ts';

t.setTimeout(900_000);
const slow = { timeout: 400_000 };
const site = await prepareSite(t, { config: ON_BRIDGE });
const { drover, libvirt } = site;

await t.test('the contract', slow, (t) => firewallContract(t, (name) => hostOn(libvirt, name), nat.name));

await t.test('what a host cannot enforce is named', slow, async (t) => {
  const host = await startObserving(t, hostOn(libvirt, 'home'));
  const problems = async (kind, name, tagged = false) =>
    (await host.checkNeeds({ links: [], filtered: [{ kind, name, tagged }] }))
      .map(({ message }) => message)
      .join();
  t.equal(await problems('bridge', 'br0'), '');
  t.equal(await problems('network', nat.name), '');
  t.match(await problems('bridge', 'br0', true), 'sysctl -w net.bridge.bridge-nf-filter-vlan-tagged=1`');
  t.match(await problems('bridge', 'lo'), 'lo is not a Linux bridge');
  for (const [name, xml, expected] of [
    ['tap', '<forward mode="bridge"><interface dev="lo"/></forward>', 'uses macvtap'],
    ['ovs', '<forward mode="bridge"/><bridge name="ovs0"/><virtualport type="openvswitch"/>', 'Open vSwitch'],
    ['routed', '<forward mode="route"/><ip address="203.0.113.1" prefix="24"/>', 'what the host routes'],
  ]) {
    await virshWith('net-define', `<network><name>${name}</name>${xml}</network>`);
    t.match(await problems('network', name), expected);
    await virsh('net-undefine', name);
  }
  await virshWith('nwfilter-define', '<filter name="drover.home.w"/>');
  await t.rejects(host.putFilter('w', []), { reason: 'NameTaken' });
  await host.deleteFilter('w');
  await virsh('nwfilter-undefine', 'drover.home.w');
});

await t.test(
  'a host that would not enforce it is flagged, and then a running worker gets it',
  slow,
  async (t) => {
    await drover.start();
    await site.scale(1);
    const [worker] = await site.untilReady(1);
    const boot = await virsh('domid', worker.name);
    sysctl('call-ip6tables', 0);
    await setFirewall(drover, {
      allow: [{ ports: [80, '30000-30010'] }, { ports: [22], from: ['192.0.2.20', '2001:db8::20'] }],
    });
    const advice = /sysctl -w net.bridge.bridge-nf-call-ip6tables=1/;
    await until('the status to say so', async () =>
      advice.test(JSON.stringify((await site.get('/v1/status')).attention)),
    );
    const { checks } = JSON.parse((await drover.cli('doctor', '-o', 'json')).stdout);
    t.match(
      checks.find(({ name }) => name === 'firewall/general/local'),
      { status: 'fail', message: advice },
    );
    t.same(await bindings(), []);
    sysctl('call-ip6tables', 1);
    await untilFiltered();
    t.equal(await virsh('domid', worker.name), boot);
  },
);

await t.test('the rules let in what they should, and nothing else', slow, async (t) => {
  // A worker on a blank disk answers nothing, so a network namespace stands behind the same filter.
  const [inside, peer, admin, stranger] = await Promise.all(
    Object.entries({ inside: 150, peer: 151, admin: 20, stranger: 30 }).map(([name, at]) =>
      startComputer(name, at),
    ),
  );
  const both = (from, port, at = 150) =>
    Promise.all([`192.0.2.${at}`, `2001:db8::${at}`].map((address) => knock(from, address, port, 2)));
  const [through, dropped] = [
    ['closed', 'closed'],
    ['dropped', 'dropped'],
  ];
  await until('an open port 22', async () => (await both(stranger, 22)).join() === through.join());
  await bindFilter('inside');
  for (const computer of [inside, stranger]) await ip(computer, 'neighbour flush all');
  const cases = {
    'an open port': [stranger, 80, through],
    'the end of a range': [stranger, 30_010, through],
    'the port after it': [stranger, 30_011, dropped],
    'a source in from': [admin, 22, through],
    'another source': [stranger, 22, dropped],
    'another port of that source': [admin, 23, dropped],
    'a worker that is yet to be made': [peer, 10_250, through],
  };
  await Promise.all(
    Object.entries(cases).map(async ([name, [from, port, expected]]) =>
      t.same(await both(from, port), expected, name),
    ),
  );
  t.same(await both(inside, 5000, 30), through, 'replies');

  const canary = `import('${join(checkout, 'src/local/firewall-probes.ts')}').then(async (m) => console.log(await m.answersCanary('192.0.2.150')))`;
  const answersCanary = async () =>
    (
      await run(
        'nsenter',
        peer.there('env', `--chdir=${checkout}`, process.execPath, '--import', 'tsx', '-e', canary).slice(1),
      )
    ).trim();
  t.equal(await answersCanary(), 'false');
  sysctl('call-iptables', 0);
  t.equal(await answersCanary(), 'true', 'the canary shows a filter that is not enforced');
  sysctl('call-iptables', 1);

  await ip(stranger, 'address add 10.88.7.7/32 dev br0', 'route add 192.0.2.150 dev br0 src 10.88.7.7');
  await ip(inside, 'route add 10.88.7.7 dev br0');
  t.equal(await knock(stranger, '192.0.2.150', 5000, 2), 'closed', "a pod's address");
});
