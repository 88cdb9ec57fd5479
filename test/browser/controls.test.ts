// The controls of pools, workers, hosts and the config, against the real daemon with two hosts and played kubelets.
import '../../lab/sandbox/enter-as-root.ts';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { bridge, kubectl, kubeGet, until, virsh } from '../../lab/lab.ts';
import { startRemoteLibvirt } from '../../lab/services/remote-libvirt.ts';
import { accessible, answer, button, region, shows, startPages, whyNot } from '../support/lab/browser.ts';
import { prepareSite } from '../support/lab/site.ts';

t.setTimeout(1_100_000);
const slow = { timeout: 400_000 };
const site = await prepareSite(t);
const far = await startRemoteLibvirt();
site.remote = far;
const { drover } = site;
const { ipv4 } = bridge;
const night = randomBytes(32).toString('hex');
writeFileSync(join(drover.dir, 'night.token'), night, { mode: 0o600 });
drover.configure({
  api: { listen: '127.0.0.1:7480', tokens: { night: { file: 'night.token', scale: ['general'] } } },
  hosts: { far: { uri: far.uri, storagePath: far.storagePath, accelerator: 'tcg' } },
  networks: {
    lan: {
      libvirtNetwork: undefined,
      bridge: bridge.name,
      ipv4: { subnet: ipv4.subnet, ranges: [ipv4.range], gateway: ipv4.address },
      ipv6: undefined,
    },
  },
  pools: { general: { shutdownTimeout: '0s', rollout: { trigger: 'manual', minReady: '0s' } } },
});
await drover.start();
await until(
  'both hosts',
  async () => (await site.get('/v1/hosts')).every(({ reachable }) => reachable),
  90_000,
);
await site.scale(2);
const started = await site.untilReady(2);
const [near, away] = ['local', 'far'].map((host) => started.find((each) => each.host === host).name);

const { open, pageErrors } = await startPages(t);
const origin = 'http://127.0.0.1:7480';
const tokenIn = (name) => readFileSync(join(drover.stateDir, name), 'utf8').trim();
const page = await open(`${origin}/#token=${tokenIn('api.token')}`);
await region(page, 'Hosts').waitFor();
const dialog = page.getByRole('dialog');

async function go(route: string, heading: string, on = page) {
  await on.evaluate(`location.hash = ${JSON.stringify(route)}`);
  await on.getByRole('heading', { level: 1, name: heading }).waitFor();
}

/** Opens a control's question, and gives the names in each of its lists, by the list's label. */
async function ask(label: string) {
  await button(page, label).click();
  await dialog.locator('.fates').waitFor();
  return dialog
    .getByRole('list')
    .evaluateAll((lists) =>
      Object.fromEntries(
        lists.map((list) => [list.ariaLabel, [...list.children].map((li) => li.textContent)]),
      ),
    );
}

const post = (path) => drover.api('POST', `/v1/${path}`);
const idsOf = (workers) => Object.fromEntries(workers.map(({ name, id }) => [name, id]));
const cordoned = (name, wanted: boolean) =>
  until(
    `${name} to be cordoned: ${wanted}`,
    async () => Boolean((await kubeGet('node', name)).spec.unschedulable) === wanted,
    60_000,
  );

/** Runs a pod there that its disruption budget never lets go. */
async function blockDrain(nodeName: string) {
  const pod = JSON.stringify([{ op: 'add', path: '/spec/template/spec/nodeName', value: nodeName }]);
  await kubectl('create', 'deployment', 'db', '--image=localhost/none', '--replicas=0');
  await kubectl('patch', 'deployment', 'db', '--type=json', '-p', pod);
  await kubectl('scale', 'deployment', 'db', '--replicas=1');
  await kubectl('create', 'pdb', 'db', '--selector=app=db', '--min-available=1');
  await until('a healthy pod', async () => (await kubeGet('pdb', 'db')).status.currentHealthy === 1, 60_000);
}

await t.test('other tokens are offered nothing, and are told why', slow, async (t) => {
  for (const [token, rights] of [
    [tokenIn('api-read.token'), 'This token only reads. It takes the full token to'],
    [night, 'This token only reads, and scales general. It takes the full token to'],
  ]) {
    const other = await open(`${origin}/#token=${token}`);
    await region(other, 'Hosts').waitFor();
    for (const [route, name] of [
      ['/pools/general', 'general'],
      ['/hosts/far', 'far'],
    ]) {
      await go(route, name, other);
      await shows(region(other, 'Actions'), rights);
      t.equal(await region(other, 'Actions').getByRole('button').count(), 0, route);
    }
    await go('/plan', 'Config changes', other);
    await button(other, 'Plan').click();
    await shows(other, `${rights} apply the config`);
    t.equal(await button(other, 'Apply').count(), 0);
    await accessible(t, other, 'a plan that cannot be applied');
    await other.close();
  }
});

await t.test(
  'a pause holds reboots back, which can be called off, and resuming names what it lets go',
  slow,
  async (t) => {
    await page.getByRole('article', { name: 'Pool general' }).getByRole('link', { name: 'general' }).click();
    t.match(await whyNot(page, 'Roll'), 'No worker is out of date');
    await button(page, 'Pause').click();
    await button(page, 'Resume').waitFor();
    t.equal((await site.pool()).paused, true);
    t.strictSame(await ask('Reboot all'), { Restarted: ['general-1', 'general-2'] });
    t.match(await answer(page, 'Reboot all'), 'general is paused');
    await shows(page, '2 workers still to be rebooted');
    await accessible(t, page, "a pool's page");

    await go(`/workers/${away}`, away);
    await button(page, 'Call off reboot').click();
    await button(page, 'Reboot').waitFor();
    await go('/pools/general', 'general');
    t.strictSame(await ask('Resume'), { Restarted: [near] });
    await answer(page, 'Cancel');
    await button(page, 'Call off reboots').click();
    await button(page, 'Call off reboots').waitFor({ state: 'detached' });
    t.strictSame(await ask('Resume'), {});
    t.match(await answer(page, 'Resume'), 'No worker would be drained or deleted');
    await button(page, 'Pause').waitFor();
    t.equal((await site.pool()).paused, false);
  },
);

await t.test('a worker is rebooted', slow, async (t) => {
  // libvirt numbers a domain anew at each start.
  const boot = async () => (await virsh('domid', near)).trim();
  const before = await boot();
  await go(`/workers/${near}`, near);
  t.strictSame(await ask('Reboot'), { Restarted: [near] });
  await answer(page, 'Reboot');
  const kubelet = site.kubelets.get(idsOf(started)[near]);
  kubelet.bootID = await until(
    'a new boot',
    async () => {
      const now = await boot();
      return /^\d+$/.test(now) && now !== before && now;
    },
    90_000,
  );
  t.match(await whyNot(page, 'Reboot'), 'already being restarted');
  await kubelet.beat();
  t.strictSame(idsOf(await site.untilReady(2)), idsOf(started));
});

await t.test('a blocked drain is called off, and its pool grows again', slow, async (t) => {
  await blockDrain(away);
  await drover.api('DELETE', `/v1/workers/${away}?shrink=true`);
  await cordoned(away, true);
  await go(`/workers/${away}`, away);
  t.match(await whyNot(page, 'Reboot'), 'is being removed');
  t.strictSame(await ask('Call off drain'), {});
  await accessible(t, page, 'the question of a drain');
  await answer(page, 'Call off');
  await cordoned(away, false);
  t.has(await site.worker(away), { phase: 'Ready', protected: false });
  t.equal((await site.pool()).replicas, 2);
});

await t.test('a replacement and a roll are called off before they begin', slow, async (t) => {
  await post('pools/general/pause');
  await post(`workers/${away}/replace`);
  await ask('Call off replacement');
  await answer(page, 'Call off');
  await button(page, 'Call off replacement').waitFor({ state: 'detached' });

  await go('/pools/general', 'general');
  t.strictSame(await ask('Replace all'), { Replaced: ['general-1', 'general-2'] });
  await answer(page, 'Replace all');
  await shows(page, 'The roll has 2 workers still to go');
  t.strictSame(await ask('Call off roll'), {});
  await answer(page, 'Call off');
  await button(page, 'Call off roll').waitFor({ state: 'detached' });
  await post('pools/general/resume');
  t.strictSame(idsOf(await site.workers()), idsOf(started));
});

await t.test('a stop warns of what would block it, can be forced, and a start undoes it', slow, async (t) => {
  await go('/', 'lab');
  await region(page, 'Hosts').getByRole('link', { name: 'far' }).click();
  t.match(await whyNot(page, 'Start'), 'far is already in service');
  t.strictSame(await ask('Stop'), { 'Powered off': [away] });
  await shows(dialog, 'never allows an eviction');
  await accessible(t, page, 'the question of a stop');
  await dialog.getByRole('checkbox').check();
  await dialog.getByText('never allows an eviction').waitFor({ state: 'detached' });
  await dialog.getByRole('checkbox').uncheck();
  await answer(page, 'Stop');
  await cordoned(away, true);
  t.equal((await far.virsh('domstate', away)).trim(), 'running');

  t.strictSame(await ask('Force the stop'), { 'Powered off': [away] });
  await answer(page, 'Stop with no drain');
  t.match(await whyNot(page, 'Stop'), 'far is already stopped');
  t.equal((await far.virsh('domstate', away)).trim(), 'shut off');
  await accessible(t, page, "a stopped host's page");

  await kubectl('delete', 'deployment,pdb', 'db');
  await ask('Start');
  await answer(page, 'Start');
  await cordoned(away, false);
  t.strictSame(idsOf(await site.untilReady(2)), idsOf(started));
});

await t.test(
  'the plan is read only on request, and applies only the file that it showed',
  slow,
  async (t) => {
    let plans = 0;
    page.on('request', (request) => request.url().endsWith('/v1/plan') && plans++);
    const text = readFileSync(drover.configFile, 'utf8');
    writeFileSync(drover.configFile, `${text}\nnonsense: 1\n`);
    await go('/', 'lab');
    await page.getByRole('link', { name: 'Config changes' }).click();
    await page.waitForRequest('**/v1/status');
    t.equal(plans, 0);
    await button(page, 'Plan').click();
    await shows(page.getByRole('alert'), 'nonsense');
    writeFileSync(drover.configFile, text);
    await button(page, 'Plan').click();
    t.match(await whyNot(page, 'Apply'), 'nothing to apply');

    drover.configure({ pools: { general: { memory: '160MiB', rollout: { trigger: 'auto' } } } });
    await button(page, 'Plan again').click();
    await shows(region(page, 'Settings'), 'From 128MiB to 160MiB');
    await accessible(t, page, 'a plan');
    t.strictSame(await ask('Apply'), {
      Settings: ['pools.general.memory', 'pools.general.rollout.trigger'],
      Replaced: ['general-1', 'general-2'],
    });
    await page.waitForRequest('**/v1/status');
    t.equal(plans, 4, 'once for each press');
    drover.configure({ pools: { general: { rollout: { trigger: 'manual' } } } });
    await answer(page, 'Apply');
    await shows(page.getByRole('alert'), 'the config has changed since it was planned');
    t.equal((await site.pool()).memory, 128 * 2 ** 20);

    t.strictSame(await ask('Apply'), { Settings: ['pools.general.memory'] });
    await answer(page, 'Apply');
    await shows(page, 'The config is applied: 1 setting changed');
    t.equal((await site.pool()).memory, 160 * 2 ** 20);
  },
);

await t.test('a roll replaces just the workers that it named', slow, async (t) => {
  await post(`workers/${away}/protect`);
  await go('/pools/general', 'general');
  t.strictSame(await ask('Roll'), { Replaced: [near], 'Left as it is, since it is protected': [away] });
  await accessible(t, page, 'the question of a roll');
  await answer(page, 'Roll');
  const after = await site.untilReady(2, ({ id }) => id !== idsOf(started)[near]);
  t.equal(idsOf(after)[away], idsOf(started)[away]);
});

await t.test('an evacuation empties a host, and is not offered for the last one', slow, async (t) => {
  await post(`workers/${away}/unprotect`);
  const there = (await site.workers()).flatMap(({ name, host }) => (host === 'far' ? name : []));
  await go('/hosts/far', 'far');
  t.strictSame(await ask('Evacuate'), { Replaced: there });
  await answer(page, 'Evacuate');
  await go(`/workers/${away}`, away);
  t.match(await whyNot(page, 'Call off replacement'), 'far is being evacuated');
  await site.untilReady(2, ({ host }) => host === 'local');
  await go('/hosts/local', 'local');
  t.match(await whyNot(page, 'Evacuate'), 'the pool general has no other active host');
});

await t.test('each of those requests is told as a sentence', slow, async (t) => {
  await go('/events?kind=host&name=far', 'Events');
  for (const asked of ['stop far.', 'stop far with no drain.', 'start far.', 'evacuate far.'])
    await t.resolves(shows(page, `The full token from 127.0.0.1 asked to ${asked}`));
  await go('/events', 'Events');
  await shows(page, /^general-\d$/);
  t.notMatch(await region(page, 'Events').innerText(), /\/v1\//);
  await accessible(t, page, 'events');
  t.strictSame(pageErrors, []);
});
