import '../../lab/sandbox/enter-as-root.ts';
import { Resolver } from 'node:dns/promises';
import { chmodSync, copyFileSync, existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parseDocument } from 'yaml';
import {
  attempt,
  bridge,
  kubectl,
  nat,
  run,
  scratch,
  startCluster,
  startLibvirt,
  until,
  virsh,
} from '../../lab/lab.ts';
import { helmRelease } from '../../lab/prepare/release-mirror.ts';
import { startSystemdContainer } from '../../lab/services/hosts/systemd-container.ts';
import { startChartRepository } from '../../lab/services/http/chart-repository.ts';
import { startRemoteLibvirt } from '../../lab/services/remote-libvirt.ts';
import { READER, SERVICE } from '../../src/setup/install/systemd-service.ts';
import { startWebhookReceiver } from '../support/fakes/webhook-receiver.ts';

const CONFIG = '/etc/drover/drover.yaml';
const IMAGE = '/home/ann/my images/blank.qcow2';
// Each of these means something in a unit file.
const HOSTS = '/srv/100%n "$HOME"';
const TOKEN = '/etc/drover/100%n "$HOME".token';

// As on a real machine: the sandbox opens every port to everybody.
writeFileSync('/proc/sys/net/ipv4/ip_unprivileged_port_start', '1024');

const [cluster, machine] = await Promise.all([startCluster(), startLibvirt().then(startSystemdContainer)]);
const tarball = await machine.installPackage();
const inside = (path) => join(machine.root, path);
const drover = (...args) => machine.attempt('drover', ...args);
const show = (property) => machine.run('systemctl', 'show', '--value', '-p', property, 'drover');
const journal = (...flags) => machine.run('journalctl', '-u', 'drover', '-o', 'cat', ...flags);
const succeeds = async (...args) => {
  const { code, stdout, stderr } = await drover(...args);
  if (code !== 0) throw new Error(`drover ${args.join(' ')} exited with ${code}: ${stdout}${stderr}`);
  return stdout + stderr;
};

function configure(settings) {
  const document = parseDocument(readFileSync(inside(CONFIG), 'utf8'));
  for (const [key, value] of Object.entries(settings))
    document.setIn(key.split('.'), document.createNode(value));
  writeFileSync(inside(CONFIG), String(document));
}

async function override(settings) {
  writeFileSync(inside(`${SERVICE.dropInDir}/override.conf`), `[Service]\n${settings}\n`);
  await succeeds('install');
}

await t.test('the tarball has the unit, the examples and the schema, and no lab or test', async (t) => {
  const files = (await run('tar', ['-tzf', tarball])).split('\n');
  for (const file of ['systemd/drover.service', 'examples/k3s.yaml', 'drover.schema.json'])
    t.ok(files.includes(`package/${file}`), file);
  t.same(
    files.filter((file) => /^package\/(lab|test|src|scripts)\/|\.ts$/.test(file)),
    [],
  );
});

await t.test('install changes nothing in a dry run, or when the service could not work', async (t) => {
  t.match(await drover('install'), { code: 1, stderr: /run `drover init` first/ });
  await machine.run('mkdir', '-p', '/home/ann/my images');
  await machine.run('qemu-img', 'create', '-f', 'qcow2', IMAGE, '64M');
  const admin = join(scratch(), 'admin.conf');
  writeFileSync(admin, readFileSync(cluster.kubeconfig), { mode: 0o600 });
  await succeeds(
    ...['init', '--kubeconfig', admin, '--join', 'kubelet', '--network', nat.name, '--memory', '128MiB'],
    ...[
      '--image',
      IMAGE,
      '--image-install',
      'preinstalled',
      '--nameservers',
      bridge.ipv4.address,
      '--ssh-key',
      'none',
    ],
  );
  // A domain with no OS ignores the power button.
  configure({ 'pools.general.shutdownTimeout': '1s', 'pools.general.disk': '1GiB', 'pools.general.cpus': 1 });

  t.match(
    await succeeds('install', '--dry-run'),
    /Would add the system user.*Requires=drover-files.socket\n/s,
  );
  for (const [closed, named] of [
    ['/home/ann', /cannot read .*blank.qcow2/],
    ['/usr/local/lib/node_modules/drover/dist/drover.js', /cannot read .*drover.js; install Node and drover/],
  ]) {
    await machine.run('chmod', '700', closed);
    t.match(await drover('install'), { code: 1, stderr: named });
    await machine.run('chmod', '755', closed);
  }
  t.notOk(existsSync(inside(SERVICE.unitPath)));
  t.equal((await machine.attempt('id', 'drover')).code, 1);
});

await t.test('install and scale lead to a running domain, with no privilege', async (t) => {
  t.match(await succeeds('install'), /drover is running.*drover scale general 1/s);
  t.equal(await show('UnitFileState'), 'enabled');
  await succeeds('scale', 'general', '1');
  t.equal(await until('a running domain', () => virsh('list', '--name'), 90_000), 'general-1');

  const status = await machine.run('cat', `/proc/${await show('MainPID')}/status`);
  t.match(status, new RegExp(`Uid:\\s+${await machine.run('id', '-u', 'drover')}\\s`));
  t.match(status, /CapBnd:\s+0{16}\n.*NoNewPrivs:\s+1\nSeccomp:\s+2/s);
  t.equal(await machine.run('id', '-Gn', 'drover'), 'drover libvirt');
  t.equal(await show('StatusText'), '0 of 1 worker Ready in 1 pool; healthy');

  const kubeconfig = inside('/etc/drover/drover.kubeconfig');
  const { uid, mode } = statSync(kubeconfig);
  t.same([uid, mode & 0o777], [0, 0o600], "the kubeconfig is still root's alone");
  const may = async (...what) =>
    (await attempt('kubectl', ['--kubeconfig', kubeconfig, 'auth', 'can-i', ...what])).stdout.trim();
  t.same([await may('list', 'nodes'), await may('create', 'deployments')], ['yes', 'no']);
});

await t.test('systemd rates the sandbox 2.5 or lower, and finds no fault in the unit', async (t) => {
  const report = await machine.run('systemd-analyze', 'security', 'drover');
  const [, exposure] = /exposure level for drover.service: ([\d.]+)/.exec(report);
  t.ok(Number(exposure) <= 2.5, `exposure ${exposure}`);
  t.match(await machine.attempt('systemd-analyze', 'verify', SERVICE.unitPath), { code: 0, stderr: /^$/ });
});

await t.test('a reload applies a good config and fails on a bad one, in the same process', async (t) => {
  const pid = await show('MainPID');
  configure({ 'pools.spare': { replicas: 0, memory: '128MiB' } });
  await machine.run('systemctl', 'reload', 'drover');
  t.match(await succeeds('get', 'pools'), /spare/);
  configure({ 'pools.spare.cpus': 'many' });
  t.equal((await machine.attempt('systemctl', 'reload', 'drover')).code, 1);
  await until('the mistake in the journal', async () => /pools.spare.cpus/.test(await journal()));
  configure({ 'pools.spare.cpus': 1 });
  t.equal(await show('MainPID'), pid);
  t.match(await journal('-p', 'info..info'), /^drover started \(version=/m);
  t.match(await journal('-p', 'warning..warning'), /memory/, 'a warning has its priority');
});

await t.test('the sandbox opens for what the config needs, and no further', async (t) => {
  const domain = await virsh('domid', 'general-1');
  const tokens = ['a', 'b'].map((letter) => letter.repeat(32));
  writeFileSync(inside(TOKEN), tokens[0], { mode: 0o600 });
  await machine.run('mkdir', '-m', '777', `${HOSTS}2`);
  await machine.run('mkdir', HOSTS);
  const script =
    'ip neighbour show && systemctl is-system-running >"$1/system"; touch "$1"2/x "$1/hooked"; true';
  configure({
    api: { listen: '127.0.0.1:80', tokenFile: TOKEN, socket: '/run/drover-2/api.sock' },
    dns: {
      zone: 'k8s.lab.test',
      hostsFile: { path: `${HOSTS}/hosts`, reloadCommand: ['sh', '-c', script, 'sh', HOSTS] },
    },
    'pools.general.rollout': { trigger: 'manual' },
  });
  const plan = await succeeds('plan', '--socket', '/run/drover/api.sock');
  for (const need of [
    'api.listen needs CAP_NET_BIND_SERVICE',
    'dns.hostsFile.path needs',
    'api.socket needs',
  ])
    t.match(plan, new RegExp(`${need}.*sudo drover install`));
  t.match(await drover('install'), { code: 1, stderr: /cannot write in \/srv\/100%n/ });
  await machine.run('chown', 'drover:', HOSTS);
  await succeeds('install');

  await succeeds('scale', 'spare', '1');
  await until('the hook', () => existsSync(inside(`${HOSTS}/hooked`)));
  t.match(readFileSync(inside(`${HOSTS}/hosts`), 'utf8'), /k8s.lab.test/);
  t.match(readFileSync(inside(`${HOSTS}/system`), 'utf8'), /running|degraded/, 'netlink and systemctl work');
  t.notOk(existsSync(inside(`${HOSTS}2/x`)), 'another folder is read-only, whatever its mode');

  const answer = async (token) =>
    (
      await fetch('http://127.0.0.1/v1/pools', {
        headers: { authorization: `Bearer ${token}`, connection: 'close' },
      })
    ).status;
  t.equal(await answer(tokens[0]), 200);
  t.notMatch(await succeeds('reload', '--yes'), /has changed, and|drover install/);
  writeFileSync(inside(TOKEN), tokens[1]);
  t.match(await succeeds('reload', '--yes'), /api.tokenFile +its file has changed: applied in place/);
  t.same([await answer(tokens[0]), await answer(tokens[1])], [401, 200]);

  const named = ['first', 'second'].map((word) => `${word}-0123456789-abcdefghij`);
  configure({ 'api.tokens': { own: { file: 'own.token' }, made: {} } });
  for (const token of named) {
    writeFileSync(inside('/etc/drover/own.token'), token, { mode: 0o600 });
    t.notMatch(await succeeds('reload', '--yes'), /restart|drover install/);
  }
  named.push(readFileSync(inside('/var/lib/drover/api-tokens/made.token'), 'utf8').trim());
  t.same(await Promise.all(named.map(answer)), [401, 200, 200], 'named tokens are added and replaced');
  configure({ 'api.tokens': {} });
  await succeeds('reload', '--yes');
  t.same(await Promise.all(named.map(answer)), [401, 401, 401], 'and revoked');

  chmodSync(inside(TOKEN), 0o644);
  const again = await succeeds('install');
  t.notMatch(again, /Done: (write|add|make)/, 'a second install has nothing to add');
  t.match(again, /every user may read the secret/);
  t.equal(await virsh('domid', 'general-1'), domain, 'the worker ran throughout');
});

await t.test('the service answers on port 53 once `install` has let it', async (t) => {
  const before = readFileSync(inside(CONFIG), 'utf8');
  // An API on port 80 has the same right already.
  configure({
    'api.listen': '127.0.0.1:7480',
    dns: { zone: 'k8s.lab.test', serve: { listen: '127.0.0.1:5300' } },
  });
  await succeeds('install');
  configure({ 'dns.serve.listen': '127.0.0.1' });
  const need = /dns.serve.listen needs CAP_NET_BIND_SERVICE.*sudo drover install/;
  t.match(await succeeds('plan', '--file', CONFIG), need);
  t.match(await succeeds('reload', '--yes'), need);
  await until('the cause', async () => /port 53 needs CAP_NET/.test((await drover('status')).stdout));
  await succeeds('install');
  const resolver = new Resolver();
  resolver.setServers(['127.0.0.1']);
  t.same(await resolver.resolve4('k8s.lab.test'), ['127.0.0.1']);
  t.equal((await resolver.resolve4('spare-1.k8s.lab.test')).length, 1);
  writeFileSync(inside(CONFIG), before);
  await succeeds('install');
});

await t.test('the service reaches another host by ssh, with a key that only root can read', async (t) => {
  const far = await startRemoteLibvirt();
  await machine.run('mkdir', '-p', '/etc/ssh');
  copyFileSync('/etc/ssh/ssh_known_hosts', inside('/etc/ssh/ssh_known_hosts'));
  const withKey = (keyfile) => ({
    'hosts.local': {},
    'hosts.far': { uri: far.uri.replace(/keyfile=.*/, `keyfile=${keyfile}`), storagePath: far.storagePath },
    'pools.general.hosts': ['local'],
    'pools.spare.hosts': ['local'],
  });
  const before = readFileSync(inside(CONFIG));
  configure(withKey('/etc/drover/far.key'));
  t.match(await drover('install'), { code: 1, stderr: /the keyfile \/etc\/drover\/far.key does not exist/ });
  copyFileSync(new URL(far.uri).searchParams.get('keyfile'), inside('/etc/drover/far.key'));
  await succeeds('install');
  const reached = async () =>
    JSON.parse((await drover('get', 'hosts', '-o', 'json')).stdout).items.find(
      ({ name, reachable }) => name === 'far' && reachable,
    );
  t.ok(await until('far to be reached', reached));
  writeFileSync(inside(CONFIG), before);
  await succeeds('install');
});

await t.test('helm runs in the sandbox, with values that only root can read', async (t) => {
  const before = readFileSync(inside(CONFIG));
  const repository = await startChartRepository();
  await repository.publish('app', '1.0.0');
  helmRelease(inside('/srv/releases'));
  writeFileSync(inside('/etc/drover/app.yaml'), 'password: hunter2\n', { mode: 0o600 });
  configure({
    'site.bundle.mirror': '/srv/releases',
    components: {
      charts: { app: { repository: repository.url, version: '1.0.0', valuesFiles: ['app.yaml'] } },
    },
  });
  await succeeds('grant', '--kubeconfig', join(scratch(), 'admin.conf'));
  await succeeds('install');
  await until('the chart', async () => /Installed/.test(await succeeds('get', 'components')), 60_000);
  const fetched = `${SERVICE.stateDir}/helm`;
  t.equal(await machine.run('stat', '-c', '%U %a', `${fetched}/bin/helm`), 'drover 700');
  await machine.run('mount', '--bind', '-o', 'noexec', fetched, fetched);
  t.match(await succeeds('install', '--dry-run'), /warning: .* is mounted noexec.*install Helm on the PATH/);
  await machine.run('umount', fetched);
  t.match(await kubectl('get', 'configmap', 'app', '-n', 'app', '-o', 'jsonpath={.data.values}'), 'hunter2');
  t.notMatch(await journal(), 'hunter2');
  writeFileSync(inside(CONFIG), before);
  await succeeds('install');
});

await t.test("the service gets the webhook's secret files", async (t) => {
  const before = readFileSync(inside(CONFIG));
  const receiver = await startWebhookReceiver(t);
  writeFileSync(inside('/etc/drover/hook.url'), receiver.url, { mode: 0o644 });
  writeFileSync(inside('/etc/drover/hook.token'), 'hunter3', { mode: 0o600 });
  writeFileSync(inside('/etc/drover/broken.yaml'), 'kind: ConfigMap\n');
  configure({
    components: { manifests: ['broken.yaml'] },
    notifications: { webhook: { urlFile: 'hook.url', tokenFile: 'hook.token', after: 0 } },
  });
  t.match(await succeeds('install'), /every user may read the secret \S+hook\.url/);
  chmodSync(inside('/etc/drover/hook.url'), 0o600);
  await machine.run('systemctl', 'restart', 'drover');
  await until('a notification', () => receiver.taken.length > 0);
  t.equal(receiver.attempts[0].headers.authorization, 'Bearer hunter3');
  t.notMatch(await journal(), /hunter3|hush-hush/);
  writeFileSync(inside(CONFIG), before);
  await succeeds('install');
});

await t.test('the watchdog leaves an idle daemon alone, and restarts a frozen one', async (t) => {
  await override('WatchdogSec=6s\nRestartSec=0');
  const pid = await show('MainPID');
  await new Promise((done) => setTimeout(done, 15_000));
  t.same([await show('MainPID'), await show('NRestarts')], [pid, '0']);
  await machine.run('systemctl', 'kill', '--kill-who=main', '--signal=STOP', 'drover');
  await until(
    'a restart',
    async () => (await show('NRestarts')) === '1' && (await show('ActiveState')) === 'active',
  );
  t.match(await journal(), /Watchdog timeout/);
  t.match(await succeeds('get', 'workers'), /general-1/);
});

await t.test('a start that fails shows why', async (t) => {
  configure({ 'api.listen': '127.0.0.1:2379' });
  t.match(await drover('install'), { code: 1, stderr: /did not start.*2379/s });
  t.match(await journal('-p', 'err'), /^error: .*2379/m);
  configure({ 'api.listen': '127.0.0.1:80' });
  await override('');
});

await t.test('a state folder of its own is made, and used', async (t) => {
  const before = readFileSync(inside(CONFIG));
  configure({
    name: 'other',
    stateDir: '/srv/state',
    'pools.general.replicas': 0,
    'pools.spare.replicas': 0,
  });
  t.match(await succeeds('install'), /make \/srv\/state for drover/);
  t.equal(
    await machine.run('stat', '-c', '%U %a', '/srv/state', '/srv/state/drover.db'),
    'drover 700\ndrover 600',
  );
  writeFileSync(inside(CONFIG), before);
  await succeeds('install');
});

await t.test('a purge leaves nothing of the service', async (t) => {
  configure({ 'api.tokens': { made: {} } });
  await succeeds('reload', '--yes');
  t.ok(existsSync(inside(`${SERVICE.stateDir}/api-tokens/made.token`)));
  await succeeds('uninstall', '--purge', '--yes', '--admin-kubeconfig', join(scratch(), 'admin.conf'));
  t.equal(await virsh('list', '--all', '--name'), '');
  const paths = [
    SERVICE.unitPath,
    SERVICE.dropInDir,
    SERVICE.stateDir,
    SERVICE.runtimeDir,
    READER.socket,
    READER.socketPath,
    READER.servicePath,
  ];
  for (const path of paths) t.equal((await machine.attempt('test', '-e', path)).code, 1, path);
  t.equal((await machine.attempt('id', 'drover')).code, 1);
  t.equal(await show('LoadState'), 'not-found');
});
