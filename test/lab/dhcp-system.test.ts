// Workers on DHCP networks, with real libvirt, dnsmasq, ARP, BIND and Kubernetes. A namespace plays each guest's NIC.
import '../../lab/sandbox/enter-as-root.ts';
import { X509Certificate } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { attempt, run, until, virsh } from '../../lab/lab.ts';
import { startNeighbour, startRouter } from '../../lab/services/hosts/neighbour.ts';
import { macsAnswering } from '../../src/local/arp.ts';
import { prepareSite } from '../support/lab/site.ts';

const PRINTER = '192.0.2.50';
const [site, router, printer] = await Promise.all([
  prepareSite(t),
  startRouter(),
  startNeighbour('printer', PRINTER),
]);
const { drover, dns } = site;
const size = { image: 'debian', cpus: 1, memory: '128MiB', disk: '1GiB', shutdownTimeout: '1s' };
drover.configure({
  networks: {
    lan: { libvirtNetwork: undefined, bridge: 'br0', ipv4: 'dhcp', ipv6: undefined },
    inner: { libvirtNetwork: 'nat', ipv4: 'dhcp' },
  },
  pools: {
    general: { replicas: 1, dnsNames: ['apps'] },
    inner: { ...size, networks: ['inner'], replicas: 1 },
  },
});
await drover.start();

const inside = (machine, ...command) => run('nsenter', machine.there(...command).slice(1));

/** Gives a worker's MAC to a namespace on its bridge, and starts its kubelet. */
async function play(name, bridge) {
  const worker = await site.untilPhase(name, 'Joining');
  const [mac] = /52:54(:\w\w){4}/.exec(await virsh('domiflist', name));
  // Its firmware would try to boot from the network under the same MAC.
  await virsh('domif-setlink', name, mac, 'down');
  const machine = await startNeighbour(name, '203.0.113.1');
  await run('ip', ['link', 'set', name, 'master', bridge]);
  await inside(machine, 'ip', 'link', 'set', 'br0', 'address', mac);
  const kubelet = await site.kubeletOf(worker);
  const take = async (address) => {
    await inside(machine, 'sh', '-ec', `ip -4 address flush dev br0; ip address add ${address}/24 dev br0`);
    kubelet.options.addresses = [address];
    await kubelet.beat();
  };
  const lease = async () => {
    const client = machine.there('busybox', 'udhcpc', '-i', 'br0', '-nqfC', '-T1', '-t20', '-s', '/bin/true');
    const { stdout, stderr } = await attempt('nsenter', client.slice(1));
    const [, address] = /lease of (\S+) obtained/.exec(stdout + stderr);
    await take(address);
    return address;
  };
  await kubelet.join();
  return { ...worker, mac, kubelet, take, lease };
}

const [outer, inner] = await Promise.all([play('general-1', 'br0'), play('inner-1', 'virbr0')]);

async function follows(t, { kubelet, fqdn, name }, address) {
  const { certificate } = await (await kubelet.requestServing()).outcome();
  t.equal(new X509Certificate(certificate).checkIP(address), address, 'its serving certificate');
  await until(`${fqdn} to be ${address}`, async () => (await dns.dig(fqdn, 'A')).join() === address);
  await until('its PTR record', async () => (await dns.dig('-x', address)).join() === `${fqdn}.`);
  t.same((await site.worker(name)).addresses, [address]);
}

async function getsNothing(t, { kubelet, fqdn, name }, cause) {
  const request = await kubelet.requestServing();
  await until('the worker to say why', async () => cause.test((await site.worker(name)).message));
  await until('its old record to go', async () => (await dns.dig(fqdn, 'A')).length === 0);
  await sleep(1000);
  t.notOk((await request.read()).approved, 'no certificate');
  t.same((await site.worker(name)).addresses, [], 'no address on record');
}

await t.test('a worker with no lease yet has its name, and no address', async (t) => {
  t.same(await dns.dig(outer.fqdn, 'A'), []);
  t.match((await drover.cli('ssh', outer.name)).stderr, /has no confirmed DHCP lease/);
});

await t.test("DNS and the certificate follow a router's leases", async (t) => {
  const first = await outer.lease();
  await follows(t, outer, first);
  router.reserve({ [outer.mac]: '192.0.2.77' });
  await until('the new lease', async () => (await outer.lease()) === '192.0.2.77');
  await follows(t, outer, '192.0.2.77');
  t.same(await dns.dig('-x', first), []);
  await until(
    "its pool's name",
    async () => (await dns.dig(`apps.${dns.zone}`, 'A')).join() === '192.0.2.77',
  );
});

await t.test("a guest gets nothing for another machine's address", async (t) => {
  const mac = JSON.parse(await inside(printer, 'ip', '-json', 'link', 'show', 'br0'))[0].address;
  const taken = new RegExp(`says that it has ${PRINTER}, but the machine with the MAC ${mac} has it`);
  await t.test('even if it answers for it', async (t) => {
    await outer.take(PRINTER);
    t.same((await macsAnswering(PRINTER)).sort(), [mac, outer.mac].sort());
    await getsNothing(t, outer, taken);
    t.match((await drover.cli('status')).stdout.replace(/\s+/g, ' '), taken);
  });
  await t.test("or the host's", async (t) => {
    await outer.take('192.0.2.1');
    await getsNothing(t, outer, /says that it has 192.0.2.1, but the machine with the MAC/);
  });
  await t.test('or one on a network that drover cannot ask', async (t) => {
    await outer.take('203.0.113.9');
    await getsNothing(t, outer, /no address in the subnet of 203.0.113.9/);
  });
  await follows(t, outer, await outer.lease());
});

await t.test("on libvirt's network, its table of leases decides", async (t) => {
  const address = await inner.lease();
  await follows(t, inner, address);
  t.notMatch(await virsh('net-dumpxml', 'nat'), inner.mac, 'drover makes no reservation');
  await inner.take('198.51.100.150');
  await getsNothing(t, inner, /libvirt's DHCP server has leased it to nobody/);
});

await t.test('nothing of them is left, and the next of a name has the same MAC', async (t) => {
  const workers = await site.workers();
  await Promise.all([site.scale(0), site.scale(0, 'inner')]);
  await site.untilGone();
  for (const worker of workers) t.same(await site.tracesOf(worker), []);
  await site.scale(1);
  await site.untilPhase('general-1', 'Joining');
  t.match(await virsh('domiflist', 'general-1'), outer.mac);
});
