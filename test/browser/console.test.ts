// The console and the charts against the real daemon and libvirt. The guest is a boot sector that echoes.
import '../../lab/sandbox/enter.ts';
import { once } from 'node:events';
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { WebSocket } from 'ws';
import { scratch, virsh } from '../../lab/lab.ts';
import { ECHO_DISK } from '../support/echo-guest.ts';
import { accessible, answer, button, region, shows, startPages, whyNot } from '../support/lab/browser.ts';
import { startSite } from '../support/lab/site.ts';

t.setTimeout(900_000);
const slow = { timeout: 240_000 };
const origin = 'http://127.0.0.1:7480';
const source = join(scratch(), 'echo.raw');
writeFileSync(source, ECHO_DISK);
const config = {
  api: { listen: '127.0.0.1:7480' },
  images: { debian: { source } },
  pools: { general: { replicas: 1, shutdownTimeout: '0s' } },
};
const [site, { open, pageErrors }] = await Promise.all([startSite(t, { config }), startPages(t)]);
const { drover, libvirt } = site;
const token = readFileSync(join(drover.stateDir, 'api.token'), 'utf8').trim();
const [{ id }] = await site.untilReady(1);
const page = await open(`${origin}/#token=${token}`);
const charts = () =>
  Promise.all(['Size over time', 'Time to join'].map((name) => region(page, name).innerText()));
await region(page, 'Time to join').waitFor();
await page.goto(`${origin}/#/workers/general-1`);
const card = region(page, 'Console');
const log = page.getByRole('log');
const ATTACH = '/v1/workers/general-1/console/attach';

/** The guest answers each letter with the next one. */
async function converse(word: string): Promise<void> {
  await shows(card, 'This is the plain console');
  await page.keyboard.type([...word].map((letter) => String.fromCharCode(letter.charCodeAt(0) - 1)).join(''));
  await shows(card.locator('.xterm-rows'), word);
}

await t.test('with Follow off, the text stands still however much is written', slow, async (t) => {
  await shows(log, 'Booting');
  const file = site.paths().find((path) => path.endsWith(`${id}.console.log`));
  const write = (word) =>
    appendFileSync(file, Array.from({ length: 2500 }, (_, at) => `${word} ${at}\r\n`).join(''));
  write('old');
  await shows(log, 'old 2499');
  await card.getByLabel('Follow').uncheck();
  const view = () => log.evaluate((pre) => [pre.scrollTop, pre.textContent]);
  const before = await view();
  write('new');
  await shows(card, 'More has been written');
  t.strictSame(await view(), before);
  await card.getByLabel('Follow').check();
  await shows(log, 'new 2499');
});

await t.test('the terminal talks to the guest, and the token is in no URL', slow, async (t) => {
  await button(card, 'Open terminal').press('Enter');
  await converse('HELLO');
  await accessible(t, page, 'a terminal');
  // The event quotes the whole URL.
  const [{ message }] = (await site.events()).filter(({ message }) => message.includes(ATTACH));
  t.match(message, /attach\?term=xterm-256color&rows=\d+&columns=\d+&force=false&explain, by the full token/);
});

await t.test('a console that somebody else has is taken only after a question', slow, async (t) => {
  const other = new WebSocket(`ws+unix:${drover.socket}:${ATTACH}?force`);
  const closed = once(other, 'close');
  await shows(card, 'somebody else has attached');
  await button(card, 'Connect again').click();
  await shows(card, 'Not connected: somebody else is attached');
  await accessible(t, page, 'a busy console');
  await button(card, 'Take over').click();
  t.equal(other.readyState, WebSocket.OPEN);
  await answer(page, 'Take over');
  await closed;
  await converse('MINE');
});

await t.test('a reason is given neither to another site nor to the read token', slow, async (t) => {
  const read = readFileSync(join(drover.stateDir, 'api-read.token'), 'utf8').trim();
  for (const [secret, from] of [
    [token, 'https://example.test'],
    [read, origin],
  ]) {
    const protocols = ['drover.console.v1', `drover.token.${Buffer.from(secret).toString('base64url')}`];
    const [error] = await once(
      new WebSocket(`${origin}${ATTACH}?explain`, protocols, { origin: from }),
      'error',
    );
    t.match(error.message, '403');
  }
});

await t.test(
  'a lost connection is said, in the terminal and in the log, and can be made again',
  slow,
  async (t) => {
    await drover.stop('SIGKILL');
    await shows(card, 'Not connected: the connection to drover was lost');
    await button(card, 'Close terminal').click();
    await shows(card, 'The log cannot be read: the connection to drover is lost');
    t.equal(await log.textContent(), '');
    await drover.start();
    await shows(log, 'MINE');
    t.equal(await card.getByRole('alert').count(), 0);
    await button(card, 'Open terminal').click();
    await converse('AGAIN');
  },
);

await t.test('a VM that is off has no terminal', slow, async (t) => {
  await drover.cli('pause', 'general');
  await virsh('destroy', id);
  await shows(card, 'general-1 has stopped');
  t.match(await whyNot(card, 'Connect again'), 'general-1 is not running');
  await button(card, 'Close terminal').click();
  t.match(await whyNot(card, 'Open terminal'), 'general-1 is not running');
  await drover.cli('resume', 'general');
});

await t.test('while libvirt is down the log says so, and keeps its text', slow, async (t) => {
  await shows(log, 'AGAIN');
  await libvirt.stop();
  const cause = 'The log cannot be read: the console is on local, which cannot be reached';
  await shows(card, cause);
  t.match(await log.textContent(), 'AGAIN');
  await page.reload();
  await shows(card, cause);
  t.equal(await log.textContent(), '');
  t.match(await whyNot(card, 'Open terminal'), 'cannot be reached');
  await accessible(t, page, 'a console that cannot be read');
  await libvirt.start();
  await shows(log, 'AGAIN');
});

await t.test(
  'the charts outlast the worker and the daemon, and a settled daemon writes nothing',
  slow,
  async (t) => {
    await site.scale(0);
    await site.stopKubelets();
    await site.untilGone();
    await drover.stop();
    await drover.start();
    await page.goto(`${origin}/#/`);
    await shows(region(page, 'Size over time'), /Size 0 to 1\..*Not known for/);
    t.match((await charts())[1], /general-1.*Ready after \d.*Preparing \d.*Booting \d/s);
    const [{ sizes, joins }] = await site.get('/v1/history');
    t.equal(sizes.filter(({ counts }) => !counts).length, 2, 'the crash and the stop');
    t.equal(
      Object.values<number>(joins[0].stages).reduce((sum, took) => sum + took),
      joins[0].total,
    );
    await accessible(t, page, 'the charts');

    await sleep(3000);
    const written = () => readFileSync(join(drover.stateDir, 'drover.db-wal')).length;
    const before = written();
    await page.reload();
    await sleep(6000);
    t.equal(written(), before);
    t.strictSame(pageErrors, []);
  },
);
