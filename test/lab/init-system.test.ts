import '../../lab/sandbox/enter-as-root.ts';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import t from 'tap';
import { parse } from 'yaml';
import {
  attempt,
  kubeApply,
  kubectl,
  kubeGet,
  run,
  Service,
  scratch,
  startCluster,
  startLibvirt,
  until,
  zone,
} from '../../lab/lab.ts';
import { tinyReleases } from '../../lab/prepare/release-mirror.ts';
import { allowKubeadmJoin } from '../../lab/services/cluster.ts';
import { Drover, droverProgram } from '../../lab/services/drover.ts';
import { KubeApi } from '../../src/cluster/client/api.ts';
import { loadKubeconfig } from '../../src/cluster/client/kubeconfig.ts';
import { removeAccount } from '../../src/setup/service-account/account.ts';
import { LabSite } from '../support/lab/site.ts';

const [libvirt, cluster] = await Promise.all([startLibvirt(), startCluster()]);
const home = scratch('home');
const image = join(home, 'blank: #1.qcow2');
const loopback = join(scratch('home', '.kube'), 'config');
const privateKey = join(scratch('home', '.ssh'), 'id_ed25519');
writeFileSync(loopback, readFileSync(cluster.kubeconfig, 'utf8').replace('192.0.2.1', '127.0.0.1'));
await run('qemu-img', ['create', '-f', 'qcow2', image, '64M']);
await run('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-C', 'me: #1', '-f', privateKey]);
await kubeApply({
  apiVersion: 'v1',
  kind: 'Node',
  metadata: { name: 'old' },
  status: { addresses: [{ type: 'InternalIP', address: '198.51.100.240' }] },
});

const command = (config, flags) => [
  '-u',
  'KUBECONFIG',
  `HOME=${home}`,
  process.execPath,
  droverProgram,
  '--config',
  config,
  'init',
  ...flags,
];
const init = (config, ...flags) => attempt('env', command(config, flags));
const onNat = ['--network', 'nat', '--image', image];
const read = (config) => parse(readFileSync(config, 'utf8'));
const KINDS = 'serviceaccounts,secrets,roles,rolebindings,clusterroles,clusterrolebindings';
const objectsOf = async (name) => (await kubeGet(KINDS, '-A', '-l', `drover/installation=${name}`)).items;

await t.test('a failure names its cause and leaves nothing', async (t) => {
  const config = join(home, 'new', 'deep', 'drover.yaml');
  await kubectl('create', 'clusterrole', 'drover:taken:daemon', '--verb=get', '--resource=pods');
  for (const [flags, code, stderr] of [
    [['--network', 'br0', '--gateway', '192.0.2.1'], 2, /--range is needed.*\n.*cannot see/],
    [
      ['--network', 'br0', '--dns-zone', 'a.test', '--dns-key', 'new'],
      2,
      /--range is needed.*--image is needed.*--dns-server is needed/s,
    ],
    [[...onNat, '--ssh-key', privateKey], 2, /is a private key/],
    [[...onNat, '--name', 'taken'], 1, /ClusterRole drover:taken:daemon exists and lacks the label/],
  ]) {
    t.match(await init(config, ...flags), { code, stderr });
  }
  t.same(await objectsOf('taken'), []);
  const twoKubeconfigs = command(config, ['--no-input']).toSpliced(0, 2, 'KUBECONFIG=a:b');
  t.match(await attempt('env', twoKubeconfigs), {
    code: 2,
    stderr: /--kubeconfig is needed.*--image is needed/s,
  });

  cluster.controllerManager.freeze();
  const waiting = spawn('env', command(config, onNat), { stdio: 'ignore' });
  await until('an account with no token yet', async () => (await objectsOf('home')).length === 6);
  waiting.kill('SIGINT');
  t.same(await once(waiting, 'exit'), [1, null]);
  cluster.controllerManager.thaw();
  t.same(await objectsOf('home'), []);
  t.notOk(existsSync(join(home, 'new')));
});

await t.test('on a terminal it asks, and asks again after a bad answer', async (t) => {
  await run('ip', ['route', 'add', 'default', 'via', '192.0.2.254', 'dev', 'br0']);
  const config = join(home, 'asked', 'drover.yaml');
  const answers = [
    '',
    'Not A Name',
    'asked',
    '',
    '',
    '',
    '',
    '192.0.2.50-192.0.3.1',
    '192.0.2.50-192.0.2.60',
    '',
    '~/.ssh/id_ed25519.pub',
    '',
  ];
  const line = ['env', ...command(config, ['--image', `'${image}'`])].join(' ');
  const { code, stdout } = await attempt('script', ['-qec', line, '/dev/null'], {
    input: `${answers.join('\n')}\n`,
  });
  await run('ip', ['route', 'delete', 'default']);
  t.equal(code, 0, 'it succeeds', { stdout });
  for (const shown of ['for workers [br0]: ', 'a name takes lower-case', 'not within the subnet'])
    t.match(stdout, shown);
  const written = read(config);
  t.same(written.networks.lan, {
    bridge: 'br0',
    ipv4: { subnet: '192.0.2.0/24', ranges: ['192.0.2.50-192.0.2.60'], gateway: '192.0.2.254' },
    nameservers: ['192.0.2.1'],
  });
  t.match(written, {
    name: 'asked',
    cluster: { join: 'kubelet' },
    images: { base: { source: image, install: 'bundle' } },
  });
});

await allowKubeadmJoin(cluster);
const drover = new Drover('init', scratch('init'));
const kubeconfig = join(drover.dir, 'drover.kubeconfig');
const flags = [...onNat, '--memory', '128MiB', '--dns-zone', zone, '--dns-server', '192.0.2.1'];
const first = await init(drover.configFile, ...flags);

await t.test('without a terminal it writes what it found, once', async (t) => {
  t.match(first, { code: 0, stdout: /Next:\n.* doctor\n.* install\n.* scale general 1/ });
  const text = readFileSync(drover.configFile, 'utf8');
  const written = parse(text);
  t.same(written.cluster, { kubeconfig: 'drover.kubeconfig', endpoint: cluster.server, join: 'kubeadm' });
  t.same(written.networks.lan, {
    libvirtNetwork: 'nat',
    ipv4: { subnet: '198.51.100.0/24', ranges: ['198.51.100.190-198.51.100.239'], gateway: '198.51.100.1' },
    nameservers: ['198.51.100.1'],
  });
  t.same(written.pools.general.sshKeys, [readFileSync(`${privateKey}.pub`, 'utf8').trim()]);
  t.ok(existsSync(fileURLToPath(/\$schema=(\S+)/.exec(text)[1])));
  for (const file of [kubeconfig, join(drover.dir, 'drover.tsig.key')])
    t.equal(statSync(file).mode & 0o777, 0o600);
  t.match(await drover.cli('check'), { code: 0, stdout: /is valid/ });
  t.match(await init(drover.configFile, ...flags), { code: 1, stderr: /never overwrites/ });
  t.equal(readFileSync(drover.configFile, 'utf8'), text);
});

await t.test('the account can do no more than it needs', async (t) => {
  const may = async (line) =>
    (
      await attempt('kubectl', ['--kubeconfig', kubeconfig, 'auth', 'can-i', ...line.split(' ')])
    ).stdout.trim();
  for (const [line, answer] of Object.entries({
    'bind clusterroles/system:node-bootstrapper': 'yes',
    'bind clusterroles/cluster-admin': 'no',
    'delete clusterrolebindings/cluster-admin': 'no',
    'escalate clusterroles': 'no',
    'approve signers/kubernetes.io/kube-apiserver-client': 'no',
    'get secrets -n kube-system': 'yes',
    'get secrets -n default': 'no',
    'update configmaps/kubeadm-config -n kube-system': 'no',
    'create pods -n kube-system': 'no',
  })) {
    t.equal(await may(line), answer, line);
  }
  const config = join(home, 'weak', 'drover.yaml');
  t.match(await init(config, ...onNat, '--kubeconfig', kubeconfig), {
    code: 1,
    stderr: /must be an administrator's/,
  });
});

await t.test('--account-only restores rights and a lost kubeconfig', async (t) => {
  const before = readFileSync(kubeconfig, 'utf8');
  t.match(await init(drover.configFile, '--account-only'), { code: 0, stdout: /up to date/ });
  await kubectl(
    'patch',
    'clusterrole',
    'drover:home:daemon',
    '--type=json',
    '-p',
    '[{"op":"remove","path":"/rules/0"}]',
  );
  rmSync(kubeconfig);
  t.match(await init(drover.configFile, '--account-only'), {
    code: 0,
    stdout: /^Updated ClusterRole drover:home:daemon\nWrote/,
  });
  t.equal(readFileSync(kubeconfig, 'utf8'), before);
});

/** A server whose key, zone and rights are the printed lines and nothing else. */
async function serveFromPrinted(kind) {
  const printed = new RegExp(`For ${kind}.*\n\n([^]*?)\n\n`).exec(first.stdout)[1];
  const dir = scratch(kind);
  const [config, bind] = [join(dir, 'server.conf'), kind === 'BIND'];
  const zoneFile = join(bind ? scratch('.root/var/lib/bind') : dir, `${zone}.zone`);
  writeFileSync(
    zoneFile,
    '$TTL 60\n@ SOA ns.invalid. admin.invalid. 1 3600 600 86400 60\n@ NS ns.invalid.\n',
  );
  const head = bind
    ? `options { directory "${dir}"; pid-file none; session-keyfile none; listen-on { 192.0.2.1; }; listen-on-v6 { none; }; recursion no; dnssec-validation no; notify no; }; controls {};`
    : `server:\n  rundir: ${dir}\n  listen: 192.0.2.1@5353\ndatabase:\n  storage: ${dir}\ntemplate:\n  - id: default\n    storage: ${dir}`;
  writeFileSync(config, `${head}\n${printed}\n`);
  // As in the lab's own BIND, a copy runs without the packaged AppArmor profile.
  if (bind) await run('cp', ['/usr/sbin/named', dir]);
  const port = bind ? '53' : '5353';
  const dig = async (...query) =>
    (await run('dig', ['@192.0.2.1', '-p', port, '+short', '+tries=1', '+time=1', ...query]))
      .split('\n')
      .filter(Boolean);
  const program = bind ? [join(dir, 'named'), '-g', '-n', '1'] : ['knotd'];
  await new Service(kind, [...program, '-c', config], async () => (await dig(zone, 'SOA')).length).start();
  return { dig: (...query) => (query[0] === '-x' ? [] : dig(...query)) };
}

await t.test("Knot takes the key file's updates, given the printed lines", async (t) => {
  const knot = await serveFromPrinted('Knot');
  const input = `server 192.0.2.1 5353\nupdate add a.${zone} 60 A 192.0.2.9\nsend\n`;
  await run('nsupdate', ['-k', join(drover.dir, 'drover.tsig.key')], { input });
  t.same(await knot.dig(`a.${zone}`, 'A'), ['192.0.2.9']);
});

await t.test("the daemon runs a worker's whole life on that account, with BIND", async (t) => {
  const dns = await serveFromPrinted('BIND');
  const site = new LabSite({ libvirt, dns, cluster }, drover);
  t.teardown(() => site.stopKubelets());
  drover.configure(read(drover.configFile));
  drover.configure({
    stateDir: 'state',
    api: { socket: 'api.sock' },
    dns: { ttl: '0s' },
    site: { bundle: { mirror: tinyReleases(scratch('releases')) } },
    hosts: { local: { storagePath: libvirt.storagePath } },
    pools: { general: { disk: '1GiB', shutdownTimeout: '1s', drain: { evictUnmanaged: true } } },
  });
  await drover.start();
  await site.scale(1);
  const [worker] = await site.untilReady(1);
  t.same(await dns.dig(worker.fqdn, 'A'), ['198.51.100.190']);
  t.ok((await (await site.kubelets.get(worker.id).requestServing()).outcome()).certificate);
  const bindings = async () =>
    (await objectsOf('home')).filter(({ subjects }) => subjects?.[0].kind === 'Group').length;
  t.equal(await bindings(), 4, "kubeadm's roles are bound");
  await kubeApply({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'app' },
    spec: { nodeName: worker.name, containers: [{ name: 'app', image: 'app' }] },
  });
  await until('a running pod', async () => (await kubeGet('pod', 'app')).status.phase === 'Running');
  await site.scale(0);
  await site.untilGone();
  t.same([await site.tracesOf(worker), (await kubeGet('pods')).items], [[], []]);

  await drover.stop();
  drover.configure({ cluster: { join: 'k3s' } });
  await kubectl('create', 'secret', 'generic', '-n', 'kube-system', 'general-1.node-password.k3s');
  await drover.start();
  await site.scale(1);
  await site.untilPhase('general-1', 'Joining');
  t.notMatch(await kubectl('get', 'secrets', '-n', 'kube-system'), 'node-password');
  t.ok(await until("kubeadm's roles to be unbound", async () => (await bindings()) === 1));
  t.notMatch(drover.logs() + JSON.stringify(await site.events()), /forbidden|may not/i);
  await drover.stop();
});

await t.test("removing an account leaves others' objects", async (t) => {
  const api = new KubeApi(loadKubeconfig(cluster.kubeconfig));
  t.teardown(() => api.close());
  t.equal((await removeAccount(api, 'asked')).length, 6);
  t.same([await objectsOf('asked'), await removeAccount(api, 'taken')], [[], []]);
  t.ok(await kubeGet('clusterrole', 'drover:taken:daemon', 'drover:home:daemon'));
});
