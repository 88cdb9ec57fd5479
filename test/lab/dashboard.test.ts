import '../../lab/sandbox/enter.ts';
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { kubectl, kubeGet, run, until } from '../../lab/lab.ts';
import { MemoryControlPlane } from '../support/fakes/memory-control-plane.ts';
import { accessible, answer, shows, startPages, whyNot } from '../support/lab/browser.ts';
import { startSite } from '../support/lab/site.ts';

const origin = 'http://127.0.0.1:7480';
const config = { api: { listen: '127.0.0.1:7480' }, pools: { general: { shutdownTimeout: '0s' } } };
const [site, pages] = await Promise.all([startSite(t, { config }), startPages(t)]);
const { drover } = site;
const [full, read] = ['api.token', 'api-read.token'].map((name) =>
  readFileSync(join(drover.stateDir, name), 'utf8').trim(),
);
const HTML = '<img id=injected src=x onerror=alert(1)><b>bold</b>';

const open = (address, options?) => pages.open(origin + address, options);
let loads = 0;

const page = await open('/');
page.on('load', () => loads++);
const region = (name, on = page) => on.getByRole('region', { name });
const button = (name, within = page) => within.getByRole('button', { name, exact: true });
const focused = () => page.evaluate('document.activeElement.ariaLabel ?? document.activeElement.textContent');
const size = page.getByLabel('Size of general');
const dialog = page.getByRole('dialog');
const steps = () => region('Boot timeline').getByRole('listitem').allTextContents();

await t.test('the page needs no token, is small, and has a strict policy', async (t) => {
  const html = await (await fetch(origin)).text();
  const files = ['', ...[...html.matchAll(/(?:href|src)="(.+?)"/g)].map(([, name]) => name)];
  let bytes = 0;
  for (const file of files) {
    const { status, headers } = await fetch(`${origin}/${file}`);
    t.match(
      { status, ...Object.fromEntries(headers) },
      {
        status: 200,
        'content-encoding': 'gzip',
        'x-content-type-options': 'nosniff',
        'content-security-policy':
          /^default-src 'none'; script-src 'self'; style-src 'self';.*frame-ancestors 'none'/,
      },
      `/${file}`,
    );
    bytes += Number(headers.get('content-length'));
  }
  t.ok(bytes > 10_000 && bytes < 100_000, `${bytes} bytes`);
  t.equal(await run('curl', ['-s', origin]), html.trimEnd(), 'plain, for a client without gzip');
  const etag = (await fetch(origin)).headers.get('etag');
  t.equal((await fetch(origin, { headers: { 'if-none-match': etag } })).status, 304);
  const described = await fetch(`${origin}/openapi.json`, { headers: { authorization: `Bearer ${read}` } });
  const { paths } = await described.json();
  t.notOk(files.some((file) => `/${file}` in paths));
});

await t.test('signing in takes the right token', async (t) => {
  await page.getByLabel('API token').fill('wrong');
  await page.keyboard.press('Enter');
  await shows(page.getByRole('alert'), 'that token is wrong');
  await accessible(t, page, 'sign-in');
  await page.keyboard.insertText(` ${full} `);
  await page.keyboard.press('Enter');
  await shows(region('Workers'), 'No workers yet');
  // The API answers before libvirt has been reached.
  await shows(region('Hosts'), 'Foreign VMs');
  await until('every dependency', async () => !(await region('Health').innerText()).includes('Connecting'));
  t.match(await region('Hosts').innerText(), /local.*Workers\s+0B\s+Foreign VMs\s+0B\s+Reserved.*Free\s+\d/s);
  t.match(await region('Health').innerText(), /libvirt.*OK.*Cluster.*OK.*DNS.*OK/s);
  t.strictSame([await page.context().cookies(), await page.evaluate('localStorage.length')], [[], 0]);
  await accessible(t, page, 'an empty overview');
});

await t.test('a refused size is explained, and one set meanwhile is pointed out', async (t) => {
  await size.fill('101');
  await size.press('Enter');
  await shows(page.getByRole('alert'), 'network lan has addresses for 100');
  await size.fill('3');
  await site.scale(1);
  await site.untilPhase('general-1', 'Joining');
  await site.scale(0);
  await site.untilGone();
  await shows(page.getByRole('alert'), 'The size was changed to 0 while you were editing it');
  t.equal(await size.inputValue(), '3');
  await size.fill('0');
});

await t.test('by keyboard alone: scale a pool, and watch the worker boot', async (t) => {
  await shows(region('Workers'), 'No workers yet');
  await page.getByRole('link', { name: 'drover', exact: true }).press('Shift+Tab');
  t.equal(await focused(), 'Skip to content');
  for (const key of ['Enter', 'Tab']) await page.keyboard.press(key);
  for (let stops = 0; stops < 5 && (await focused()) !== 'One fewer in general'; stops++)
    await page.keyboard.press('Tab');
  t.equal(await focused(), 'One fewer in general');
  t.equal(await page.evaluate('getComputedStyle(document.activeElement).outlineStyle'), 'solid');
  for (const key of ['Tab', 'Tab', 'Enter', 'Tab', 'Enter']) await page.keyboard.press(key);
  const row = page.getByRole('row', { name: /general-1.*Joining/ });
  await row.getByRole('link').press('Enter');
  await shows(region('Boot timeline'), /waiting \d/);
  t.equal(await focused(), 'general-1', 'the heading takes the focus');
  t.match(await steps(), [
    /^Admitted \d/,
    /^Disk \d/,
    /^DNS \d/,
    /^Power-on \d/,
    /^CSR waiting/,
    'Node not yet',
    'Ready not yet',
  ]);

  await site.untilReady(1);
  await shows(region('Boot timeline'), 'Ready in');
  t.match(
    await steps(),
    ['Admitted', 'Disk', 'DNS', 'Power-on', 'CSR', 'Node', 'Ready'].map((step) => RegExp(`^${step} \\d`)),
  );
  await button(/^Show \d+ more/).click();
  const events = await region('Recent events').innerText();
  t.equal(events.match(/created its disk/gi).length, 1, "nothing of its predecessor's");
  t.equal(loads, 0, 'with no reload');
});

await t.test('the console is live, bounded and plain, and HTML stays text', async (t) => {
  const { id } = await site.worker('general-1');
  const file = site.paths().find((path) => path.endsWith(`${id}.console.log`));
  const log = page.getByRole('log');
  await shows(log, 'No bootable device');
  const lines = Array.from({ length: 3000 }, (_, index) => `line ${index}\r\n`).join('');
  appendFileSync(file, `${lines}\x1b[1;32m${HTML}\x1b[0m\r\n`);
  await shows(log, HTML);
  const text = await log.textContent();
  t.ok(text.endsWith(`line 2999\n${HTML}\n`));
  t.equal(text.split('\n').length, 2000);
  const below = () => log.evaluate((pre) => pre.scrollHeight - pre.scrollTop - pre.clientHeight);
  t.ok((await below()) < 2, 'it follows the tail');
  await log.press('Home');
  await page.getByRole('checkbox', { name: 'Follow', checked: false }).waitFor();
  appendFileSync(file, 'one more\r\n');
  await shows(page, 'More has been written');
  t.ok((await below()) > 8, 'but not once it has been scrolled');

  // A denial quotes the name that was asked for.
  const kubelet = site.kubelets.get(id);
  await kubelet.requestServing({ sans: [HTML] });
  await shows(region('Recent events'), HTML);
  await kubelet.setReady(false, HTML);
  await shows(region('Why it is not Ready'), 'Node not ready');
  await accessible(t, page, 'a worker');
  t.equal(await page.locator('#injected').count(), 0);
  await kubelet.setReady(true);
});

await t.test("a worker's actions ask first, or say why they cannot be used", async (t) => {
  await button('Delete').press('Enter');
  t.equal(await focused(), 'Cancel');
  await accessible(t, page, 'a dialog');
  await page.keyboard.press('Escape');
  await dialog.waitFor({ state: 'detached' });
  t.equal(await focused(), 'Delete', 'the focus comes back');

  await button('Protect').click();
  await button('Unprotect').waitFor();
  for (const verb of ['Replace', 'Delete']) t.match(await whyNot(page, verb), 'general-1 is protected', verb);
  await button('Unprotect').click();
  await button('Unprotect', dialog).click();
  await button('Protect').waitFor();
  t.match(await site.untilReady(1), [{ protected: false }]);
});

await t.test('scaling down asks, and a blocked drain comes first with its reason', async (t) => {
  await kubectl('create', 'deployment', 'db', '--image=localhost/none');
  await kubectl('create', 'pdb', 'db', '--selector=app=db', '--min-available=1');
  await until('a healthy pod', async () => (await kubeGet('pdb', 'db')).status.currentHealthy === 1, 60_000);
  await page.getByRole('link', { name: 'lab', exact: true }).click();
  for (const verb of ['Cancel', 'Scale down']) {
    await button('One fewer in general').click();
    await button('Scale to 0').click();
    t.equal((await site.pool()).replicas, 1, `not before "${verb}"`);
    await answer(page, verb);
  }
  const first = page.getByRole('region').first();
  await shows(first, 'general-1 is stuck');
  await shows(first, 'budget default/db allows no eviction');
  await accessible(t, page, 'a unhealthy overview');
  await first.getByRole('link', { name: 'general-1' }).click();
  await shows(region('Why it is stuck'), 'budget default/db allows no eviction');
  await shows(region('Recent events'), 'removing it');
});

await t.test('the read-only token, from the address, on a phone: no controls and no console', async (t) => {
  const phone = await open(`/#token=${read}`, { viewport: { width: 360, height: 740 } });
  await shows(phone.getByRole('banner'), 'Read-only');
  t.equal(phone.url(), `${origin}/`);
  await phone.reload();
  await phone.getByRole('row', { name: /general-1/ }).waitFor();
  t.equal(await phone.getByRole('article', { name: 'Pool general' }).locator('button, input').count(), 0);
  await accessible(t, phone, 'a read-only overview');

  await phone.getByRole('row').getByRole('link').click();
  await region('Boot timeline', phone).waitFor();
  t.equal(await button(/Delete|Replace|Protect/, phone).count(), 0);
  t.equal(await region('Console', phone).count(), 0);
  await accessible(t, phone, 'a read-only worker');

  await button('Sign out', phone).click();
  await phone.getByLabel('API token').waitFor();
  t.equal(await phone.evaluate('sessionStorage.length'), 0);
  await phone.close();
});

await t.test('a named token gets the size control of its own pools, and no other control', async (t) => {
  const { pools } = parse(readFileSync(drover.configFile, 'utf8'));
  const reload = async (changes) => {
    drover.configure(changes);
    t.equal((await drover.cli('reload', '--yes')).code, 0);
  };
  const batch = { ...pools.general, replicas: 0 };
  await reload({ api: { tokens: { night: { scale: ['batch'] } } }, pools: { batch } });
  await drover.cli('pause', 'batch');
  const tab = await open(
    `/#token=${readFileSync(join(drover.stateDir, 'api-tokens/night.token'), 'utf8').trim()}`,
  );
  await shows(tab.getByRole('banner'), 'Scale only');
  t.equal(await tab.getByRole('article', { name: 'Pool general' }).locator('button, input').count(), 0);
  await button('One more in batch', tab).click();
  await button('Scale to 1', tab).click();
  await shows(region('Recent events', tab), 'The token night from 127.0.0.1 asked to scale batch to 1');
  await tab.getByRole('row').getByRole('link').click();
  await region('Boot timeline', tab).waitFor();
  t.equal(await button(/Delete|Replace|Protect/, tab).count(), 0);

  await site.scale(0, 'batch');
  await reload({ api: { tokens: undefined }, pools: { batch: undefined } });
  await shows(tab, 'drover does not accept that token now');
  await tab.close();
});

await t.test("a control plane's card, problems and events are shown, and only with one", async (t) => {
  t.equal(await region('Control plane').count(), 0);
  const plane = new MemoryControlPlane();
  const { id, name, createdAt: since } = plane.put('control-plane-2', { phase: 'Failed', message: HTML });
  plane.fields = { phase: 'Degraded', targetVersion: 'v1.35.0' };
  const about = { kind: 'member', name, reason: 'JoinTimeout', message: 'it did not serve' };
  const phone = await open('/', { viewport: { width: 360, height: 740 } });
  const amend = (path, more) =>
    phone.route(path, async (route) => {
      const real = (await drover.api('GET', new URL(route.request().url()).pathname)).body;
      await route.fulfill({ json: { ...real, ...more } });
    });
  const attention = [{ ...about, id, state: 'failed', since }];
  await amend('**/v1/status', { controlPlane: plane.status(), attention, healthy: false });
  await amend('**/v1/events?limit=*', { items: [{ ...about, id: 1, time: since, type: 'Warning' }] });
  await phone.getByLabel('API token').fill(read);
  await phone.keyboard.press('Enter');

  const card = region('Control plane', phone);
  t.match(
    await card.textContent(),
    /Degraded.*2 of 3 Ready.*Yes.*control-plane-1.*v1.34.3, to be v1.35.0.* ago.*control-plane-2 on hyper<img.*Failed/,
  );
  await shows(region('Needs attention', phone), 'control-plane-2 has failed');
  await shows(region('Recent events', phone), 'it did not serve');
  t.equal(await phone.getByRole('link', { name }).count(), 0, 'a member has no page to link to');
  t.equal(await card.locator('button, input, #injected').count(), 0);
  await accessible(t, phone, 'an overview with a control plane');
  await phone.close();
});

await t.test('a flood of events makes few requests', async (t) => {
  let snapshots = 0;
  page.on('request', (request) => request.url().endsWith('/v1/status') && snapshots++);
  const start = performance.now();
  for (let count = 0; count < 200; count++) await drover.api('POST', '/v1/pools/general/resume');
  await page.waitForRequest('**/v1/status');
  t.ok(snapshots <= 2 + (performance.now() - start) / 500, `${snapshots} snapshots`);
});

await t.test('a silent or lost connection is shown, and mends itself', async (t) => {
  for (const [lose, mend] of [
    ['freeze', 'thaw'],
    ['stop', 'start'],
  ]) {
    await drover[lose]();
    await shows(page.getByRole('alert'), /What you see is stale/);
    t.ok(await button('Delete').isDisabled(), lose);
    if (lose === 'stop') await accessible(t, page, 'a stale page');
    await drover[mend]();
    await shows(page.getByRole('banner'), 'Live');
  }
  await button('Delete').click();
  await dialog.getByRole('checkbox').check();
  await button('Delete', dialog).click();
  await shows(region('Recent events'), 'asked to delete general-1 and shrink its pool');
  await kubectl('delete', 'pdb', 'db');
  await shows(page, 'This worker is gone');
  t.equal(loads, 0, 'with no reload');
});

await t.test('a revoked token leads back to signing in', async (t) => {
  writeFileSync(join(drover.stateDir, 'api.token'), `${'x'.repeat(32)}\n`);
  await drover.api('POST', '/v1/reload');
  await shows(page.getByRole('alert'), 'does not accept that token');
  t.equal(await page.evaluate('sessionStorage.length'), 0);
  t.strictSame(pages.pageErrors, [], 'and all along, nothing broke the policy');
});
