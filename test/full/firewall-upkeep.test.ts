import '../../lab/sandbox/enter-as-root.ts';
import t from 'tap';
import { attempt, run, until, virsh } from '../../lab/lab.ts';
import { startRouter } from '../../lab/services/hosts/neighbour.ts';
import { startModularLibvirt } from '../../lab/services/modular-libvirt.ts';
import { startRemoteLibvirt } from '../../lab/services/remote-libvirt.ts';
import { startObserving } from '../support/host-fixtures.ts';
import {
  bindFilter,
  bindings,
  FILTER,
  ON_BRIDGE,
  setFirewall,
  untilFiltered,
  virshWith,
} from '../support/lab/firewall.ts';
import { ip, knock, startComputer } from '../support/lab/lan-traffic.ts';
import { hostOn } from '../support/lab/libvirt-host.ts';
import { prepareSite } from '../support/lab/site.ts';

t.setTimeout(1_800_000);
const slow = { timeout: 400_000 };
const site = await prepareSite(t, { config: ON_BRIDGE });
const { drover, libvirt, cluster } = site;
drover.configure({ pools: { general: { replicas: 1, firewall: { allow: [] } } } });
await drover.start();
const [worker] = await site.untilReady(1);

const hasRules = async () => (await run('iptables-save', [])).includes('FO-vnet');

await t.test('a new worker was filtered before it was started, and a plan shows an edit', slow, async (t) => {
  const steps = (await site.events()).map(({ reason }) => reason).filter((each) => /On$/.test(each));
  t.same(steps, ['FirewallOn', 'PoweredOn']);
  drover.configure({ pools: { general: { firewall: { allow: [{ ports: [8443] }] } } } });
  const { stdout } = await drover.cli('plan');
  t.comment(stdout);
  t.match(stdout, /pools\.general\.firewall\.allow.*8443/);
  await setFirewall(drover, { allow: [] });
});

await t.test('what somebody removed or edited is put back', slow, async (t) => {
  const original = await virsh('nwfilter-dumpxml', FILTER);
  await virshWith('nwfilter-define', original.replaceAll("action='drop'", "action='accept'"));
  await virsh('nwfilter-binding-delete', (await bindings())[0].split(' ')[0]);
  await untilFiltered();
  t.equal(await virsh('nwfilter-dumpxml', FILTER), original);
  t.ok(await hasRules());
});

await t.test(
  'with the daemon stopped, libvirt restores flushed rules and starts a worker filtered',
  slow,
  async (t) => {
    await drover.stop();
    await run('sh', ['-c', 'iptables -F && iptables -X']);
    t.notOk(await hasRules());
    await libvirt.stop();
    await libvirt.start();
    t.ok(await until('the rules to be back', hasRules));
    await virsh('destroy', worker.name);
    t.notOk(await hasRules());
    await virsh('start', worker.name);
    t.ok(await hasRules());
    await drover.start();
  },
);

await t.test('DHCP passes, and a worker with no lease is let in by its MAC', slow, async (t) => {
  await startRouter();
  const [inside, peer] = await Promise.all([startComputer('inside', 150), startComputer('peer', 30)]);
  await bindFilter('inside');
  const client = inside.there('busybox', 'udhcpc', '-fqnB', '-i', 'br0', '-s', '/bin/true');
  t.match(await attempt('nsenter', client.slice(1)), { code: 0, stderr: /lease of 192\.0\.2\.2\d\d/ });

  const mac = '52:54:00:00:77:01';
  await ip(peer, `link set br0 address ${mac}`);
  t.equal(await knock(peer, inside.address, 10_250, 2), 'dropped');
  const size = { cpus: 1, memory: '128MiB', disk: '1GiB', shutdownTimeout: '1s' };
  drover.configure({
    networks: { home: { bridge: 'br0', ipv4: 'dhcp' } },
    pools: { leased: { ...size, replicas: 1, networks: ['home'], workers: { 'leased-1': { mac } } } },
  });
  t.has(await drover.cli('reload'), { code: 0 });
  await site.untilPhase('leased-1', 'Joining');
  t.equal(await knock(peer, inside.address, 10_250, 2), 'closed', 'by the time that it boots');
  await virsh('nwfilter-binding-delete', 'inside');
  await site.scale(0, 'leased');
  await site.untilReady(1);
});

await t.test('without virtnwfilterd the host stays in view, and the check names it', slow, async (t) => {
  const { uri, off } = await startModularLibvirt();
  off.add('virtnwfilterd');
  const host = await startObserving(t, hostOn(libvirt, 'lab', { uri }));
  t.ok(host.view().known);
  t.match(await host.checkNeeds({ links: [], filtered: [] }), [
    { message: /enable --now virtnwfilterd\.socket/ },
  ]);
});

await t.test('taking it out leaves nothing', slow, async (t) => {
  const boot = await virsh('domid', worker.name);
  await setFirewall(drover, undefined);
  await until('no filter', async () => !(await virsh('nwfilter-list')).includes('drover'));
  t.notOk(await hasRules());
  t.equal(await virsh('domid', worker.name), boot);
});

await t.test('a remote host lets drover in, is tested from outside, and is purged', slow, async (t) => {
  await site.scale(0);
  await site.untilGone();
  const far = await startRemoteLibvirt();
  site.remote = far;
  await run('ip', ['address', 'add', '203.0.113.5/32', 'dev', 'br0']);
  drover.configure({
    hosts: { far: { uri: far.uri, storagePool: 'drover', storagePath: far.storagePath, accelerator: 'tcg' } },
    pools: { general: { hosts: ['far'] } },
  });
  await setFirewall(drover, { allow: [] });
  await site.scale(1);
  const [{ addresses }] = await site.untilReady(1);
  t.match(await bindings(far.virsh), [FILTER]);
  t.match(
    await far.virsh('nwfilter-dumpxml', FILTER),
    "srcipfrom='203.0.113.5'",
    'an address of this machine',
  );
  const flagged = async () =>
    (await site.get('/v1/status')).attention.find(({ reason }) => reason === 'FirewallNotEnforced');
  t.notOk(await flagged());
  // It answers at the worker's address, as the worker would if its filter had no effect.
  await startComputer('unfiltered', Number(addresses[0].split('.')[3]));
  t.match(await until('the pool to be flagged', flagged, 120_000), { message: /^far does not enforce/ });

  await drover.stop();
  const purge = await drover.cli(
    'uninstall',
    '--purge',
    '--force',
    '--yes',
    '--admin-kubeconfig',
    cluster.kubeconfig,
  );
  t.equal(purge.code, 0, 'the purge', purge);
  t.notMatch(await far.virsh('nwfilter-list'), 'drover');
});
