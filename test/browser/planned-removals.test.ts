// What the page says of the planner's choices and of workers that have gone, against the real daemon.
import '../../lab/sandbox/enter.ts';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { accessible, answer, button, region, shows, startPages } from '../support/lab/browser.ts';
import { startSite } from '../support/lab/site.ts';

const config = { api: { listen: '127.0.0.1:7480' }, pools: { general: { shutdownTimeout: '0s' } } };
const [site, { open, pageErrors }] = await Promise.all([startSite(t, { config }), startPages(t)]);
const { drover } = site;
const at = (route) => `http://127.0.0.1:7480/#${route}`;
const token = (file) => readFileSync(join(drover.stateDir, file), 'utf8').trim();
const page = await open(at(`token=${token('api.token')}`), { timezoneId: 'Asia/Tokyo', locale: 'en-GB' });
const dialog = page.getByRole('dialog');
const card = page.getByRole('article', { name: 'Pool general' });
const names = async () => (await site.workers()).map(({ name }) => name).sort();

async function listed(label) {
  const list = dialog.getByRole('list', { name: label });
  await list.waitFor();
  return list.getByRole('listitem').allTextContents();
}

async function enterSize(size) {
  await page.getByLabel('Size of general').fill(`${size}`);
  await page.keyboard.press('Enter');
}

async function reload(general) {
  drover.configure({ pools: { general } });
  const { code, stderr } = await drover.cli('reload', '--yes');
  if (code !== 0) throw new Error(stderr);
}

await t.test('scaling down names the workers that then go, and those that protection keeps', async (t) => {
  await site.scale(4);
  await site.untilReady(4);
  for (const name of ['general-3', 'general-4']) await drover.api('POST', `/v1/workers/${name}/protect`);
  await shows(card, '4 of 4 Ready');
  await enterSize(1);
  t.strictSame(await listed('Deleted'), ['general-1', 'general-2']);
  t.strictSame(await listed(/protected/), ['general-3', 'general-4']);
  await accessible(t, page, 'the question');
  await answer(page, 'Cancel');

  await enterSize(3);
  t.strictSame(await listed('Deleted'), ['general-2']);
  await drover.api('POST', '/v1/workers/general-2/protect');
  await shows(dialog, 'general-1');
  t.strictSame(await listed('Deleted'), ['general-1'], 'an open question follows the planner');
  await answer(page, 'Scale down');
  await site.untilReady(3);
  t.strictSame(await names(), ['general-2', 'general-3', 'general-4']);
});

await t.test('Unprotect names the worker that a held scale-down then takes', async (t) => {
  await site.scale(2);
  await page.goto(at('/workers/general-3'));
  await button(page, 'Unprotect').click();
  t.strictSame(await listed('Deleted'), ['general-3']);
  await answer(page, 'Unprotect');
  await shows(page, 'This worker is gone');
  t.match(
    await page.getByRole('main').getByRole('status').innerText(),
    /removed it \w+ ago \(.+\), because its pool's size is 2\./,
  );
  await accessible(t, page, 'a worker that is gone');
  await page.goto(at('/workers/general-33'));
  await shows(page, 'There is no worker of this name');
});

await t.test('a paused pool names those that go when it is resumed', async (t) => {
  await drover.api('POST', '/v1/workers/general-2/unprotect');
  await drover.api('POST', '/v1/pools/general/pause');
  await page.goto(at('/'));
  await shows(card, 'Paused');
  await enterSize(1);
  t.strictSame(await listed('Deleted'), ['general-2']);
  t.match(
    await answer(page, 'Scale down'),
    'general is paused, so this is what would happen if it were resumed',
  );
  await shows(card, '2 of 1 Ready');
  await drover.api('POST', '/v1/pools/general/resume');
  await site.untilReady(1);
  t.strictSame(await names(), ['general-4']);
});

await t.test('Delete says whether a successor comes', async (t) => {
  await drover.api('POST', '/v1/workers/general-4/unprotect');
  await page.goto(at('/workers/general-4'));
  await button(page, 'Delete').click();
  t.strictSame(await listed('Replaced'), ['general-4']);
  await dialog.getByRole('checkbox').check();
  t.strictSame(await listed('Deleted'), ['general-4']);
  await answer(page, 'Delete');
  await shows(page, 'because its deletion was asked for.');
  t.equal((await site.pool()).replicas, 0);
});

await t.test('a retry shows the failure before it, and that console', async (t) => {
  const { joinTimeout } = parse(readFileSync(drover.configFile, 'utf8')).pools.general;
  await reload({ joinTimeout: '8s' });
  await site.scale(1);
  const failed = await site.untilPhase('general-1', 'Failed');
  await reload({ joinTimeout });
  await site.untilWorkers('a retry', ([worker]) => worker?.phase === 'Joining' && worker.id !== failed.id);
  await page.goto(at('/workers/general-1'));
  const before = region(page, 'The worker before this one failed');
  await shows(before, 'its Node did not register within 8s');
  await before.getByText('Its console').click();
  await shows(before.getByRole('log'), 'No bootable device');
  await accessible(t, page, 'a retry');

  const reader = await open(at(`token=${token('api-read.token')}`));
  await reader.getByRole('row').getByRole('link', { name: 'general-1' }).click();
  await region(reader, 'The worker before this one failed').waitFor();
  t.equal(await reader.getByText('Its console').count(), 0, 'which takes the full token');
  await reader.close();
});

await t.test("a pool shows its autoscaling limits, and its schedule in the browser's time", async (t) => {
  const schedule = [
    { cron: '0 3 1 7 *', replicas: 1, timeZone: 'UTC' },
    { cron: '0 3 1 7 *', replicas: 1, timeZone: 'Etc/GMT+1' },
  ];
  await reload({ autoscale: { min: 0, max: 3 }, schedule });
  await page.goto(at('/'));
  await shows(card, 'Autoscales from 0 to 3. Its schedule keeps it at 1 or more for now.');
  await card.getByText(/Next on its schedule: a minimum of 1/).click();
  t.match(await card.getByRole('list', { name: 'Schedule' }).getByRole('listitem').allInnerTexts(), [
    /0 3 1 7 \* in UTC sets 1 \(next: 1 Jul.* 12:00\)/,
    /in Etc\/GMT\+1 sets 1 \(next: 1 Jul.* 13:00\)/,
  ]);
  await enterSize(4);
  await shows(card.getByRole('alert'), 'general autoscales from 0 to 3');
  await accessible(t, page, 'an autoscaled pool');
  t.strictSame(pageErrors, []);
});
