// Under real systemd, hosts and secrets change by a reload alone, while the secrets stay root's.
import '../../lab/sandbox/enter-as-root.ts';
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import t from 'tap';
import { stringify } from 'yaml';
import { bridge, kubeApply, run, startBind, startCluster, startLibvirt, until } from '../../lab/lab.ts';
import { startNeighbour } from '../../lab/services/hosts/neighbour.ts';
import { startSystemdContainer } from '../../lab/services/hosts/systemd-container.ts';
import { startRemoteLibvirt } from '../../lab/services/remote-libvirt.ts';
import { credentialName } from '../../src/common/systemd-credentials.ts';
import { DEFAULT_CONFIG } from '../../src/config/defaults.ts';
import { READER, SERVICE } from '../../src/setup/install/systemd-service.ts';
import { machineWithFilePower } from '../support/fakes/file-power.ts';
import { installedService } from '../support/lab/installed-service.ts';

const [cluster, dns, machine] = await Promise.all([
  startCluster(),
  startBind(),
  startLibvirt().then(startSystemdContainer),
]);
const far = await startRemoteLibvirt();
await machine.installPackage();
const { inside, show, json, drover, configure } = installedService(machine);
const { address, subnet, range } = bridge.ipv4;
const KEY = '/etc/drover/private/tsig.key';
const secret = (path, text) => writeFileSync(inside(path), text, { mode: 0o600 });
const asDaemon = (...command) =>
  machine.attempt('setpriv', '--reuid=drover', '--regid=drover', '--init-groups', ...command);

for (const folder of ['/etc/drover', '/etc/ssh']) mkdirSync(inside(folder), { recursive: true });
mkdirSync(inside('/etc/drover/private'), { mode: 0o700 });
secret('/etc/drover/kubeconfig', readFileSync(cluster.kubeconfig));
secret(KEY, readFileSync(dns.key.file));
await machine.run('qemu-img', 'create', '-f', 'qcow2', '/srv/blank.qcow2', '64M');
const size = { cpus: 1, memory: '128MiB', disk: '1GiB', shutdownTimeout: '0s' };
writeFileSync(
  inside(DEFAULT_CONFIG),
  stringify({
    name: 'lab',
    cluster: { kubeconfig: 'kubeconfig', join: 'kubelet' },
    dns: { zone: dns.zone, rfc2136: { server: dns.server, keyFile: KEY } },
    hosts: { local: { accelerator: 'tcg' } },
    networks: {
      lan: {
        bridge: bridge.name,
        ipv4: { subnet, ranges: [range], gateway: address },
        nameservers: [address],
      },
    },
    images: { debian: { source: '/srv/blank.qcow2', install: 'preinstalled' } },
    pools: { general: size },
  }),
);
t.notMatch(await drover('install'), /will need a restart/);
await until('local to be reached', async () => (await json('get', 'host', 'local')).reachable);
const pid = await show('MainPID');
const resolves = (name) =>
  until(`${name} in DNS`, async () => (await dns.dig(`${name}.${dns.zone}`)).length > 0, 120_000);

await t.test('a host is added, with a new key and host key, and gets a worker', async (t) => {
  secret('/etc/drover/far.key', readFileSync(new URL(far.uri).searchParams.get('keyfile')));
  appendFileSync(inside('/etc/ssh/ssh_known_hosts'), readFileSync('/etc/ssh/ssh_known_hosts'));
  const uri = far.uri.replace(/keyfile=.*/, 'keyfile=/etc/drover/far.key');
  configure({
    'hosts.far': { uri, storagePath: far.storagePath, accelerator: 'tcg' },
    'pools.remote': { ...size, replicas: 1, hosts: ['far'] },
  });
  t.match(await drover('reload'), /Reloaded.*hosts.far +applied in place/s);
  t.equal(await until('a running domain', () => far.virsh('list', '--name'), 120_000), 'remote-1');
  await resolves('remote-1');
  t.equal(await show('MainPID'), pid);
  t.match(await drover('plan', '-f', DEFAULT_CONFIG, '--exit-code'), /^No setting has changed/);
});

await t.test('a TSIG key is rotated, by either kind of reload', async (t) => {
  const reloads = [
    ['systemctl', 'reload', 'drover'],
    ['drover', 'reload'],
  ];
  for (const [index, reload] of reloads.entries()) {
    const key = await run('tsig-keygen', ['drover']);
    await dns.stop();
    writeFileSync(dns.key.file, key);
    await dns.start();
    await t.rejects(
      run('nsupdate', ['-k', inside(KEY)], {
        input: `server ${address}\nupdate add a.${dns.zone} 60 A ${address}\nsend\n`,
      }),
      /BADSIG/,
      'BIND refuses the old key',
    );
    secret(KEY, key);
    await machine.run(...reload);
    await drover('scale', 'remote', `${index + 2}`);
    await resolves(`remote-${index + 2}`);
  }
  t.equal(await show('MainPID'), pid);
  t.notMatch(JSON.stringify((await json('status')).warnings), /restart|install/);
});

await t.test('the secrets are still for root alone, and both units are confined', async (t) => {
  for (const path of [KEY, '/etc/drover/far.key', '/etc/drover/kubeconfig'])
    t.equal((await asDaemon('test', '-r', path)).code, 1, path);
  t.equal(
    await machine.run('stat', '-c', '%U %a', READER.socket, `${SERVICE.runtimeDir}/files`),
    'drover 600\ndrover 700',
  );
  for (const unit of ['drover', 'drover-files@any']) {
    const [, exposure] = /exposure level for \S+: ([\d.]+)/.exec(
      await machine.run('systemd-analyze', 'security', unit),
    );
    t.ok(Number(exposure) <= 2.5, `${unit}: exposure ${exposure}`);
  }
  t.match(await machine.attempt('systemd-analyze', 'verify', READER.socketPath), { code: 0, stderr: /^$/ });
});

await t.test('root reads nothing that the daemon could have chosen', async (t) => {
  const before = readFileSync(inside(DEFAULT_CONFIG));
  secret('/srv/other.key', readFileSync(inside(KEY)));
  const plansWith = async (keyFile) => {
    configure({ 'dns.rfc2136.keyFile': keyFile });
    return machine.attempt('drover', 'plan');
  };
  const refused = { code: 1, stderr: /cannot read .*may belong to the user drover/ };
  t.has(await plansWith('/srv/other.key'), { code: 0 });
  symlinkSync('../../srv/other.key', inside('/etc/drover/link'));
  t.has(await plansWith('link'), { code: 0 }, "through root's own link");
  t.match(await plansWith('private/none'), { code: 1, stderr: /private\/none: no such file\n/ });

  await asDaemon('ln', '-s', '/srv/other.key', `${SERVICE.stateDir}/link`);
  symlinkSync(`${SERVICE.stateDir}/link`, inside('/etc/drover/indirect'));
  await machine.run('mkdir', '-m', '1777', '/srv/shared');
  await asDaemon('ln', '-s', '/srv/other.key', '/srv/shared/link');
  for (const link of [`${SERVICE.stateDir}/link`, 'indirect', '/srv/shared/link'])
    t.match(await plansWith(link), refused, link);
  for (const [open, close] of [
    [
      ['chmod', 'g+w', '/etc/drover'],
      ['chmod', 'g-w', '/etc/drover'],
    ],
    [
      ['chown', 'drover', DEFAULT_CONFIG],
      ['chown', 'root', DEFAULT_CONFIG],
    ],
  ]) {
    await machine.run(...open);
    t.match(await plansWith('/srv/other.key'), refused, open.join(' '));
    t.match(
      await drover('install', '--dry-run'),
      /LoadCredential=other.*a change to \/srv\/other.key will need a restart/s,
    );
    await machine.run(...close);
  }
  t.notOk(
    existsSync(inside(`${SERVICE.runtimeDir}/files/${credentialName('/srv/other.key')}`)),
    'a plan keeps no copy',
  );
  writeFileSync(inside(DEFAULT_CONFIG), before);
});

await t.test('a first machine is refused until the service has its capabilities', async (t) => {
  const before = readFileSync(inside(DEFAULT_CONFIG));
  configure({
    netboot: { address },
    'machines.ash': machineWithFilePower(SERVICE.stateDir, 'ash', '02:00:00:00:0b:01'),
  });
  t.match(await machine.attempt('drover', 'plan'), {
    code: 1,
    stderr: /first machine.*CAP_NET_ADMIN.*sudo drover install/,
  });
  writeFileSync(inside(DEFAULT_CONFIG), before);
});

await t.test("with an earlier drover's drop-in it works as it did, and says what to run once", async (t) => {
  const domains = await far.virsh('list');
  const copied = [KEY, '/etc/drover/kubeconfig', '/etc/drover/far.key'];
  const earlier = readFileSync(inside(SERVICE.dropInPath), 'utf8')
    .replace(/^\[Unit\].*?\n\n/ms, '')
    .replace(
      /^Environment=.*/m,
      copied.map((path) => `LoadCredential=${credentialName(path)}:${path}`).join('\n'),
    );
  await machine.run('systemctl', 'stop', 'drover');
  t.notOk(
    (await machine.attempt('test', '-e', READER.socket)).code === 0,
    'the reader stops with the service',
  );
  writeFileSync(inside(SERVICE.dropInPath), earlier);
  for (const path of [READER.socketPath, READER.servicePath]) rmSync(inside(path));
  await machine.run('sh', '-c', 'systemctl daemon-reload && systemctl start drover');
  await until('far to be reached', async () => (await json('get', 'host', 'far')).reachable);
  t.comment((await machine.run('systemd-analyze', 'security', 'drover')).split('\n').at(-1));
  appendFileSync(inside('/etc/drover/kubeconfig'), '# renewed\n');
  const said = await drover('reload');
  t.match(said, /kubeconfig has changed.*run `sudo drover install` once/);
  t.match(said, /cannot see \S+tsig.key.*run `sudo drover install` once/);

  await drover('install');
  t.notMatch(await drover('reload'), /drover install/);
  t.equal(await far.virsh('list'), domains);
});

await t.test('the daemon comes back from a crash with its secrets', async (t) => {
  await machine.run('systemctl', 'kill', '--kill-who=main', '--signal=KILL', 'drover');
  await until(
    'a restart',
    async () => (await show('NRestarts')) === '1' && (await show('ActiveState')) === 'active',
  );
  await t.resolves(until('far to be reached', async () => (await json('get', 'host', 'far')).reachable));
});

await t.test('a DHCP network needs `install` once, and then the service may ask by ARP', async (t) => {
  const printer = await startNeighbour('printer', '192.0.2.50');
  configure({ 'networks.home': { bridge: bridge.name, ipv4: 'dhcp' } });
  configure({ 'pools.general.networks': ['lan'], 'pools.remote.networks': ['lan'] });
  configure({ 'pools.home': { ...size, replicas: 1, hosts: ['local'], networks: ['home'] } });
  t.match(await drover('reload', '--yes'), /networks.home.ipv4 needs CAP_NET_RAW/);
  const { providerID } = await until('home-1 to boot', async () => {
    const worker = await json('get', 'worker', 'home-1');
    return worker.phase === 'Joining' && worker;
  });
  const status = { addresses: [{ type: 'InternalIP', address: printer.address }] };
  await kubeApply({
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name: 'home-1' },
    spec: { providerID },
    status,
  });
  const says = (cause) =>
    until(String(cause), async () => cause.test((await json('get', 'worker', 'home-1')).message));
  await says(/this needs CAP_NET_RAW; run `sudo drover install`/);
  await drover('install');
  t.ok(await says(/the machine with the MAC \S+ has it/));
});
