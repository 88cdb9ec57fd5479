// The recipes of docs/operate/recipes.md for a cluster that drover runs, with played members and a real S3 server.
import '../../lab/sandbox/enter-as-root.ts';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { scratch, startS3, until, virsh } from '../../lab/lab.ts';
import { kubernetesVersion, previousKubernetesVersion } from '../../lab/paths.ts';
import { etcdReleases } from '../../lab/prepare/release-mirror.ts';
import { playMembers } from '../../lab/services/members/played-members.ts';
import { idsOf } from '../support/lab/checks.ts';
import { prepareRecipeSite } from '../support/lab/recipe-site.ts';

const [site, s3] = await Promise.all([prepareRecipeSite(t), startS3()]);
const { recipe, drover, json, machine, workers, examples, read, writeSecret } = site;
const played = await playMembers(site.libvirt, (member) => site.kubelets.playMember(member));
const kubectl = (...args) => machine.run('kubectl', ...args);
const domains = async (...flags) => (await virsh('list', '--name', ...flags)).split('\n').filter(Boolean);

const [oldKey, newKey] = ['old', 'new'].map((accessKey) => ({
  accessKey,
  secretKey: randomBytes(20).toString('hex'),
}));
const iniOf = (key) => `aws_access_key_id = ${key.accessKey}\naws_secret_access_key = ${key.secretKey}\n`;

/** Besides the lab's own key. SeaweedFS forgets a key only when it restarts. */
async function acceptKeys(...keys) {
  const file = join(scratch('s3'), 'identities.json');
  const [lab] = JSON.parse(readFileSync(file, 'utf8')).identities;
  writeFileSync(file, JSON.stringify({ identities: [lab, { ...lab, name: 'drover', credentials: keys }] }));
  await s3.stop();
  await s3.start();
}
await acceptKeys(oldKey, newKey);

etcdReleases(site.inside('/srv/releases'));
await site.init(
  [
    ...['--new-cluster', '--kubernetes-version', `v${previousKubernetesVersion}`],
    ...['--member-memory', '128MiB', '--bundle-mirror', '/srv/releases', '--ssh-key', 'none'],
  ],
  {
    components: {},
    'controlPlane.cpus': 1,
    'controlPlane.disk': '1GiB',
    'controlPlane.etcd.disk': '1GiB',
    'controlPlane.shutdownTimeout': '0s',
    'controlPlane.minReady': '3s',
    'controlPlane.snapshots.s3': {
      ...s3.settings,
      credentialsFile: 's3.ini',
      passphraseFile: 'snapshots.pass',
    },
  },
);
writeSecret('/etc/drover/s3.ini', iniOf(oldKey));
writeSecret('/etc/drover/snapshots.pass', readFileSync(s3.passphraseFile));
await drover('install');
writeSecret('/root/.kube/config', await machine.run('drover', 'kubeconfig', 'admin'));
await drover('scale', 'general', '1', '--wait');

await recipe('Upgrade Kubernetes', async (t, follow) => {
  await follow();
  const version = `v${kubernetesVersion}`;
  t.match(JSON.parse(await kubectl('get', '--raw=/version')), { gitVersion: version });
  t.match(await workers(), { length: 1, 0: { version, phase: 'Ready' } });
});

await recipe("Rotate the snapshots' passphrase", async (t, follow) => {
  const old = read('/etc/drover/snapshots.pass');
  await follow();
  t.not(read('/etc/drover/snapshots.pass'), old);
  t.equal(read('/etc/drover/snapshots.pass.old'), old);
  const { checks } = JSON.parse((await machine.attempt('drover', 'doctor', '-o', 'json')).stdout);
  const check = checks.find(({ name }) => name === 's3');
  t.equal(check.status, 'pass', `the new one opens the newest snapshot: ${check.message}`);
});

await recipe('Rotate the S3 access key', async (t, follow) => {
  const list = ({ accessKey, secretKey }) => s3.request('GET', '', '--user', `${accessKey}:${secretKey}`);
  await list(oldKey);
  await follow({
    1: () => writeSecret('/root/new-s3.ini', iniOf(newKey)),
    async 3() {
      await acceptKeys(newKey);
      await t.rejects(list(oldKey), /InvalidAccessKeyId/);
    },
  });
});

await recipe('Reboot the host', async (t, follow) => {
  const before = idsOf(await workers());
  await follow({
    // The lab's machine cannot reboot, so this does to the daemon and the VMs what a reboot would.
    async 2() {
      t.same(await domains(), ['control-plane-1'], 'only the member still runs');
      await machine.run('systemctl', 'stop', 'drover');
      await virsh('destroy', 'control-plane-1');
      await until('the member to end', () => played.machines.size === 0);
      t.same(await domains('--all', '--autostart'), ['control-plane-1'], 'only it starts with the host');
      await virsh('start', 'control-plane-1');
      await machine.run('systemctl', 'start', 'drover');
    },
  });
  t.same(idsOf(await workers()), before);
  t.match(await workers(), [{ phase: 'Ready' }]);
});

await recipe('Restore the cluster', async (t, follow) => {
  await kubectl('create', 'configmap', 'precious');
  examples.set('20300101T120000Z-manual-v1.34.3-1a2b3c4d', await machine.run('drover', 'snapshot'));
  await kubectl('delete', 'configmap', 'precious');
  await follow();
  t.match(await kubectl('get', 'configmaps'), 'precious');
});

await recipe('Resize the control plane', async (t, follow) => {
  await follow();
  const { items } = await json('get', 'members');
  t.equal(items.length, 3);
  for (const { name } of items) t.match(await virsh('dominfo', name), /Max memory: +163840 KiB/);
});
