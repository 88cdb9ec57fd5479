// Finding a worker among many, and reading the page on a phone.
import '../../lab/sandbox/enter.ts';
import t from 'tap';
import { until } from '../../lab/run.ts';
import { accessible, button, PHONE, region, shows, startPages } from '../support/lab/browser.ts';
import { serveDashboard } from '../support/lab/browser-api.ts';
import { enlargeText, readable } from '../support/lab/browser-layout.ts';

const LONG = 'machine-learning-batch-workers';
const [api, { open, pageErrors }] = await Promise.all([serveDashboard(t), startPages(t)]);
const { operations } = api;
operations.withControlPlane();
operations.sizes[LONG] = { replicas: 12, generation: 1 };
for (let number = 1; number <= 12; number++) operations.put(`${LONG}-${number}`, { pool: LONG });
for (let number = 1; number <= 20; number++) operations.put(`general-${number}`);
operations.put('general-7', { phase: 'NotReady', message: 'its kubelet has stopped posting its status' });
operations.put(`${LONG}-12`, { phase: 'Provisioning', outOfDate: ['memory'] });
const { id, name, createdAt: since } = operations.worker(`${LONG}-12`);
const problem = { reason: 'InsufficientMemory', message: `run \`drover describe ${name}\`` };
operations.attention = [{ kind: 'worker', id, name, since, state: 'stuck', ...problem }];
operations.emit(name, 'created its disk');

const namesIn = (page) => region(page, 'Workers').getByRole('row').getByRole('link').allTextContents();

await t.test('the search finds a DNS name and a phase', async (t) => {
  const page = await open(api.url());
  const cases = {
    'general-13.k8s.test': ['general-13'],
    'GENERAL-13.k8s.test.': ['general-13'],
    notready: ['general-7'],
    'Not Ready': ['general-7'],
    'ready general-7': [],
    'provis machine': [name],
    '192.0.2.32': ['general-20'],
  };
  for (const [typed, expected] of Object.entries(cases)) {
    await page.getByLabel('Find workers').fill(typed);
    t.strictSame(await namesIn(page), expected, typed);
  }
  await page.close();
});

await t.test('Back, the link to the overview and a reload all return to the same view', async (t) => {
  const page = await open(api.url());
  await page.getByLabel('Find workers').pressSequentially('gen');
  await button(page, /^Ready/).click();
  await button(page, 'Next').click();
  const [names, address] = [await namesIn(page), page.url()];
  t.equal(names.length, 4);
  const link = page.getByRole('link', { name: 'general-19' });
  const returns = {
    Back: () => page.evaluate('history.back()'),
    link: () => page.getByRole('link', { name: 'home' }).click(),
    reload: () => page.goto(address).then(() => page.reload()),
  };
  for (const [way, go] of Object.entries(returns)) {
    await link.click({ trial: true });
    const scrolled = await page.evaluate('scrollY');
    await link.click();
    await region(page, 'Details').waitFor();
    await go();
    await link.waitFor();
    t.strictSame(
      [await namesIn(page), await page.getByLabel('Find workers').inputValue()],
      [names, 'gen'],
      way,
    );
    if (way !== 'Back') continue;
    t.ok(scrolled > 0);
    await until(
      'the same place',
      async () => Math.abs((await page.evaluate('scrollY')) - scrolled) < 2,
      5000,
    );
  }

  await page.goto(api.at('/?page=99&phase=%zz&find='));
  await shows(region(page, 'Workers'), '31–32 of 32');
  await page.goto(api.at('/workers/%zz'));
  await shows(page, 'There is no worker of this name');
  await page.goto(api.at('/constructor'));
  await shows(page, 'no page at this address');
  await page.close();
});

await t.test('the first row of a new page is in view', async (t) => {
  const page = await open(api.url());
  for (const range of ['16–30', '31–32']) {
    // As far down as a thumb would have scrolled.
    await button(page, 'Next').evaluate((next) => next.scrollIntoView({ block: 'center' }));
    await button(page, 'Next').click();
    await shows(page, range);
    const [bar, row] = await Promise.all(
      [page.getByRole('banner'), page.getByRole('row').nth(1)].map((each) => each.boundingBox()),
    );
    t.ok(row.y >= bar.y + bar.height && row.y + row.height <= page.viewportSize().height, range);
  }
  await page.close();
});

for (const large of [false, true]) {
  await t.test(
    `a phone shows long names and whole words, with ${large ? 'large' : 'normal'} text`,
    async (t) => {
      const page = await open(api.at('/'), { viewport: PHONE });
      if (large) await enlargeText(page);
      const check = async (what) => {
        await readable(t, page, what);
        await accessible(t, page, what);
      };
      await page.getByLabel('API token').fill('full-token');
      await check('signing in');
      await page.keyboard.press('Enter');
      await page.getByLabel(`Size of ${LONG}`).fill('10');
      await check('the overview');
      operations.previewAction = () => ({
        removes: [name],
        replaces: [],
        restarts: [],
        stops: [],
        keeps: [],
        warnings: [],
      });
      await button(page, 'Scale to 10').click();
      await button(page, 'Scale down').click({ trial: true });
      await check('a question');
      await page.keyboard.press('Escape');
      await page.getByRole('row').getByRole('link', { name }).click();
      await region(page, 'Boot timeline').waitFor();
      await check("a worker's page");
      await page.close();
    },
  );
}

t.strictSame(pageErrors, []);
