// The recipes of docs/operate/recipes.md that need no control plane of drover's, beside a real cluster and BIND.
import '../../lab/sandbox/enter-as-root.ts';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { attempt, kubeGet, run, scratch, startBind, startCluster, until, virsh } from '../../lab/lab.ts';
import { kubernetesDirOf, kubernetesVersion, previousKubernetesVersion } from '../../lab/paths.ts';
import { debFile, NEXT_VERSION } from '../../lab/prepare/drover-deb.ts';
import { allowKubeadmJoin } from '../../lab/services/cluster.ts';
import { startWebhookReceiver } from '../support/fakes/webhook-receiver.ts';
import { boots, idsOf } from '../support/lab/checks.ts';
import { prepareRecipeSite } from '../support/lab/recipe-site.ts';

// The lab's services find their programs on the path at each start, so this cluster begins one version behind.
const { PATH } = process.env;
process.env.PATH = `${kubernetesDirOf(previousKubernetesVersion)}:${PATH}`;
const [site, cluster, dns, receiver] = await Promise.all([
  prepareRecipeSite(t),
  startCluster(),
  startBind({ keys: { 'drover-home': 'hmac-sha256' } }),
  startWebhookReceiver(t),
]);
process.env.PATH = PATH;
await allowKubeadmJoin(cluster);
const { recipe, drover, json, workers, examples, read, writeSecret, inside } = site;

async function sshKey(name: string) {
  await run('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-C', name, '-f', join(scratch(), name)]);
  return readFileSync(join(scratch(), `${name}.pub`), 'utf8').trim();
}
const [oldKey, newKey] = [await sshKey('old'), await sshKey('new')];
const serversKey = dns.keys['drover-home'].file;

writeSecret('/root/.kube/config', readFileSync(cluster.kubeconfig));
await site.init(
  [
    ...['--join', 'kubeadm', '--ssh-key', join(scratch(), 'old.pub')],
    ...['--dns-zone', dns.zone, '--dns-server', dns.server, '--dns-key', 'new'],
  ],
  {
    'api.listen': '0.0.0.0:7480',
    'bootstrap.sharedToken.overlap': '1h',
    'notifications.webhook': { url: receiver.url, tokenFile: 'webhook.token', requests: true },
  },
);
writeSecret('/etc/drover/webhook.token', 'the-old-token\n');

async function giveServerTheKey() {
  await dns.stop();
  writeFileSync(serversKey, read('/etc/drover/drover.tsig.key'));
  await dns.start();
}
await giveServerTheKey();
await drover('install');
await drover('scale', 'general', '1', '--wait');

/** Equal before and after if no worker was replaced or restarted, and none is about to be. */
const running = async () => ({
  domains: await boots(),
  workers: (await workers()).map(({ id, outOfDate }) => ({ id, outOfDate })),
});

async function disturbsNothing(t, change) {
  const before = [await running(), await site.show('MainPID')];
  await change();
  t.strictSame([await running(), await site.show('MainPID')], before, 'no worker or daemon is restarted');
}

async function statusOf(url: string, caFile: string, token: string) {
  const flags = ['--silent', '--output', '/dev/null', '--write-out', '%{http_code}', '--cacert', caFile];
  const input = `Authorization: Bearer ${token.trim()}`;
  return Number((await attempt('curl', [...flags, '--header', '@-', url], { input })).stdout);
}
const askDrover = (token, caFile = '/var/lib/drover/api.crt') =>
  statusOf('https://127.0.0.1:7480/v1/status', inside(caFile), token);
const askCluster = (token) => statusOf(`${cluster.server}/api`, cluster.caFile, token);
const untilRevoked = (token) => until('a refusal', async () => (await askCluster(token)) === 401, 60_000);

await recipe('Upgrade the workers of a cluster that you run', async (t, follow) => {
  t.match(await workers(), [{ version: `v${previousKubernetesVersion}` }]);
  await follow({
    async 1() {
      await cluster.apiServer.stop();
      await cluster.apiServer.start();
      await until('the upgrade to be seen', async () => (await workers())[0].outOfDate.length > 0, 120_000);
    },
  });
  t.match(await workers(), { length: 1, 0: { version: `v${kubernetesVersion}`, phase: 'Ready' } });
});

await recipe('Update the image', async (t, follow) => {
  const [old] = await workers();
  await follow();
  const { items } = await json('get', 'images');
  const [worker, ...others] = await workers();
  t.same([worker.id === old.id, others], [false, []]);
  t.match(
    items.find(({ name }) => name === 'base'),
    { digest: site.newestImage.checksum, workers: [worker.name] },
  );
});

await recipe('Rotate the TSIG key', async (t, follow) => {
  const old = read('/etc/drover/drover.tsig.key');
  await disturbsNothing(t, () => follow({ 2: giveServerTheKey }));
  t.not(readFileSync(serversKey, 'utf8'), old);
});

await recipe("Rotate drover's kubeconfig", async (t, follow) => {
  const token = () => parse(read('/etc/drover/drover.kubeconfig')).users[0].user.token;
  const old = token();
  await disturbsNothing(t, follow);
  await untilRevoked(old);
  t.equal(await askCluster(token()), 200);
});

// A new worker needs both of the credentials above.
await recipe('Resize a pool', async (t, follow) => {
  await follow();
  t.match(await workers(), { length: 2 });
  for (const { fqdn, addresses } of await workers()) t.same(await dns.dig(fqdn), [addresses[0]]);
});

await recipe('Rotate an API token', async (t, follow) => {
  const old = read('/var/lib/drover/api.token');
  t.equal(await askDrover(old), 200);
  await disturbsNothing(t, follow);
  t.same([await askDrover(old), await askDrover(read('/root/api.token'))], [401, 200]);
});

await recipe("Rotate the API's certificate", async (t, follow) => {
  const token = read('/var/lib/drover/api.token');
  writeSecret('/root/old.crt', read('/var/lib/drover/api.crt'));
  await follow();
  t.equal(await askDrover(token, '/root/api.crt'), 200);
  t.equal(await askDrover(token, '/root/old.crt'), 0);
});

await recipe('Rotate the shared join token', async (t, follow) => {
  const token = async () => (await json('token', 'show')).token;
  const old = await token();
  await follow({ 2: async () => t.equal(await askCluster(old), 200, 'the old one works at first') });
  await untilRevoked(old);
  t.equal(await askCluster(await token()), 200);
});

await recipe("Rotate the webhook's secret", async (t, follow) => {
  const lastToken = () => receiver.attempts.at(-1).headers.authorization;
  t.equal(lastToken(), 'Bearer the-old-token');
  await disturbsNothing(t, () => follow({ 1: () => writeSecret('/root/new.token', 'the-new-token\n') }));
  await drover('scale', 'general', '2');
  await until('a notification with the new token', () => lastToken() === 'Bearer the-new-token');
});

// These guests have no OS. test/full/in-place.test.ts changes the keys in one that has.
await recipe('Rotate an SSH key', async (t, follow) => {
  examples.set('ssh-ed25519 AAAA-OLD', oldKey).set('ssh-ed25519 AAAA-NEW', newKey);
  await disturbsNothing(t, follow);
  await until('the warning', async () => /have not reached/.test(await drover('status')), 120_000);
});

await recipe('Resize workers', async (t, follow) => {
  await follow();
  t.match(await workers(), { length: 2 });
  const { storagePath } = site.libvirt;
  for (const { name, id } of await workers()) {
    t.match(await virsh('dominfo', name), /Max memory: +163840 KiB/);
    const seed = readdirSync(storagePath).find((file) => file.includes(id) && file.endsWith('seed.iso'));
    const has = (key) => readFileSync(join(storagePath, seed)).includes(key.split(' ')[1]);
    t.same([has(oldKey), has(newKey)], [false, true], 'it has only the new SSH key');
  }
});

await recipe('Rename a host', async (t, follow) => {
  await disturbsNothing(t, follow);
  const labelled = async (label) => (await kubeGet('nodes', '-l', `${label}=oak`)).items.length === 2;
  for (const label of ['drover/host', 'topology.kubernetes.io/zone'])
    await until(label, () => labelled(label));
});

await recipe('Rename a network or an image', async (t, follow) => {
  await disturbsNothing(t, follow);
  t.match(await drover('get', 'images'), /^debian .* general +2/m);
});

await recipe('Back up drover', async (t, follow) => {
  await drover('pause', 'general');
  await disturbsNothing(t, follow);
  await drover('resume', 'general');
});

await recipe('Restore drover', async (t, follow) => {
  const before = [await boots(), idsOf(await workers())];
  await follow({ 1: () => site.machine.run('sh', '-c', 'systemctl stop drover && rm -r /var/lib/drover') });
  t.has(await json('get', 'pool', 'general'), { paused: true }, 'the state is that of the backup');
  t.same([await boots(), idsOf(await workers())], before);
  await drover('resume', 'general');
});

await recipe('Rename a pool', async (t, follow) => {
  await follow();
  t.same((await virsh('list', '--all', '--name')).split('\n').sort(), ['apps-1', 'apps-2']);
  t.match((await json('get', 'pools')).items, { length: 1, 0: { name: 'apps' } });
});

await recipe('Upgrade drover', async (t, follow) => {
  examples.set('0.2.0', NEXT_VERSION);
  writeFileSync(inside(`/root/drover_${NEXT_VERSION}_amd64.deb`), readFileSync(debFile(NEXT_VERSION)));
  const before = await running();
  await follow();
  await until('a healthy verdict', () => drover('status', '--check'));
  t.strictSame(await running(), before);
});
