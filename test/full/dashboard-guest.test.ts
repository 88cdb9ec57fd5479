// A browser watches a real guest join, and then a drain evict a pod that runs on it.
import '../../lab/sandbox/enter.ts';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { kubeApply, kubectl, kubeGet, until, workloadImage } from '../../lab/lab.ts';
import { accessible, answer, button, region, shows, startPages } from '../support/lab/browser.ts';
import { startSite } from '../support/lab/site.ts';

const BOOT = 15 * 60_000;

const config = { api: { listen: '127.0.0.1:7480' } };
const [site, { open, pageErrors }] = await Promise.all([
  startSite(t, { guest: true, config }),
  startPages(t),
]);
const token = readFileSync(join(site.drover.stateDir, 'api.token'), 'utf8').trim();
const page = await open(`http://127.0.0.1:7480/#token=${token}`);
page.setDefaultTimeout(BOOT);
let loads = 0;
page.on('load', () => loads++);
const worker = page.getByRole('row').getByRole('link', { name: 'general-1' });

await t.test('a pool is scaled up, and its guest boots and joins', async (t) => {
  await button(page, 'One more in general').click();
  await button(page, 'Scale to 1').click();
  await worker.click();
  await shows(page, /first-boot step/);
  await shows(region(page, 'Console'), 'done kubelet');
  await shows(region(page, 'Boot timeline'), 'Ready in');
  t.comment(await region(page, 'Boot timeline').getByText('Ready in').innerText());
  const { status } = await kubeGet('node', 'general-1');
  t.equal(status.conditions.find(({ type }) => type === 'Ready').status, 'True');
  await shows(region(page, 'Details'), status.nodeInfo.kubeletVersion);
  await accessible(t, page, 'a real worker');
});

await t.test('it is scaled down, a budget holds the drain up, and then the pod is evicted', async (t) => {
  const container = { name: 'c', image: workloadImage, imagePullPolicy: 'Never', command: ['sleep', '3600'] };
  const template = {
    metadata: { labels: { app: 'a' } },
    spec: { containers: [container], terminationGracePeriodSeconds: 20 },
  };
  await kubeApply({
    apiVersion: 'apps/v1',
    kind: 'ReplicaSet',
    metadata: { name: 'a' },
    spec: { selector: { matchLabels: { app: 'a' } }, template },
  });
  await kubectl('create', 'pdb', 'a', '--selector=app=a', '--min-available=1');
  const pods = async () => (await kubeGet('pods', '-l', 'app=a')).items;
  await until('a healthy pod', async () => (await kubeGet('pdb', 'a')).status.currentHealthy === 1, BOOT);
  const [{ metadata }] = await pods();

  await page.getByRole('link', { name: 'lab', exact: true }).click();
  await button(page, 'One fewer in general').click();
  await button(page, 'Scale to 0').click();
  t.match(await answer(page, 'Scale down'), 'general-1');
  await worker.click();
  await shows(region(page, 'Why it is stuck'), 'budget default/a allows no eviction');
  t.match(await pods(), [{ metadata: { uid: metadata.uid }, status: { phase: 'Running' } }]);

  await kubectl('delete', 'pdb', 'a');
  const isEvicted = ({ status }) =>
    status.conditions?.some(({ reason }) => reason === 'EvictionByEvictionAPI');
  t.equal(
    (await until('an eviction', async () => (await pods()).find(isEvicted), BOOT)).metadata.uid,
    metadata.uid,
  );
  await shows(page, "because its pool's size is 0");
  t.notMatch(JSON.stringify(await pods()), metadata.uid);
  t.strictSame([await site.domains(), await site.nodes(), loads, pageErrors], [[], [], 0, []]);
});
