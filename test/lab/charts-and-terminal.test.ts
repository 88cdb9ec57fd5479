// The charts and the terminal over the API in memory. test/browser/console.test.ts has them against the real daemon.
import '../../lab/sandbox/enter.ts';
import t from 'tap';
import { until } from '../../lab/lab.ts';
import { DAY, HOUR } from '../../src/common/units.ts';
import { accessible, button, focused, region, shows, startPages } from '../support/lab/browser.ts';
import { serveDashboard } from '../support/lab/browser-api.ts';

const [served, { open, pageErrors }] = await Promise.all([serveDashboard(t), startPages(t)]);
const { operations } = served;
const ago = (ms) => new Date(Date.now() - ms).toISOString();
const size = (age, replicas?, ready = replicas, unknown = 0) => ({
  time: ago(age),
  counts: replicas === undefined ? null : { replicas, ready, unknown },
});
const join = (worker, age, total, [waiting, preparing, booting, starting], more = {}) => ({
  ...{ id: worker, worker, start: 'cold', startedAt: ago(age), outcome: 'ready', total, ...more },
  stages: { waiting, preparing, booting, starting },
});
const history = [
  {
    pool: 'general',
    sizes: [size(9 * DAY, 8), size(3 * DAY, 2), size(18 * HOUR), size(12 * HOUR, 4, 2), size(6 * HOUR, 4)],
    joins: [
      join('general-3', 3 * HOUR, 50_000, [5000, 5000, 30_000, 10_000]),
      join('general-4', 2 * HOUR, 25_000, [1000, 4000, null, null]),
      join('general-5', HOUR, 40_000, [0, 2000, 38_000, 0], { outcome: 'failed' }),
    ],
  },
  { pool: 'batch', sizes: [size(12 * HOUR, 2), size(6 * HOUR, 2, 1, 1)], joins: [] },
];
operations.poolHistory = () => history;
operations.put('general-1', { phase: 'Ready' });
const page = await open(served.url());
const requested: string[] = [];
page.on('request', (request) => requested.push(request.url()));

await t.test(
  'a chart draws what is known, leaves the rest hatched, and says the same in words',
  async (t) => {
    const sizes = region(page, 'Size over time');
    await shows(sizes, 'Size 2 to 4. Short of Ready workers for 6h. Not known for 6h.');
    /** What is painted in a pool's chart, at these shares of its width and of its height from the top. */
    const painted = (index, points) =>
      sizes
        .locator('svg')
        .nth(index)
        .evaluate((svg, points) => {
          svg.scrollIntoView({ block: 'center' });
          const { left, top, width, height } = svg.getBoundingClientRect();
          return points.map(([x, y]) =>
            svg.ownerDocument
              .elementFromPoint(left + x * width, top + y * height)
              .getAttribute('class')
              .slice(6),
          );
        }, points);
    const across = (y) => [0.12, 0.37, 0.62, 0.87].map((x) => [x, y]);
    t.strictSame(await painted(0, across(0.25)), ['none', 'unknown', 'none', 'ready']);
    t.strictSame(await painted(0, across(0.75)), ['ready', 'unknown', 'ready', 'ready']);
    t.strictSame(await painted(1, across(0.25)), ['unknown', 'unknown', 'ready', 'unknown']);

    await button(sizes, 'Week').click();
    await page.reload();
    await shows(sizes, 'Size 2 to 8.');
    await sizes.getByText('Each change').first().press('Enter');
    await shows(sizes, 'size 4, 2 Ready');
    t.match(await sizes.getByRole('listitem').allInnerTexts(), [
      /size 4, 4 Ready$/,
      /size 4, 2 Ready$/,
      /not known$/,
      /size 2, 2 Ready$/,
      /size 8, 8 Ready$/,
    ]);
  },
);

await t.test('joins are drawn to one scale, newest first', async (t) => {
  const joins = region(page, 'Time to join');
  t.match(await joins.getByRole('listitem').allInnerTexts(), [
    /general-5.*Failed after 40.0s\s+Preparing 2.0s · Booting 38.0s$/s,
    /general-4.*Ready after 25.0s.*Booting not known · Becoming Ready not known/s,
    /general-3.*began 3h.*Ready after 50.0s\s+Waiting 5.0s · Preparing 5.0s · Booting 30.0s · Becoming Ready 10.0s/s,
  ]);
  const widths = await joins.locator('rect').evaluateAll((all) => all.map((each) => each.getBBox().width));
  const seconds = widths.map((width) => Math.round((10 * width) / widths.at(-1)));
  t.strictSame(seconds, [2, 38, 1, 4, 5, 5, 30, 10]);
  await accessible(t, page, 'the charts');
});

await t.test("the terminal's code is fetched only when it is opened, and again if that fails", async (t) => {
  await page.goto(served.at('/workers/general-1'));
  await shows(page.getByRole('log'), 'Nothing has been written');
  const fetched = () => requested.filter((url) => url.includes('terminal'));
  t.ok(requested.some((url) => url.endsWith('/app.js')));
  t.strictSame(fetched(), []);
  t.notMatch(await (await fetch(new URL('app.js', page.url()))).text(), 'xterm-rows');

  served.intercept = async ({ url }, reply) => url.includes('terminal') && reply.code(503).send();
  await button(page, 'Open terminal').click();
  await shows(page, "the terminal's code could not be fetched");
  served.intercept = async () => {};
  await button(page, 'Connect again').click();
  await shows(page, 'You have a root shell.');
  t.equal(fetched().length, 2);
  // Firefox reports the load that was made to fail.
  if (pageErrors[0]?.includes('terminal.js')) pageErrors.shift();
});

await t.test(
  'it has colours under the strict policy, takes a long paste, and lets the keyboard go',
  async (t) => {
    const [guest] = operations.guests.attachments;
    guest.output(Buffer.from('\x1b[38;2;250;200;10mgold\x1b[0m <b>plain</b>'));
    const styleOf = (text) =>
      page
        .locator('.xterm-rows')
        .getByText(text)
        .evaluate((span) => {
          const { color, whiteSpace } = span.ownerDocument.defaultView.getComputedStyle(span);
          return [color, whiteSpace];
        });
    t.strictSame(await styleOf('gold'), ['rgb(250, 200, 10)', 'pre']);
    t.strictSame(await styleOf('<b>plain</b>'), ['rgb(207, 218, 228)', 'pre']);
    const fits = await page.locator('.screen').evaluate((screen) => screen.scrollWidth <= screen.clientWidth);
    t.match({ fits, ...guest.terminal }, { fits: true, term: 'xterm-256color' });

    for (const key of ['l', 'Tab', 'Escape', 'Control+c', 'Control+]']) await page.keyboard.press(key);
    t.equal(await focused(page), 'Close terminal');
    await page.keyboard.press('Shift+Tab');
    t.equal(await focused(page), 'Terminal input');
    await page.evaluate(`{
    const event = new Event('paste');
    event.clipboardData = { getData: () => 'é'.repeat(100000) };
    document.activeElement.dispatchEvent(event);
  }`);
    await page.keyboard.press('Shift+Tab');
    t.not(await focused(page), 'Terminal input');
    await until('the paste', () => guest.typed.length > 100_000);
    t.ok(guest.typed === `l\t\x1b\x03${'é'.repeat(100_000)}`);

    await page.getByLabel('Screen reader').check();
    await region(page, 'Console').getByRole('listitem').filter({ hasText: 'gold' }).waitFor();
    await accessible(t, page, 'a terminal');
    await button(page, 'Close terminal').press('Enter');
    await until('the console to be let go', () => guest.closed);
    t.equal(await focused(page), 'Open terminal');
    await until('its styles to go', () => page.evaluate('document.adoptedStyleSheets.length === 0'));
    t.strictSame(pageErrors, []);
  },
);
