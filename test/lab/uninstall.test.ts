// Uninstalling, against real libvirt, BIND and Kubernetes, beside a second installation. The workers have no OS.
import '../../lab/sandbox/enter.ts';
import { copyFileSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import {
  attempt,
  kubeApply,
  kubectl,
  kubeGet,
  run,
  scratch,
  startDrover,
  until,
  virsh,
} from '../../lab/lab.ts';
import { bridge } from '../../lab/paths.ts';
import { droverProgram } from '../../lab/services/drover.ts';
import { KubeApi } from '../../src/cluster/client/api.ts';
import { loadKubeconfig } from '../../src/cluster/client/kubeconfig.ts';
import { accountKubeconfig, ensureAccount } from '../../src/setup/service-account/account.ts';
import { bindVolume } from '../support/lab/persistent-volume.ts';
import { LabSite, lines, prepareSite } from '../support/lab/site.ts';

t.setTimeout(600_000);
const slow = { timeout: 200_000 };
const general = {
  replicas: 2,
  dnsNames: ['ingress'],
  shutdownTimeout: '0s',
  dataDisks: { kept: { size: '32MiB', mount: '/data', retain: true } },
};
const config = { dns: { ttl: '1s' }, bootstrap: { sharedToken: {} }, pools: { general } };
const site = await prepareSite(t, { config });
const { drover, dns, cluster, libvirt } = site;
const shared = `ingress.${dns.zone}`;

async function giveAccount({ dir }, name) {
  const admin = loadKubeconfig(cluster.kubeconfig);
  const api = new KubeApi(admin);
  const { token } = await ensureAccount(api, name).finally(() => api.close());
  writeFileSync(join(dir, 'kubeconfig'), accountKubeconfig(admin, name, token));
}

async function inCluster(name) {
  const kinds = 'secrets,configmaps,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings';
  const { items } = await kubeGet(kinds, '-n', 'kube-system', '-l', `drover/installation=${name}`);
  return items.map(({ kind, metadata }) => `${kind} ${metadata.name}`);
}

const everything = async () => ({
  domains: await site.domains(),
  files: site.files(),
  nodes: await site.nodes(),
  cluster: await inCluster('lab'),
  shared: (await dns.dig(shared, 'A')).sort(),
  folder: readdirSync(drover.dir),
});
const purge = (...more) =>
  drover.cli('uninstall', '--purge', '--admin-kubeconfig', cluster.kubeconfig, ...more);

await giveAccount(drover, 'lab');
await drover.start();
const workers = await site.untilReady(2);
await until('the shared name', async () => (await dns.dig(shared, 'A')).length === 2);

const subnet = workers[0].addresses[0].replace(/\d+$/, '');
const neighbour = await startDrover({
  libvirt,
  dns,
  cluster,
  name: 'next',
  config: {
    hosts: { local: { storagePool: 'next', storagePath: `${libvirt.storagePath}-next` } },
    networks: { lan: { ipv4: { ranges: [`${subnet}240-${subnet}245`] }, ipv6: undefined } },
    pools: {
      general: undefined,
      edge: { replicas: 1, image: 'debian', networks: ['lan'], memory: '128MiB', shutdownTimeout: '0s' },
    },
  },
});
const next = new LabSite(
  { libvirt: { storagePath: `${libvirt.storagePath}-next` }, dns, cluster },
  neighbour,
);
t.teardown(() => next.stopKubelets());
const [edge] = await next.untilReady(1);

await t.test('nothing goes without a choice, a yes, and --force for what is guarded', slow, async (t) => {
  await bindVolume('general-2', '/srv/pv', 'db');
  await until('a bound volume', async () => (await kubeGet('pv', 'pv')).status.phase === 'Bound');
  await drover.cli('protect', 'general-1');
  const before = await everything();

  t.match(await drover.cli('uninstall'), { code: 2, stderr: /--keep-workers or --purge/ });
  t.match(await drover.cli('uninstall', '--purge', '--keep-workers'), { code: 2 });
  const guarded = await purge('--yes');
  t.equal(guarded.code, 1);
  for (const reason of [
    /general-1 is protected/,
    /PersistentVolume pv .* general-2/,
    /general-1\.kept .* retained/,
  ])
    t.match(guarded.stderr, reason);
  const dry = await purge('--force', '--dry-run');
  t.match(dry, { code: 0, stdout: /general-1.*general-2.*ingress.*service account.*state/s });
  t.notMatch(dry.stdout, /edge-1/);
  t.match(await purge('--force'), { code: 1, stderr: /--yes/ });
  t.match(await purge('--force', '--yes'), { code: 1, stderr: /already running/ });
  t.same(await everything(), before);
});

await t.test('--keep-workers says when the certificates end', slow, async (t) => {
  const { node, time } = (await site.get('/v1/status')).earliestCertificateExpiry;
  await drover.stop();
  const before = await everything();
  const kept = await drover.cli('uninstall', '--keep-workers', '--yes');
  t.match(kept, { code: 0, stderr: new RegExp(`${node}.*${time.slice(0, 10)}`) });
  t.same(await everything(), before);
});

await t.test('a host out of view, or a claim from elsewhere, stops a purge', slow, async (t) => {
  const before = await everything();
  drover.configure({ hosts: { far: { uri: `qemu+unix:///session?socket=${drover.dir}/none` } } });
  t.match(await purge('--force', '--yes'), { code: 1, stderr: /host far cannot be seen/ });
  drover.configure({ hosts: { far: undefined }, stateDir: 'elsewhere' });
  t.match(await purge('--force', '--yes'), { code: 1, stderr: /run by another drover/ });
  drover.configure({ stateDir: 'state' });
  t.same(await everything(), before);
});

await t.test(
  'a purge that DNS holds up is finished by the next, even with its state lost',
  slow,
  async (t) => {
    await site.stopKubelets();
    await dns.stop();
    const cut = await purge('--force', '--yes', '--timeout', '3s');
    t.match(cut, { code: 1, stderr: /not done after 3s.*general-1 is Deleting.*again/s });
    t.same(await site.domains(), ['edge-1', 'general-1', 'general-2']);
    await dns.start();
    for (const file of readdirSync(drover.stateDir)) rmSync(join(drover.stateDir, file));
    writeFileSync(join(drover.stateDir, 'notes.txt'), 'mine');
    const revoked = readFileSync(join(drover.dir, 'kubeconfig'));
    const neighbours = [await next.tracesOf(edge), await inCluster('next')];

    const done = await purge('--force', '--yes');
    t.equal(done.code, 0, done.stderr);
    t.notOk(existsSync(libvirt.storagePath));
    t.same(lines(await virsh('pool-list', '--all', '--name')), ['next']);
    for (const worker of workers) t.same(await next.tracesOf(worker), []);
    t.same([await dns.dig(shared, 'A'), await dns.dig(shared, 'TXT'), await inCluster('lab')], [[], [], []]);
    t.same(readdirSync(drover.stateDir), ['notes.txt']);
    for (const file of ['blank.qcow2', 'tsig.key', 'drover.yaml'])
      t.ok(existsSync(join(drover.dir, file)), `${file} is the user's`);
    t.same([await next.tracesOf(edge), await inCluster('next')], neighbours);
    t.notOk(existsSync(join(drover.dir, 'kubeconfig')), "the account's kubeconfig goes with it");

    writeFileSync(join(drover.dir, 'kubeconfig'), revoked);
    t.match(await purge('--yes'), { code: 0 }, 'a run that ended after the account went can be repeated');
    t.same([await inCluster('lab'), lines(await virsh('pool-list', '--all', '--name'))], [[], ['next']]);
  },
);

await t.test('with no administrator, it drains, and names what is left', slow, async (t) => {
  await neighbour.stop();
  await giveAccount(neighbour, 'next');
  await virsh('vol-create-as', 'next', 'theirs.img', '1M');
  await kubectl('create', 'deployment', 'web', '--image=none', '--replicas=0');
  const { metadata } = await kubeGet('deployment', 'web');
  const owner = {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    name: 'web',
    uid: metadata.uid,
    controller: true,
  };
  await kubeApply({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'web', ownerReferences: [owner] },
    spec: { nodeName: 'edge-1', containers: [{ name: 'web', image: 'none' }] },
  });

  const uninstall = [droverProgram, 'uninstall', '--purge', '--yes', '--config', neighbour.configFile];
  const done = await attempt('env', [`KUBECONFIG=${neighbour.dir}/none`, process.execPath, ...uninstall]);
  t.match(done, { code: 1, stderr: /edge-1: nothing is left on it.*not empty/s });
  t.same((await kubeGet('pods')).items, []);
  t.same(await next.tracesOf(edge), []);
  t.same(next.files(), ['theirs.img']);
  t.notOk(existsSync(neighbour.stateDir));
  t.not((await inCluster('next')).length, 0);
  await run('sh', ['-c', `KUBECONFIG=${next.cluster.kubeconfig} ${/kubectl .*/.exec(done.stderr)[0]}`]);
  t.same(await inCluster('next'), [], 'the command that it gave removes the rest');
});

await t.test('what init made goes, and the image that it was given stays', slow, async (t) => {
  const dir = scratch('fresh');
  const image = join(dir, 'blank.qcow2');
  copyFileSync(join(drover.dir, 'blank.qcow2'), image);
  const cli = (...args) =>
    run('env', [
      `KUBECONFIG=${cluster.kubeconfig}`,
      process.execPath,
      droverProgram,
      ...args,
      '--config',
      join(dir, 'drover.yaml'),
    ]);
  await cli(
    ...[
      'init',
      '--name',
      'fresh',
      '--libvirt-uri',
      libvirt.uri,
      '--network',
      bridge.name,
      '--gateway',
      'none',
    ],
    ...[
      '--range',
      bridge.ipv4.range,
      '--nameservers',
      bridge.ipv4.address,
      '--image',
      image,
      '--ssh-key',
      'none',
    ],
    ...['--dns-zone', dns.zone, '--dns-server', dns.server, '--storage-path', libvirt.storagePath],
  );
  const written = readFileSync(join(dir, 'drover.yaml'), 'utf8');
  t.match(written, `storagePath: ${libvirt.storagePath}\n`);
  writeFileSync(join(dir, 'drover.yaml'), `${written}stateDir: state\napi: {socket: api.sock}\n`);
  t.equal(readdirSync(dir).length, 4);
  t.match(await cli('uninstall', '--purge', '--yes'), /Nothing of the installation "fresh" is left/);
  t.same([readdirSync(dir), await inCluster('fresh')], [['blank.qcow2'], []]);
});
