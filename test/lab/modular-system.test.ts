import '../../lab/sandbox/enter-as-root.ts';
import { join } from 'node:path';
import t from 'tap';
import { attempt, bridge, nat, scratch, until, virsh } from '../../lab/lab.ts';
import { droverProgram } from '../../lab/services/drover.ts';
import { startModularLibvirt } from '../../lab/services/modular-libvirt.ts';
import { natNetwork } from '../support/contracts/nat-networks.ts';
import { imageOf, knownView, startObserving } from '../support/host-fixtures.ts';
import { hostOn } from '../support/lab/libvirt-host.ts';
import { prepareSite } from '../support/lab/site.ts';

t.setTimeout(600_000);
const slow = { timeout: 300_000 };
const site = await prepareSite(t);
const { drover, libvirt, cluster } = site;
const { uri, off } = await startModularLibvirt();
const { subnet, range, address: gateway } = bridge.ipv4;
const onBridge = { bridge: bridge.name, ipv4: { subnet, ranges: [range], gateway }, ipv6: undefined };
drover.configure({
  hosts: { local: { uri } },
  networks: { lan: { libvirtNetwork: undefined, ...onBridge } },
});
off.add('virtnetworkd');

async function failures() {
  const { checks } = JSON.parse((await drover.cli('doctor', '-o', 'json')).stdout);
  return checks.filter(({ status }) => status === 'fail').map(({ name, remedy }) => [name, remedy]);
}

await t.test('without virtnetworkd, a bridge serves init, doctor and a worker', slow, async (t) => {
  const init = await attempt(process.execPath, [
    ...[droverProgram, 'init', '--config', join(scratch('init'), 'drover.yaml'), '--libvirt-uri', uri],
    ...['--kubeconfig', cluster.kubeconfig, '--network', bridge.name, '--range', range],
    ...['--image', imageOf().source, '--ssh-key', 'none', '--gateway', gateway],
  ]);
  t.equal(init.code, 0, 'init', init);
  t.same(await failures(), []);
  await drover.start();
  await site.scale(1);
  const [worker] = await site.untilReady(1);
  await site.scale(0);
  await site.untilGone();
  t.same(await site.tracesOf(worker), []);
  await drover.stop();
});

await t.test('a libvirt network needs virtnetworkd, and holds up nothing else', slow, async (t) => {
  const host = await startObserving(t, hostOn(libvirt, 'home', { uri }));
  const link = { kind: 'network', name: nat.name };
  const nic = { network: 'lan', link, mac: '52:54:00:00:00:01', addresses: ['198.51.100.100'] };
  const advice = { message: /; run "systemctl enable --now virtnetworkd.socket" on that host$/ };
  await t.rejects(host.reserve([nic]), advice);
  await t.rejects(host.release([nic]), advice, 'a reservation that cannot be seen is not gone');
  t.match(await host.checkNeeds({ links: [], nat: natNetwork(0) }), [
    { reason: 'NatUnavailable', message: /network driver.*virtnetworkd.socket/ },
  ]);
  await t.rejects(host.ensureNatNetwork(natNetwork(0)), { reason: 'NatUnavailable' });
  t.ok(host.view().known);
  off.clear();
  await host.reserve([nic]);
  t.match(await virsh('net-dumpxml', nat.name), nic.mac);
  t.match(knownView(host).reservations.get(nat.name), { entries: [{ mac: nic.mac }] });
});

await t.test('doctor names the daemon that is off', slow, async (t) => {
  const { subnet, range, address: gateway } = nat.ipv4;
  const lan = { bridge: undefined, libvirtNetwork: nat.name, ipv4: { subnet, ranges: [range], gateway } };
  drover.configure({ networks: { lan } });
  for (const [daemon, check] of [
    ['virtnetworkd', 'network/lan/local'],
    ['virtstoraged', 'libvirt/local'],
  ]) {
    off.add(daemon);
    t.same(await failures(), [[check, `run "systemctl enable --now ${daemon}.socket" on that host`]]);
  }
  drover.configure({ hosts: { local: { uri: 'qemu:///system?mode=direct' } } });
  t.match(await failures(), [['libvirt/local', /^check that virtqemud is running/]]);
});

await t.test('without virtstoraged the host is unknown, and is back when that is', slow, async (t) => {
  const host = await startObserving(t, hostOn(libvirt, 'home', { uri }));
  t.match(host.view(), { known: false, failure: { message: /enable --now virtstoraged.socket/ } });
  off.delete('virtstoraged');
  t.ok(await until('the host to be known', () => host.view().known, 60_000));
});
