import '../../lab/sandbox/enter-as-root.ts';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import t from 'tap';
import {
  attempt,
  prepareDrover,
  run,
  Service,
  startCluster,
  startDnsmasq,
  startLibvirt,
  startUnbound,
  until,
} from '../../lab/lab.ts';
import { droverProgram } from '../../lab/services/drover.ts';
import { LabSite, lines } from '../support/lab/site.ts';

t.setTimeout(600_000);

const zone = 'k8s.home.arpa';
const host = '127.0.0.2';
const [libvirt, cluster] = await Promise.all([startLibvirt(), startCluster()]);
const drover = await prepareDrover({
  libvirt,
  cluster,
  config: {
    dns: { zone, ttl: '1s', serve: { listen: host } },
    pools: { general: { dnsNames: ['ingress', '*.Apps.'] } },
  },
});
const site = new LabSite({ libvirt, cluster }, drover);
t.teardown(() => site.stopKubelets());

const digAt = (server, ...query) => run('dig', [`@${server}`, '+tries=1', '+time=3', ...query]);
const dig = async (...query) => lines(await digAt(host, '+short', ...query)).sort();
const untilNamed = (name, addresses) =>
  until(`${name} to be ${addresses}`, async () => (await dig(`${name}.${zone}`)).join() === addresses.join());
const service = async () => (await site.get('/v1/status')).services.find(({ kind }) => kind === 'dns');
const untilService = (ok) =>
  until(
    `DNS to be ${ok ? 'up' : 'down'}`,
    async () => {
      const now = await service();
      return now.ok === ok && !now.connecting && now;
    },
    60_000,
  );
const reload = async (changes) => {
  drover.configure(changes);
  const { code, stderr } = await drover.cli('reload', '--yes');
  if (code !== 0) throw new Error(stderr);
};
const doctor = async () => {
  const { stdout } = await drover.cli('doctor', '-o', 'json');
  const named = (name) => JSON.parse(stdout).checks.find((each) => each.name === name);
  return { listener: named('dns/serve'), resolver: named('dns/resolver') };
};
const useResolver = (address) => {
  rmSync('/etc/resolv.conf', { force: true });
  writeFileSync('/etc/resolv.conf', `nameserver ${address}\n`);
};
useResolver('127.0.0.3');

await t.test('a port that is taken is named, stops nothing else, and is used once it is free', async (t) => {
  const holder = createSocket('udp4');
  await once(holder.bind(53, host), 'listening');
  await drover.start();
  const taken = /127\.0\.0\.2:53: port 53 is taken.*systemd-resolved, libvirt's dnsmasq or Pi-hole/;
  t.match((await untilService(false)).message, taken);
  t.match((await drover.cli('status')).stdout.replace(/\s+/g, ' '), taken);
  t.match(await doctor(), { listener: { status: 'fail', message: taken }, resolver: { status: 'skip' } });

  await site.scale(1);
  const [first] = await site.untilReady(1);
  await reload({ pools: { general: { memory: '160MiB' } } });
  await site.untilReady(1, ({ id }) => id !== first.id);
  t.equal(
    drover
      .logs()
      .split('\n')
      .filter((line) => taken.test(line)).length,
    1,
    'the log says it once',
  );
  holder.close();
  t.match((await untilService(true)).message, 'drover answers at 127.0.0.2:53');
});

let workers;
let addresses;

await t.test('workers, their addresses and their pool have names, over UDP and TCP', async (t) => {
  await site.scale(2);
  workers = await site.untilReady(2);
  addresses = workers.map((worker) => worker.addresses[0]).sort();
  await untilNamed('ingress', addresses);
  for (const transport of ['+notcp', '+tcp']) {
    for (const { fqdn, addresses } of workers) {
      t.same([...(await dig(transport, fqdn, 'A')), ...(await dig(transport, fqdn, 'AAAA'))], addresses);
      for (const address of addresses) t.same(await dig(transport, '-x', address), [`${fqdn}.`]);
    }
    t.same(await dig(transport, `a.b.apps.${zone}`), addresses);
    t.match(
      await digAt(host, transport, `nas.${zone}`),
      /NXDOMAIN.*flags: qr aa rd;.*arpa\.\s+1\s+IN\s+SOA/s,
    );
    t.match(await digAt(host, transport, 'example.test'), /REFUSED.*flags: qr rd;/s);
  }
});

await t.test("doctor's lines make real dnsmasq and Unbound find them", async (t) => {
  const before = await doctor();
  t.match(before, { listener: { status: 'pass' }, resolver: { status: 'warn' } });
  const forward = before.resolver.remedy;
  const resolvers = [
    await startDnsmasq({ address: '127.0.0.3', port: 53, forward }),
    await startUnbound({ forward }),
  ];
  for (const resolver of resolvers) {
    t.same(await resolver.dig(workers[0].fqdn), [workers[0].addresses[0]], resolver.name);
    t.same(await resolver.dig(`wiki.apps.${zone}`), addresses);
    t.match(await resolver.dig('+noshort', '+comments', `nas.${zone}`).then(String), 'NXDOMAIN');
    t.match(await resolver.dig('+noshort', '+comments', workers[0].fqdn, 'MX').then(String), 'NOERROR');
  }
  t.match(await doctor(), { resolver: { status: 'pass' } });
  await resolvers[0].stop();
  await startDnsmasq({
    address: '127.0.0.3',
    port: 53,
    forward: forward.replace(/.*rebind-domain-ok.*\n/, ''),
  });
  t.match(await doctor(), { resolver: { status: 'warn', message: /rebind protection/ } });
});

await t.test('it answers at once after a crash, while libvirt and the cluster do not', async (t) => {
  await drover.stop('SIGKILL');
  for (const each of [libvirt, cluster.apiServer]) each.freeze();
  await drover.start();
  t.same(await dig(workers[0].fqdn), [workers[0].addresses[0]]);
  t.same(await dig('-x', workers[0].addresses[0]), [`${workers[0].fqdn}.`]);
  for (const name of ['ingress', 'wiki.apps']) t.same(await dig(`${name}.${zone}`), addresses);
  for (const each of [libvirt, cluster.apiServer]) each.thaw();
  await site.untilReady(2);
});

await t.test('with its state lost, it denies nothing for long until it has seen its hosts', async (t) => {
  await drover.stop();
  rmSync(drover.stateDir, { recursive: true });
  for (const each of [libvirt, cluster.apiServer]) each.freeze();
  await drover.start();
  t.match(await digAt(host, workers[0].fqdn), /NXDOMAIN.*arpa\.\s+0\s+IN\s+SOA.* 0\n/s);
  t.match(await digAt(host, `ingress.${zone}`), 'SERVFAIL');
  for (const each of [libvirt, cluster.apiServer]) each.thaw();
  await untilNamed('ingress', addresses);
  t.match(await digAt(host, `nas.${zone}`), /arpa\.\s+1\s+IN\s+SOA/);
});

await t.test('a reload moves it, even to an address that the host gets only later', async (t) => {
  await reload({ dns: { serve: { listen: '192.0.2.53:5300' } } });
  const missing = /does not have the address 192\.0\.2\.53/;
  t.match((await untilService(false)).message, missing);
  t.match(drover.logs(), missing);
  t.match(await doctor(), { listener: { status: 'warn', message: missing } });
  await t.rejects(dig(zone), 'the earlier address is closed');
  await run('ip', ['address', 'add', '192.0.2.53/24', 'dev', 'br0']);
  await untilService(true);
  t.same(lines(await digAt('192.0.2.53', '-p', '5300', '+short', zone)), ['192.0.2.53']);
  await reload({ dns: { serve: { listen: host } } });
  await untilService(true);
});

await t.test(
  'without the right to port 53, the daemon says so, and doctor still judges the port',
  async (t) => {
    await run('sysctl', ['net.ipv4.ip_unprivileged_port_start=1024']);
    const weak = [
      '--bounding-set=-net_bind_service',
      process.execPath,
      droverProgram,
      '--config',
      drover.configFile,
    ];
    const listener = async () =>
      JSON.parse((await attempt('setpriv', [...weak, 'doctor', '-o', 'json'])).stdout).checks.find(
        ({ name }) => name === 'dns/serve',
      );
    t.match(await listener(), { status: 'pass', message: 'drover answers' });
    await drover.stop();
    const daemon = new Service('weak', ['setpriv', ...weak, 'serve'], service);
    await daemon.start();
    t.match((await untilService(false)).message, /needs CAP_NET_BIND_SERVICE; run `sudo drover install`/);
    t.match(await listener(), { status: 'pass', message: 'is free' });
    await daemon.stop();
    await drover.start();
  },
);

await t.test('a worker that goes takes its names with it', async (t) => {
  await site.scale(1);
  const [left] = await site.untilReady(1);
  const gone = workers.find(({ id }) => id !== left.id);
  t.same(await dig(`ingress.${zone}`), [left.addresses[0]]);
  t.match(await digAt(host, gone.fqdn), 'NXDOMAIN');
  t.match(await digAt(host, '-x', gone.addresses[0]), 'REFUSED');
});
