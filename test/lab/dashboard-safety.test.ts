// Slips of the hand, slow answers and lost connections must change nothing that the user did not ask for.
import '../../lab/sandbox/enter.ts';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { until } from '../support/api.ts';
import { accessible, answer, button, focused, shows, startPages, whyNot } from '../support/lab/browser.ts';
import { serveDashboard } from '../support/lab/browser-api.ts';

const [api, { open, pageErrors }] = await Promise.all([serveDashboard(t), startPages(t)]);
const { operations, changes } = api;
for (const number of [1, 2, 3]) operations.put(`general-${number}`);
const page = await open(api.url());
const card = page.getByRole('article', { name: 'Pool general' });
const size = page.getByLabel('Size of general');
const dialog = page.getByRole('dialog');
const alerts = page.getByRole('main').getByRole('alert');
const replicas = () => operations.pool('general').replicas;

/** As somebody else would. */
async function resize(to) {
  operations.scale('general', to);
  operations.emit('general', 'its size has changed', 'pool');
  await shows(card, `of ${to} Ready`);
}

async function change(name, fields) {
  operations.put(name, fields);
  operations.emit(name);
}

async function enter(text) {
  await size.fill(text);
  await size.press('Enter');
}

/** Holds up each request of this method, until the function that it returns is called. */
function hold(method) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  api.intercept = async (request) => request.method === method && released;
  return release;
}

t.beforeEach(() => {
  changes.length = 0;
});

await t.test('neither a double click nor a held Enter answers a question', async (t) => {
  await resize(3);
  await size.fill('1');
  // A double tap counts no clicks, so only its speed gives it away. It is made inside the page, to be that quick.
  await page.evaluate(`new MutationObserver((_, observer) => {
    if (!document.querySelector('dialog .fates')) return;
    observer.disconnect();
    document.querySelector('dialog .danger').click();
  }).observe(document.body, { childList: true, subtree: true })`);
  await button(card, 'Scale to 1').click();
  const verb = button(dialog, 'Scale down');
  await verb.click({ trial: true });
  t.strictSame(changes, [], 'a click that comes as the question appears');
  await verb.dispatchEvent('click', { detail: 2 });
  t.ok(await dialog.isVisible(), 'a second click, however late');
  await accessible(t, page, 'the question');
  await answer(page, 'Cancel');
  t.equal(await size.inputValue(), '3');

  await size.fill('1');
  await button(card, 'Scale to 1').dblclick({ delay: 40 });
  await verb.click({ trial: true });
  t.equal(await focused(page), 'Cancel', 'a real double click leaves it waiting');
  await page.keyboard.press('Escape');
  await dialog.waitFor({ state: 'detached' });

  await size.fill('1');
  for (let count = 0; count < 25; count++) {
    await page.keyboard.down('Enter');
    if (count === 20) await verb.focus();
    await sleep(40);
  }
  await page.keyboard.up('Enter');
  t.ok(await dialog.isVisible(), 'and so does a held Enter');
  t.strictSame(changes, []);
  await answer(page, 'Scale down');
  await shows(card, 'of 1 Ready');
});

await t.test('a size that is no whole number, or too large, gets a message and is not sent', async (t) => {
  const whole = 'A size is a whole number';
  const cases = {
    '2,5': whole,
    2.5: whole,
    '1e1': whole,
    '-1': whole,
    '2 5': whole,
    ['9'.repeat(23)]: 'too large',
  };
  for (const [typed, message] of Object.entries(cases)) {
    await size.clear();
    await size.pressSequentially(typed);
    await size.press('Enter');
    t.match(await alerts.innerText(), message, typed);
    t.equal(await size.inputValue(), typed);
  }
  await accessible(t, page, 'a wrong size');
  await size.clear();
  await size.press('Enter');
  t.strictSame([changes, await dialog.count()], [[], 0]);
});

await t.test('an error goes when it is no longer true', async (t) => {
  await enter('1000');
  await shows(alerts, 'network lan has addresses for 10');
  await size.fill('3');
  t.equal(await alerts.count(), 0, 'once another size is typed');

  const release = hold('PUT');
  await size.press('Enter');
  await until(() => changes.length === 2);
  api.down();
  await shows(alerts, 'may or may not have been done');
  await shows(page.getByRole('banner'), 'Offline');
  api.intercept = async () => {};
  await size.press('Enter');
  await shows(alerts, 'drover cannot be reached');
  api.up();
  release();
  await shows(page.getByRole('banner'), 'Live');
  t.equal(await alerts.count(), 0, 'once the daemon is back');
});

await t.test('a size that is changed elsewhere is a conflict, and is then what counts', async (t) => {
  await resize(5);
  await size.fill('4');
  await resize(2);
  await shows(alerts, 'The size was changed to 2 while you were editing it');
  await button(card, 'Scale to 4').click();
  await shows(card, 'of 4 Ready');
  t.equal(await alerts.count(), 0, 'it grew, with no question about scaling down');

  await size.fill('6');
  await resize(7);
  await size.fill('4');
  await button(card, 'Scale to 4').click();
  await dialog.waitFor();
  await resize(8);
  await dialog.waitFor({ state: 'detached' });
  await shows(alerts, 'The size was changed to 8');

  // The page has not seen this one when it sends its own.
  const release = hold('PUT');
  await enter('9');
  await until(() => changes.length === 2);
  operations.scale('general', 10);
  release();
  await shows(alerts, 'The size was changed to 10');
  t.equal(replicas(), 10);
  await size.fill('10');
});

await t.test('a size that is entered during a slow save follows it', async (t) => {
  for (const second of [7, 3]) {
    await resize(3);
    const release = hold('PUT');
    await enter('5');
    await button(card, 'Saving…').waitFor();
    await enter(`${second}`);
    release();
    if (second < 5) t.match(await answer(page, 'Scale down'), 'down to 3');
    await until(() => changes.length === 2 && replicas() === second);
    await shows(card, `of ${second} Ready`);
    t.strictSame([await size.inputValue(), await alerts.count()], [`${second}`, 0]);
    changes.length = 0;
  }
});

await t.test('what would be refused is not offered, and says why', async (t) => {
  await page.goto(api.at('/workers/general-1'));
  await button(page, 'Protect').click();
  // The second half of a double click may find that the button has become its opposite.
  await button(page, 'Unprotect').click({ trial: true });
  await button(page, 'Unprotect').dispatchEvent('click', { detail: 2 });
  for (const verb of ['Delete', 'Replace']) t.match(await whyNot(page, verb), 'general-1 is protected', verb);
  await accessible(t, page, 'a reason');
  await change('general-1', { protected: false, phase: 'Draining' });
  await button(page, 'Protect').waitFor();
  t.equal(await alerts.count(), 0, 'the reason goes with its cause');
  t.match(await whyNot(page, 'Replace'), 'already being removed');
  await change('general-1', { phase: 'Deleting' });
  for (const verb of ['Delete', 'Protect']) t.match(await whyNot(page, verb), 'already being deleted', verb);
  t.strictSame([changes, await dialog.count()], [['POST /v1/workers/general-1/protect'], 0]);
});

await t.test('a question outlasts one read that fails', async (t) => {
  await page.goto(api.at('/workers/general-2'));
  await button(page, 'Delete').click();
  await dialog.waitFor();
  await page.route('**/v1/status', (route) => route.abort(), { times: 1 });
  const failed = page.waitForEvent('requestfailed', (request) => request.url().endsWith('/v1/status'));
  await change('general-2', {});
  await failed;
  await page.waitForResponse('**/v1/status');
  t.equal(await dialog.count(), 1);
  await button(dialog, 'Cancel').click();
});

await t.test('a question withdraws when its worker changes or the connection is lost', async (t) => {
  await page.goto(api.at('/workers/general-2'));
  await shows(page.getByRole('heading'), 'general-2');
  await button(page, 'Replace').click();
  await change('general-2', { protected: true });
  await shows(alerts, 'Nothing was done: general-2 is protected');
  await change('general-2', { protected: false });

  await button(page, 'Delete').click();
  await dialog.waitFor();
  api.down();
  await dialog.waitFor({ state: 'detached' });
  t.match(await whyNot(page, 'Delete'), 'drover cannot be reached');
  api.up();

  await button(page, 'Delete').click();
  await dialog.waitFor();
  operations.remove('general-2');
  await change('general-2', {});
  await dialog.waitFor({ state: 'detached' });
  t.strictSame(changes, [], 'nor does it pass to a successor');
});

await t.test('a question cannot be confirmed until the daemon has said what it would do', async (t) => {
  api.intercept = async ({ url }, reply) =>
    url.includes('/preview') && reply.code(503).send({ detail: 'the planner is busy' });
  await button(page, 'Delete').click();
  await shows(dialog, 'the planner is busy');
  await sleep(800);
  await button(dialog, 'Delete').click({ force: true });
  t.strictSame(changes, []);
  api.intercept = async () => {};
  operations.emit('general-2');
  await answer(page, 'Delete');
  await until(() => operations.deletions.length === 1);
  t.strictSame(pageErrors, []);
});
