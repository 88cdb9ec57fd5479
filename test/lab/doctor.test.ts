import '../../lab/sandbox/enter-as-root.ts';
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import t from 'tap';
import * as lab from '../../lab/lab.ts';
import { allowKubeadmJoin } from '../../lab/services/cluster.ts';
import { droverProgram } from '../../lab/services/drover.ts';
import { mirrorName, startFileServer } from '../../lab/services/http/mirrors.ts';

const { attempt, kubeApply, kubectl, nat, run, scratch, until, virsh } = lab;
// In the sandbox only, so that the results are the same on a machine that has KVM.
await run('sh', ['-c', '[ ! -e /dev/kvm ] || mount --bind /dev/null /dev/kvm']);
const [libvirt, dns, cluster] = await Promise.all([
  lab.startLibvirt(),
  lab.startBind({
    keys: { stranger: 'hmac-sha256' },
    zones: [lab.zone, ...lab.reverseZones].map((name) => ({ name, keys: ['drover'] })),
  }),
  lab.startCluster(),
]);
const dir = scratch('things');
const seen = new Map();
let sites = 0;

/** Runs doctor on the lab's config with these changes. `expect` has each check that must fail, and no other may. */
async function doctor(t, config, expect, node = []) {
  const { configFile } = await lab.prepareDrover({
    libvirt,
    dns,
    cluster,
    admin: true,
    config,
    name: `site${++sites}`,
  });
  const began = Date.now();
  const { code, stdout } = await attempt(process.execPath, [
    ...node,
    droverProgram,
    'doctor',
    '-o',
    'json',
    '--config',
    configFile,
  ]);
  const took = Date.now() - began;
  const { ok, checks } = JSON.parse(stdout);
  const failed = checks.filter(({ status }) => status === 'fail');
  t.same(failed.map(({ name }) => name).sort(), Object.keys(expect).sort(), 'what failed', { failed });
  t.same([code, ok], failed.length > 0 ? [1, false] : [0, true], 'the exit code');
  for (const { name, message, remedy } of failed) {
    t.match(`${message}; ${remedy}`, expect[name], name);
    t.ok(remedy, `${name} has a remedy`);
  }
  for (const { name, status } of checks) seen.set(name, (seen.get(name) ?? new Set()).add(status));
  return { took, ...Object.fromEntries(checks.map((check) => [check.name, check])) };
}

const onBridge = (bridge) => ({ networks: { lan: { libvirtNetwork: undefined, bridge } } });
const pool = (general) => ({ pools: { general } });
const host = (local) => ({ hosts: { local } });
const image = (debian) => ({ images: { debian } });
const rfc2136 = (settings) => ({ dns: { rfc2136: settings } });
const tokens = () => kubectl('get', 'secrets', '-n', 'kube-system', '-o', 'name');
const zones = async () =>
  (await dns.dig(...[lab.zone, ...lab.reverseZones].flatMap((zone) => [zone, 'AXFR']))).filter(
    (line) => !line.includes('admin.invalid'),
  );

t.test('a sound site has no failure, and is left as it was', async (t) => {
  await dns.update('update add 100.100.51.198.in-addr.arpa 60 PTR printer.lab.test.');
  const before = await zones();
  const report = await doctor(t, {}, {});
  t.comment(`a sound site took ${report.took} ms`);
  t.match(report, { 'kvm/local': { status: 'warn' }, daemon: { status: 'warn', message: /not running/ } });
  t.match(report['cluster-dns'], { status: 'warn', remedy: /cluster\.dns/ });
  t.match(report['zone/reverse'].message, /100\.51\.198\.in-addr\.arpa, 8\.b\.d\.0\.1\.0\.0\.2\.ip6\.arpa/);
  t.match(dns.logs(), /adding an RR at 'drover-doctor-.*AAAA/, 'the server took real updates');
  t.same(await zones(), before);
  t.equal(await tokens(), '');
  t.equal(await virsh('pool-list', '--all', '--name'), '');
});

t.test('beside a running daemon', async (t) => {
  const drover = await lab.startDrover({ libvirt, dns, cluster, admin: true });
  await drover.api('PUT', '/v1/pools/general/scale', { replicas: 1 });
  await until('a running domain', () => virsh('list', '--name'), 90_000);
  const before = [await zones(), await tokens()];
  const { code, stdout } = await drover.cli('doctor');
  t.equal(code, 0);
  for (const name of ['daemon', 'token-auth', 'storage/local', 'zone/reverse'])
    t.match(stdout, new RegExp(`^pass  ${name} `, 'm'));
  t.match(stdout, /^warn {2}kvm\/local .*\n +remedy: /m);
  t.same([await zones(), await tokens()], before);
  await drover.api('PUT', '/v1/pools/general/scale', { replicas: 0 });
  await until('no domain', async () => !(await virsh('list', '--all', '--name')));
  await drover.stop();
});

t.test('a range with no reverse zone is only a warning', async (t) => {
  const ipv4 = { subnet: '198.51.100.0/23', ranges: ['198.51.100.100-198.51.101.9'] };
  const report = await doctor(t, { networks: { lan: { ipv4 } } }, {});
  t.match(report['zone/reverse'], { status: 'warn', message: /for 198.51.101.9,/ });
});

t.test('a secret that every user may read is a warning', async (t) => {
  const tokenFile = join(dir, 'open-token');
  writeFileSync(tokenFile, 'x'.repeat(40), { mode: 0o644 });
  const report = await doctor(t, { api: { tokenFile } }, {});
  t.match(report.config, { status: 'warn', message: `may read the secret ${tokenFile}` });
});

t.test('a mistake in the config', async (t) => {
  const report = await doctor(t, pool({ memroy: '1GiB' }), { config: /memroy/ });
  t.same(Object.keys(report), ['took', 'config']);
});

t.test('frozen services fail in seconds, and hide their symptoms', async (t) => {
  const services = [libvirt, dns, cluster.apiServer];
  for (const service of services) service.freeze();
  t.teardown(() => {
    for (const service of services) service.thaw();
  });
  const report = await doctor(
    t,
    {},
    { 'libvirt/local': /no answer.*libvirtd/, 'dns/forward': /no reply/, cluster: /no answer/ },
  );
  t.comment(`with three services frozen it took ${report.took} ms`);
  t.ok(report.took < 15_000);
  t.match(report, {
    'storage/local': { status: 'skip', message: /libvirt\/local failed/ },
    'zone/reverse': { status: 'skip', message: /dns\/forward failed/ },
    'token-auth': { status: 'skip', message: /cluster failed/ },
    'image/debian': { status: 'pass' },
  });
});

t.test('--timeout waits for a libvirt that is slow', async (t) => {
  const { configFile } = await lab.prepareDrover({ libvirt, dns, cluster, admin: true, name: 'slow' });
  const within = (timeout) =>
    attempt(process.execPath, [droverProgram, 'doctor', '--timeout', timeout, '--config', configFile]);
  libvirt.freeze();
  t.teardown(() => libvirt.thaw());
  const withLongTimeout = within('40s');
  const { stdout } = await within('10s');
  t.match(stdout, /^fail +libvirt\/local +no answer within 10s\n.*raise --timeout$/m);
  libvirt.thaw();
  t.match((await withLongTimeout).stdout, /^pass +libvirt\/local/m);
});

t.test('things that are missing', async (t) => {
  const source = join(dir, 'disk.vmdk');
  await run('qemu-img', ['create', '-f', 'vmdk', source, '64M']);
  const config = {
    ...host({ storagePool: 'other', storagePath: join(source, 'pool') }),
    ...image({ source }),
    ...onBridge('br9'),
    ...pool({ version: 'v1.99.0' }),
    dns: { rfc2136: undefined, hostsFile: { path: join(dir, 'nowhere', 'hosts') } },
    cluster: { join: 'kubeadm', endpoint: 'https://localhost:6443' },
  };
  await doctor(t, config, {
    'storage/local': /not a folder/,
    'image/debian': /VMDK.*qemu-img convert/,
    'network/lan/local': /no bridge br9/,
    'version/general': /newer than/,
    'hosts-file': /nowhere/,
    kubeadm: /kubeadm-config.*kubelet-config.*kubeadm:get-nodes/,
    endpoint: /to a worker is itself/,
  });
});

t.test('the same things, mended', async (t) => {
  await allowKubeadmJoin(cluster);
  // kubeadm has made a token of its own.
  await kubectl('delete', 'secrets', '-n', 'kube-system', '--all');
  const folder = scratch('hosts');
  const source = join(dir, 'good.qcow2');
  await run('qemu-img', ['create', '-f', 'qcow2', source, '64M']);
  const checksum = `sha256:${createHash('sha256').update(readFileSync(source)).digest('hex')}`;
  const config = {
    ...image({ source, checksum }),
    ...onBridge('br0'),
    ...pool({ version: 'v1.31.0' }),
    dns: { rfc2136: undefined, hostsFile: { path: join(folder, 'hosts') } },
    cluster: { join: 'kubeadm', endpoint: `https://[${lab.bridge.ipv6.address}]:6443`, dns: ['10.96.0.10'] },
  };
  const report = await doctor(t, config, {});
  t.match(report['cluster-dns'], { status: 'pass', message: /10\.96\.0\.10/ });
  t.match(report['image/debian'].message, /right checksum/);
  t.match(report['dhcp-overlap/lan/local'].message, /LAN's own DHCP range cannot be seen/);
  t.same(readdirSync(folder), []);
});

t.test('things that are wrong', async (t) => {
  const node = (name, address, more = {}) => ({
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name },
    status: { addresses: [{ type: 'InternalIP', address }] },
    ...more,
  });
  await kubeApply(
    node('old-worker', '198.51.100.150'),
    node('outside', '198.51.100.250'),
    node('ours', '198.51.100.151', { spec: { providerID: 'drover://1' } }),
  );
  const role = '--clusterrole=system:certificates.k8s.io:certificatesigningrequests:nodeclient';
  await kubectl('create', 'clusterrolebinding', 'blanket', role, '--group=system:bootstrappers');
  const config = {
    ...image({ checksum: `sha256:${'0'.repeat(64)}` }),
    ...pool({ version: 'v1.30.0', disk: '100TiB' }),
    ...rfc2136({ keyFile: dns.keys.stranger.file }),
    networks: { lan: { ipv4: { ranges: ['198.51.100.99-198.51.100.199'] } } },
    cluster: { endpoint: `https://${nat.ipv4.address}:6443` },
  };
  await doctor(t, config, {
    'storage/local': /diskOvercommit/,
    'image/debian': /has checksum/,
    'version/general': /4 minor versions behind/,
    'zone/forward': /does not let the key "stranger"/,
    'zone/reverse': /does not let the key "stranger".*in-addr/,
    'blanket-approval': /good for any name/,
    'node-overlap/lan': /: old-worker \(198.51.100.150\);/,
    'dhcp-overlap/lan/local': /198.51.100.2-198.51.100.99/,
    endpoint: /does not name 198.51.100.1/,
  });
  await kubectl('delete', 'clusterrolebinding/blanket', 'node/old-worker');
});

t.test('things that are stopped, full or refused', async (t) => {
  const storagePath = scratch('small');
  await run('mount', ['-t', 'tmpfs', '-o', 'size=8m', 'tmpfs', storagePath]);
  await virsh(`pool-create-as small dir --target ${storagePath}; net-destroy ${nat.name}`);
  const server = createServer((_, response) => response.writeHead(404).end())
    .listen(0, '127.0.0.1')
    .unref();
  await once(server, 'listening');
  const wrong = join(dir, 'wrong.key');
  writeFileSync(wrong, `hmac-sha256:drover:${btoa('x'.repeat(32))}`);
  const config = {
    ...host({ storagePool: 'small', diskOvercommit: 1000 }),
    ...image({
      source: `http://127.0.0.1:${server.address().port}/disk`,
      checksum: `sha256:${'1'.repeat(64)}`,
    }),
    ...rfc2136({ reverse: { keyFile: wrong } }),
    cluster: { join: 'rke2' },
  };
  await doctor(t, config, {
    'storage/local': /free space/,
    'network/lan/local': /inactive.*net-start/,
    'image/debian': /status 404/,
    'dns/reverse': /another secret/,
    supervisor: /9345.*ECONNREFUSED/,
  });
  await virsh(`net-start ${nat.name}`);
});

t.test('a package repository that has the version, and one that lacks it', async (t) => {
  const url = (await startFileServer()).url.replace(mirrorName, '127.0.0.1');
  const config = {
    ...image({ install: 'packages' }),
    site: { packages: { repository: `${url}/kubernetes` } },
  };
  t.match(await doctor(t, config, {}), { 'packages/general': { status: 'pass' } });
  await doctor(
    t,
    { ...config, ...pool({ version: 'v1.34.1' }) },
    { 'packages/general': /has no kubelet 1.34.1;.*install: bundle/ },
  );
});

// A stand-in: namespaces share the wall clock, so doctor's own Date.now is put back instead.
t.test('a clock that is ten minutes slow', async (t) => {
  const slow = 'data:text/javascript,const{now}=Date;Date.now=()=>now()-600000';
  const config = rfc2136({ reverse: { keyFile: dns.keys.stranger.file } });
  const ahead = /(10m|9m5\ds).* ahead.*NTP/;
  const expect = { 'clock/cluster': ahead, 'clock/dns-forward': ahead, 'clock/dns-reverse': ahead };
  const report = await doctor(t, config, expect, ['--import', slow]);
  t.match(report, { 'zone/forward': { status: 'skip' }, 'token-auth': { status: 'pass' } });
});

t.test('a user with one permission too few, and one with just enough', async (t) => {
  const { permissions } = await import('../../src/setup/service-account/permissions.ts');
  await kubectl('create', 'serviceaccount', 'doctor');
  await kubectl(
    'create',
    'clusterrolebinding',
    'doctor',
    '--clusterrole=doctor',
    '--serviceaccount=default:doctor',
  );
  const kubeconfig = join(dir, 'kubeconfig');
  const entries = {
    clusters: [{ name: 'a', cluster: { server: cluster.server, 'certificate-authority': cluster.caFile } }],
    users: [{ name: 'a', user: { token: await kubectl('create', 'token', 'doctor') } }],
    contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
  };
  writeFileSync(kubeconfig, JSON.stringify(entries));
  const grant = (keep) => {
    const rules = permissions(`site${sites + 1}`)
      .filter(keep)
      .map(({ group, resource, verbs, names }) => ({
        apiGroups: [group],
        resources: [resource],
        verbs,
        resourceNames: names,
      }));
    return kubeApply({
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'ClusterRole',
      metadata: { name: 'doctor' },
      rules,
    });
  };
  const config = { cluster: { kubeconfig, join: 'kubeadm' } };
  await grant(({ resource }) => resource !== 'pods/eviction');
  await doctor(t, config, { permissions: /may not:\ncreate pods\/eviction \(to drain workers\);/ });
  await grant(() => true);
  await doctor(t, config, {});
});

t.test('libvirt with no KVM, and an API server with no token authentication', async (t) => {
  const command = readFileSync(`/proc/${cluster.apiServer.pid}/cmdline`, 'utf8')
    .split('\0')
    .filter((word) => word && !word.includes('bootstrap-token-auth'));
  await cluster.apiServer.stop('SIGKILL');
  await new lab.Service('no-tokens', command, () => kubectl('get', '--raw', '/readyz')).start();
  await doctor(
    t,
    { ...host({ accelerator: 'kvm' }), ...pool({ disk: '32MiB' }) },
    {
      'kvm/local': /no usable KVM/,
      'token-auth': /--enable-bootstrap-token-auth/,
      'image/debian': /needs a disk of 64MiB/,
    },
  );
  t.equal(await tokens(), '');
});

t.test('Ctrl-C leaves no trial token', async (t) => {
  const { configFile } = await lab.prepareDrover({ libvirt, dns, cluster, admin: true, name: 'interrupted' });
  // The API server still refuses tokens, so the trial one stays for some seconds.
  const watch = spawn('kubectl', [
    '--kubeconfig',
    cluster.kubeconfig,
    'get',
    'secrets',
    '-n',
    'kube-system',
    '-l',
    'drover/doctor',
    '-o',
    'name',
    '-w',
  ]);
  const child = spawn(process.execPath, [droverProgram, 'doctor', '--config', configFile], {
    stdio: 'ignore',
  });
  const ended = once(child, 'exit');
  await once(watch.stdout, 'data');
  watch.kill();
  child.kill('SIGINT');
  t.same(await ended, [1, null]);
  t.equal(await tokens(), '');
});

t.test('every check that can fail has been seen to fail', async (t) => {
  t.same(
    [...seen].filter(([, statuses]) => !statuses.has('fail')).map(([name]) => name),
    ['cluster-dns', 'daemon'],
  );
});
