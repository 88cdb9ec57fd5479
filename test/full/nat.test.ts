// A host with no bridge and no DNS server gets a cluster from init's defaults, under real systemd. The guests are played.
import '../../lab/sandbox/enter-as-root.ts';
import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { attempt, nat, run, Service, scratch, startLibvirt, until, virsh } from '../../lab/lab.ts';
import { kubernetesVersion } from '../../lab/paths.ts';
import { etcdReleases, helmRelease, tinyReleases } from '../../lab/prepare/release-mirror.ts';
import { startSystemdContainer } from '../../lab/services/hosts/systemd-container.ts';
import { startUplink, UPLINK } from '../../lab/services/hosts/uplink.ts';
import { startChartRepository } from '../../lab/services/http/chart-repository.ts';
import { watchDomains } from '../../lab/services/members/domains.ts';
import { playMembers } from '../../lab/services/members/played-members.ts';
import { flannel } from '../../src/components/catalog/network-plugins.ts';
import { bridgeOf } from '../../src/libvirt/nat/xml.ts';
import { startImagePublishers } from '../support/fakes/image-publishers.ts';
import { installedService } from '../support/lab/installed-service.ts';
import { PlayedKubelets } from '../support/lab/played-kubelets.ts';

const HOST = '192.0.2.1';
// A VPN has the first subnet that init would take, and an inactive network the second.
const NETWORK = 'drover-home-10.77.2.0-24';
const ip = (line) => run('ip', line.split(' '));

const router = await startUplink();
await router.address(HOST);
await ip(`route add 10.77.0.0/24 via ${UPLINK.gateway} table 52`);
const [libvirt, charts, publishers] = await Promise.all([
  startLibvirt(),
  startChartRepository(),
  startImagePublishers(t),
]);
await virsh(`net-destroy ${nat.name}; net-undefine ${nat.name}`);
for (const [name, at] of [
  ['default', '198.51.100'],
  ['idle', '10.77.1'],
]) {
  const dhcp = `<dhcp><range start="${at}.2" end="${at}.254"/></dhcp>`;
  const file = join(scratch(), 'network.xml');
  writeFileSync(
    file,
    `<network><name>${name}</name><forward/><ip address="${at}.1" prefix="24">${dhcp}</ip></network>`,
  );
  await virsh('net-define', file);
}
await virsh('net-start', 'default');

const machine = await startSystemdContainer();
await machine.installPackage();
const { inside, drover, configure } = installedService(machine);
const kubelets = new PlayedKubelets();
t.teardown(() => kubelets.stop());
const played = await playMembers(libvirt, (member) => kubelets.playMember(member), bridgeOf(NETWORK));
watchDomains(async (domain, stopped) => {
  if (domain.name.startsWith('general-')) await kubelets.playWorker(domain, `v${kubernetesVersion}`, stopped);
});

async function doctor() {
  const { checks } = JSON.parse(
    (await machine.attempt('drover', 'doctor', '--timeout=30s', '-o', 'json')).stdout,
  );
  return {
    failed: checks.filter(({ status }) => status === 'fail'),
    ...Object.fromEntries(checks.map((check) => [check.name, check])),
  };
}
const networks = async () => (await virsh('net-list', '--all', '--name')).split(/\s+/).sort();
const taps = async () =>
  (await ip(`-oneline link show master ${bridgeOf(NETWORK)}`)).match(/vnet\d+/g)?.length;

await t.test("init's defaults give a config that passes doctor", async (t) => {
  // The lab has no Internet, so Debian's image is a blank disk, and both it and Kubernetes come from mirrors.
  await machine.run('qemu-img', 'create', '-f', 'qcow2', '/srv/blank.qcow2', '64M');
  const blank = readFileSync(inside('/srv/blank.qcow2'));
  const build = 'cloud.debian.org/images/cloud/trixie/20261123-2671';
  const name = 'debian-13-genericcloud-amd64-20261123-2671.qcow2';
  for (const each of [name, name.replace('genericcloud', 'generic')])
    publishers.files.set(`${build}/${each}`, blank);
  const sum = createHash('sha512').update(blank).digest('hex');
  publishers.files.set(
    `${build}/SHA512SUMS`,
    publishers.files.get(`${build}/SHA512SUMS`).replace(/^\w+/gm, sum),
  );
  helmRelease(etcdReleases(tinyReleases(inside('/srv/releases'))));
  const mirrors = ['--image-mirror', publishers.plainUrl, '--bundle-mirror', '/srv/releases'];

  const said = await drover('init', '--new-cluster', '--no-input', ...mirrors);
  t.comment(said, readFileSync(inside('/etc/drover/drover.yaml'), 'utf8'));
  t.match(said, /10.77.2.10-10.77.2.254 on a new NAT network.*https:\/\/10.77.2.2:6443.*ssh -D 1080/s);
  t.comment(await drover('doctor', '--timeout=30s'));
  t.match(await doctor(), {
    'network/private/local': { status: 'pass', message: /will make the network/ },
    'chart/flannel': { status: 'warn', remedy: /name a mirror/ },
  });
  t.same(await networks(), ['default', 'idle'], 'neither made anything');
});

await t.test('a subnet that is taken afterwards shows in doctor and status, until it is free', async (t) => {
  await charts.publish(flannel.chart, flannel.version);
  configure({
    'hosts.local.storagePath': libvirt.storagePath,
    'components.flannel.repository': charts.url,
    'controlPlane.memory': '128MiB',
    'pools.general.memory': '128MiB',
    // A domain with no OS ignores the power button.
    'pools.general.shutdownTimeout': '0s',
  });
  t.match((await doctor())['chart/flannel'], { status: 'pass' });
  await ip(`route add 10.77.2.128/25 dev ${UPLINK.name}`);
  const clash = `the NAT subnet 10.77.2.0/24 clashes with the route to 10.77.2.128/25 on ${UPLINK.name}`;
  t.match((await doctor()).failed, [
    { name: 'network/private/local', message: clash, remedy: /another subnet/ },
  ]);
  await drover('install', '--no-wait');
  t.comment(
    await until('the clash in status', async () => {
      const { stdout } = await machine.attempt('drover', 'status');
      return stdout.replace(/\s+/g, ' ').includes(clash) && stdout;
    }),
  );
  t.same([await networks(), await virsh('list', '--all', '--name')], [['default', 'idle'], '']);
  await ip('route delete 10.77.2.128/25');
  await until('the network', async () => (await networks()).includes(NETWORK), 60_000);
});

await t.test('the member and a worker start on the new network, behind NAT', async (t) => {
  t.match(await drover('install'), 'The control plane is ready at https://10.77.2.2:6443');
  await drover('scale', 'general', '1', '--wait');
  for (const name of ['control-plane-1', 'general-1']) t.match(await virsh('domiflist', name), NETWORK);
  t.equal(await taps(), 2);
  t.match(await doctor(), { failed: { length: 0 }, 'nat-reach/private': { status: 'pass' } });

  const script = `require('http').createServer((q, a) => a.end(q.socket.remoteAddress)).listen(80, '0.0.0.0')`;
  await new Service('echo', router.there(process.execPath, '-e', script), () =>
    run('curl', ['-sf', UPLINK.gateway]),
  ).start();
  const [program, ...args] = played.machines.get('control-plane-1').there('curl', '-sf', UPLINK.gateway);
  t.equal(await run(program, args), HOST, "the router sees the host's address");
});

await t.test("another machine reaches the cluster as init's advice has it", async (t) => {
  const dir = scratch('ssh');
  for (const key of ['host', 'user'])
    await run('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', join(dir, key)]);
  await run('mkdir', ['-p', '/run/sshd']);
  const options = [
    `HostKey=${dir}/host`,
    `AuthorizedKeysFile=${dir}/user.pub`,
    'StrictModes=no',
    `ListenAddress=${HOST}`,
    'PidFile=none',
    'UsePAM=yes',
  ];
  const sshd = new Service(
    'sshd',
    ['/usr/sbin/sshd', '-De', '-f', '/dev/null', ...options.map((each) => `-o${each}`)],
    async () => sshd.logs().includes('listening'),
  );
  await sshd.start();
  writeFileSync(join(dir, 'known'), `${HOST} ${readFileSync(join(dir, 'host.pub'), 'utf8')}`);
  const ssh = [
    'ssh',
    '-F',
    '/dev/null',
    '-i',
    `${dir}/user`,
    `-oUserKnownHostsFile=${dir}/known`,
    '-N',
    '-D',
    '1080',
    HOST,
  ];
  await new Service('ssh', router.there(...ssh), async () => true).start();
  writeFileSync(join(dir, 'admin.conf'), await machine.run('drover', 'kubeconfig', 'admin'));
  const getNodes = (...env) =>
    attempt(
      'nsenter',
      router.there('env', ...env, `KUBECONFIG=${dir}/admin.conf`, 'kubectl', 'get', 'nodes').slice(1),
    );
  t.not((await getNodes()).code, 0);
  t.match(
    await until('an answer', async () => (await getNodes('HTTPS_PROXY=socks5://localhost:1080')).stdout),
    'general-1',
  );
});

await t.test('the daemon brings a stopped network back, and a purge removes it', async (t) => {
  const before = await virsh('list');
  const began = Date.now();
  await virsh(`net-destroy ${NETWORK}`);
  await until('both taps on the bridge', async () => (await taps()) === 2);
  t.comment(`The taps were back after ${Date.now() - began} ms.`);
  t.equal(await virsh('list'), before, 'no VM was restarted');
  const said = await drover('uninstall', '--purge', '--yes', '--timeout=2m');
  t.match(said, new RegExp(`on local: the NAT network ${NETWORK}.*Nothing of the installation`, 's'));
  t.same(await networks(), ['default', 'idle']);
});
