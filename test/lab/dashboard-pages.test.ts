// The pages of events and of the control plane, with the real API over operations in memory.
import '../../lab/sandbox/enter.ts';
import t from 'tap';
import { DAY } from '../../src/common/units.ts';
import { Refusal } from '../../src/model/ports/operations.ts';
import { accessible, button, region, shows, startPages, view, whyNot } from '../support/lab/browser.ts';
import { serveDashboard } from '../support/lab/browser-api.ts';

const HTML = '<img id=injected src=x>';
const served = await serveDashboard(t);
const { operations } = served;
const plane = operations.withControlPlane();
operations.sizes.general.replicas = 2;
for (const name of ['general-1', 'general-2']) operations.put(name);
for (let number = 1; number <= 60; number++) operations.emit(`general-${(number % 2) + 1}`, `step ${number}`);

// Firefox cannot be given another zone than the machine's.
const zone = view.browser === 'chromium' ? { timezoneId: 'Asia/Tokyo', locale: 'en-GB' } : {};
const { open, pageErrors } = await startPages(t);
const page = await open(served.url(), zone);

await t.test('events page in both directions, and a page stands still', async (t) => {
  const events = region(page, 'Events').getByRole('listitem');
  async function holds(first: number, count: number) {
    await events.first().getByText(`Step ${first}.`).waitFor();
    t.equal(await events.count(), count, `from ${first}`);
  }
  await page.getByRole('link', { name: 'All events' }).click();
  await button(page, 'Older').waitFor();
  await holds(60, 25);
  t.equal(await button(page, 'Newer').getAttribute('aria-disabled'), 'true');
  await button(page, 'Older').click();
  await holds(35, 25);
  operations.emit('general-1', 'step 61');
  await page.waitForResponse('**/v1/events?limit=25*');
  await holds(35, 25);
  await button(page, 'Older').click();
  await holds(10, 10);
  t.equal(await button(page, 'Older').getAttribute('aria-disabled'), 'true');
  await button(page, 'Newer').click();
  await holds(35, 25);
  await button(page, 'Newest').click();
  await holds(61, 25);
});

await t.test('events are filtered, as sentences in local time, and Back keeps the filter', async (t) => {
  const events = region(page, 'Events').getByRole('listitem');
  operations.emit(
    'general',
    'PUT /v1/pools/general/scale {"replicas":2}, by the token night from ::1',
    'pool',
  );
  operations.emit('general-2', `it is tried again at 2024-01-01T20:00:00Z ${HTML}`);
  Object.assign(operations.history.at(-1), { type: 'Warning', time: new Date().toISOString() });
  await page.getByLabel('About').selectOption('Pools');
  await events.nth(1).waitFor({ state: 'detached' });
  await shows(events, 'The token night from ::1 asked to scale general to 2.');
  if (zone.locale) t.equal(await events.locator('time').innerText(), '1 Jan 2024, 9:00');
  await events.getByRole('link').click();
  await region(page, 'Actions').waitFor();
  await page.goBack();
  t.equal(await page.getByLabel('About').inputValue(), 'pool');

  await page.getByLabel('About').selectOption('Anything');
  for (const [label, choice, any] of [
    ['Type', 'Warnings', 'Any type'],
    ['Time', 'Last hour', 'Any time'],
  ]) {
    await events.nth(24).waitFor();
    await page.getByLabel(label).selectOption(choice);
    await events.nth(1).waitFor({ state: 'detached' });
    t.match(await events.innerText(), HTML, choice);
    t.match(await events.innerText(), zone.locale ? 'again at 2 Jan 2024, 5:00' : /again at [^Z]*2024[^Z]*$/);
    await page.getByLabel(label).selectOption(any);
  }
  await page.getByLabel('Name').fill('general-');
  await shows(page, 'A name has to be given in full');
  await page.getByLabel('Name').fill('general-2');
  await events.nth(24).waitFor();
  t.notMatch(await region(page, 'Events').getByRole('list').innerText(), 'general-1');
  await accessible(t, page, 'events');
});

await t.test("the control plane's page shows members, an upgrade and certificates", async (t) => {
  plane.fields = { ...plane.fields, phase: 'Upgrading', targetVersion: 'v1.35.0' };
  const certificateExpiry = new Date(Date.now() + 200.5 * DAY).toISOString();
  plane.put('control-plane-2', { version: 'v1.35.0', certificateExpiry });
  plane.put('control-plane-3', {
    version: 'v1.35.0',
    phase: 'Joining',
    message: 'waiting for its API server',
  });
  operations.emit('control-plane-3', 'gave it a new VM', 'member');
  await page.getByRole('link', { name: 'home', exact: true }).click();
  await page.getByRole('link', { name: 'Details of the control plane' }).click();
  const upgrade = region(page, 'Upgrade to v1.35.0');
  t.match(await upgrade.innerText(), /Members\s+1 of 3 upgraded\s+general\s+0 of 2 upgraded$/);
  t.match(
    await region(page, 'Summary').innerText(),
    /2 of 3 Ready\s+Quorum\s+Yes\s+Leader\s+control-plane-1/,
  );
  t.match(
    await region(page, 'Members').innerText(),
    /plane-1.*etcd leader.*holds the endpoint.*plane-2.*etcd voter/s,
  );
  t.match(await region(page, 'Certificates').innerText(), /plane-1.*Expired.*plane-2.*200 days left.*nas/s);
  await shows(region(page, 'Snapshots'), 'on schedule · v1.34.3 · 5MiB · on the host and in S3');
  await accessible(t, page, 'an upgrade');

  plane.fields = { ...plane.fields, phase: 'Ready', version: 'v1.35.0' };
  for (const { name } of plane.members) plane.put(name, { version: 'v1.35.0', phase: 'Ready', message: '' });
  operations.put('general-1', { version: 'v1.35.0' });
  operations.put('general-2', { outOfDate: ['version'] });
  operations.emit('general-1');
  await shows(upgrade, '1 of 2 upgraded');
  operations.put('general-2', { version: 'v1.35.0', outOfDate: [] });
  operations.emit('general-2');
  await upgrade.waitFor({ state: 'detached' });
});

await t.test('a snapshot is taken once however often it is asked for, and a failure is shown', async (t) => {
  const snapshots = region(page, 'Snapshots');
  let release;
  const held = new Promise((resolve) => {
    release = resolve;
  });
  served.intercept = async ({ method }) => method === 'POST' && held;
  plane.warnings = ['it is not in S3 yet'];
  await button(page, 'Take a snapshot').click();
  await shows(snapshots, 'Taking a snapshot');
  await button(page, 'Take a snapshot').press('Enter');
  release();
  await shows(snapshots, 'The new snapshot is verified, and is stored on the host.');
  await shows(snapshots, 'it is not in S3 yet');
  await shows(snapshots.getByRole('listitem').first(), 'on request');
  t.strictSame(served.changes, ['POST /v1/snapshots']);

  plane.snapshot = () => Promise.reject(new Refusal('unavailable', 'DiskFull', 'the disk is full'));
  await button(page, 'Take a snapshot').click();
  await shows(snapshots.getByRole('alert'), 'the disk is full');
  t.notMatch(await snapshots.innerText(), 'is verified');
  for (const { etcd } of plane.members) etcd.healthy = false;
  operations.emit('control-plane-1', 'etcd is down', 'member');
  t.match(await whyNot(page, 'Take a snapshot'), 'No member is healthy');
});

await t.test('the read-only token lists snapshots, and is told why it cannot take one', async (t) => {
  const reader = await open(served.url('read'));
  await reader.getByRole('link', { name: 'Details of the control plane' }).click();
  await shows(region(reader, 'Snapshots'), 'on request');
  await shows(region(reader, 'Snapshots'), 'It takes the full token to take a snapshot');
  t.equal(await button(reader, 'Take a snapshot').count(), 0);
  t.strictSame(pageErrors, []);
});
