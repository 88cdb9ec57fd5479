// What a change in place, a reboot and new SSH keys wait for, and what they leave alone.
import assert from 'node:assert/strict';
import { GiB, MINUTE } from '../../src/common/units.ts';
import { deleteWorker, pause, protect, roll } from '../../src/reconcile/requests/pools-and-workers.ts';
import { reboot } from '../../src/reconcile/requests/reboot.ts';
import { previewUpdates } from '../../src/reconcile/requests/update-preview.ts';
import { converge, currentPlan, startConverged } from './harness/convergence.ts';
import { BROKEN_MAX_PODS, REFUSED_MAX_PODS } from './harness/guest-files.ts';
import { configOf } from './harness/settings.ts';
import { Simulation } from './harness/simulation.ts';
import t from './harness/tap.ts';
import { BEFORE, rebootPool, startWithData } from './harness/update-scenarios.ts';

const boots = (sim) => sim.site.workers().map((domain) => domain.boots);
const ids = (sim) => sim.site.workers().map(({ uuid }) => uuid);
const statusOf = (sim, index = 0) => sim.daemon.status.workers[index];
const conditionOf = (resource, type) => resource.conditions.find((each) => each.type === type);
const upToDate = (sim) => conditionOf(sim.daemon.status.pools[0], 'UpToDate');
const ask = (sim, make) => assert.ok(sim.request(make));
const rebootOne = (sim, name, options = {}) => ask(sim, (world) => reboot(world, 'worker', name, options));
const untilStage = (sim, stage) =>
  sim.until(() =>
    [...sim.records.workers.values()].some(({ update }) => update?.stage === stage)
      ? undefined
      : `not ${stage}`,
  );

await t.test('what it cannot cover is said in the plan, and waits for a roll', async (t) => {
  const sim = await startWithData();
  const before = ids(sim);
  const edit = { image: 'new', memory: '3GiB', disk: '10GiB', sshKey: 'new' };
  const { pass, observedWorkers } = currentPlan(sim, () => ({
    config: configOf({ ...sim.settings, ...edit }),
  }));
  const { steps, restarts } = previewUpdates(pass, observedWorkers.slice(0, 1));
  t.strictSame(restarts, ['w-1']);
  t.strictSame(
    steps.map(({ message }) => message),
    [
      'change its SSH keys, with no restart',
      'drain and restart it, to change its memory in place',
      'leave its disk, image, which cannot be changed in place, until `drover roll w` replaces it',
    ],
  );
  sim.edit(edit);
  await sim.run(5 * MINUTE);
  t.strictSame([ids(sim), sim.site.workers().map(({ memory }) => memory)], [before, [3 * GiB, 3 * GiB]]);
  t.strictSame(statusOf(sim).outOfDate, ['disk', 'image']);
  t.equal(sim.verdict().verdict, 'healthy');

  sim.site.cluster.volumes.clear();
  sim.site.cluster.touch();
  ask(sim, (world) => roll(world, 'w', false));
  await converge(sim, 2);
  t.notOk(ids(sim).some((id) => before.includes(id)));
});

await t.test(
  'with a manual trigger it waits for a roll, which keeps the VMs, protected ones too',
  async (t) => {
    const sim = await startWithData({ manual: true });
    ask(sim, (world) => protect(world, 'w-1', true));
    sim.edit({ memory: '3GiB' });
    await sim.run(5 * MINUTE);
    t.strictSame(boots(sim), [1, 1]);
    ask(sim, (world) => roll(world, 'w', false));
    await converge(sim, 2);
    t.strictSame(boots(sim), [2, 2]);
  },
);

await t.test('maxUnavailable workers are changed at once, and a reboot still takes one', async (t) => {
  const sim = await startWithData({ replicas: 4, maxUnavailable: 2 });
  let most = 0;
  sim.always = () => {
    const closed = sim.site.workers().filter((domain) => sim.site.nodeOf(domain).unschedulable);
    most = Math.max(most, closed.length);
  };
  sim.edit({ memory: '3GiB' });
  await converge(sim, 4);
  t.equal(most, 2);
  most = 0;
  assert.ok(rebootPool(sim));
  await converge(sim, 4);
  t.strictSame([most, boots(sim)], [1, [3, 3, 3, 3]]);
});

const OBSTACLES = [
  ['room', { memory: '40GiB', replicas: 2 }, 'InsufficientMemory', [2, 1]],
  ['a version that the cluster allows', { version: 'v1.35.1' }, 'VersionTooNew', [1, 1]],
  ['a bundle', { version: 'v1.33.44' }, 'ReleaseMissing', [1, 1]],
];
for (const [what, edit, reason, expected] of OBSTACLES) {
  await t.test(`no worker is drained without ${what}`, async (t) => {
    const sim = await startWithData();
    sim.edit(edit);
    await sim.run(5 * MINUTE);
    t.strictSame([boots(sim), upToDate(sim).reason], [expected, reason]);
    t.equal(sim.verdict().verdict, 'attention');
  });
}

await t.test('a guest with no agent holds up only itself, and says when its keys will change', async (t) => {
  const sim = await startWithData();
  sim.site.agentless.add(ids(sim)[0]);
  sim.edit({ maxPods: 60, sshKey: 'new' });
  await sim.run(5 * MINUTE);
  t.strictSame(boots(sim), [1, 2]);
  t.match(upToDate(sim), { reason: 'NoGuestAgent', message: 'w-1: its agent does not answer' });
  t.match(conditionOf(statusOf(sim), 'SshKeys'), { status: 'False', message: 'once its agent answers' });
  t.match(sim.daemon.status.warnings, [{ reason: 'SshKeysPending', message: 'have not reached w-1;' }]);
  sim.site.agentless.clear();
  await converge(sim, 2);
});

await t.test('new SSH keys roll nothing with the other strategy either', async (t) => {
  const sim = await startConverged({ replicas: 2, sshKey: 'old' });
  const before = ids(sim);
  for (const sshKey of ['new', undefined]) {
    sim.edit({ sshKey });
    await converge(sim, 2);
  }
  t.strictSame([ids(sim), boots(sim)], [before, [1, 1]]);
});

await t.test('a disruption budget holds the drain, which a revert or a pause calls off', async (t) => {
  const sim = await startWithData();
  sim.site.cluster.addPod({ name: 'db', app: 'db', node: 'w-1', owner: 'controller' });
  sim.site.cluster.exhausted.set('db', 'budget');
  const cordoned = () => sim.site.cluster.nodes.get('w-1').unschedulable;
  sim.edit({ memory: '3GiB' });
  await sim.run(15 * MINUTE);
  t.match(statusOf(sim), {
    phase: 'Updating',
    message: '`drover reboot w-1 --force` restarts it regardless',
  });
  for (const paused of [true, false]) {
    ask(sim, (world) => pause(world, 'w', paused));
    await sim.run(MINUTE);
    t.equal(cordoned(), !paused);
  }
  sim.edit({ memory: '2GiB' });
  await converge(sim, 2);

  rebootOne(sim, 'w-1');
  await sim.run(MINUTE);
  t.ok(cordoned());
  rebootOne(sim, 'w-1', { cancel: true });
  await converge(sim, 2);
  t.strictSame(boots(sim), [1, 1]);
  sim.safety.forced.add(ids(sim)[0]);
  rebootOne(sim, 'w-1', { force: true });
  await converge(sim, 2);
  t.strictSame(boots(sim), [2, 1]);
});

await t.test('a failed change is tried again only after an edit or a roll, on the same worker', async (t) => {
  const sim = await startWithData();
  sim.edit({ maxPods: BROKEN_MAX_PODS });
  await sim.run(30 * MINUTE);
  t.strictSame(boots(sim), [4, 1]);
  t.match(upToDate(sim).message, 'w-1 failed with its new kubelet: it was not Ready within 40s');
  ask(sim, (world) => roll(world, 'w', false));
  await sim.run(30 * MINUTE);
  t.strictSame(boots(sim), [7, 1]);
  sim.edit({ maxPods: 60 });
  await converge(sim, 2);
  t.strictSame(boots(sim), [8, 2]);
});

await t.test('a revert puts a worker back without waiting for its deadline, and is no failure', async (t) => {
  const sim = await startWithData();
  sim.edit({ memory: '64MiB' });
  await untilStage(sim, 'verifying');
  sim.edit({ memory: '2GiB' });
  await sim.run(1000);
  t.match(conditionOf(statusOf(sim), 'Updating'), { reason: 'PuttingBack' });
  await converge(sim, 2);
  t.notMatch(sim.trace.join('\n'), 'failed with');
});

for (const edit of [{ maxPods: REFUSED_MAX_PODS }, { maxPods: BROKEN_MAX_PODS, version: 'v1.34.3' }])
  await t.test(`a revert mends a worker that could not be put back from ${Object.keys(edit)}`, async (t) => {
    const sim = await startWithData();
    const before = ids(sim);
    sim.edit(edit);
    await sim.until(() => (sim.records.workers.get(before[0]).update?.undoing ? undefined : 'not undoing'));
    sim.site.host.networkActive = false;
    await sim.run(2 * MINUTE);
    t.match(statusOf(sim).message, 'could not be put back');
    sim.site.host.networkActive = true;
    sim.edit(BEFORE);
    await converge(sim, 2);
    t.strictSame([ids(sim), boots(sim)[1]], [before, 1]);
  });

await t.test('a worker that failed its reboot needs attention until a roll has removed it', async (t) => {
  const sim = await startConverged({ replicas: 1, maxSurge: 0, maxUnavailable: 1 });
  rebootOne(sim, 'w-1');
  await untilStage(sim, 'verifying');
  sim.site.host.volumes.get(ids(sim)[0]).disk.unhealthy = 'forGood';
  await sim.until(() => (conditionOf(statusOf(sim), 'UpdateFailed') ? undefined : 'not failed'));
  sim.edit({ memory: '3GiB' });
  await sim.until(() => (statusOf(sim).phase === 'Deleting' ? undefined : 'not deleting'));
  t.match(sim.verdict(), { verdict: 'attention', attention: [{ name: 'w-1', reason: 'UpdateFailed' }] });
  await converge(sim, 1);
});

await t.test('a deletion that a volume blocks leaves no worker half changed', async (t) => {
  const sim = await startWithData();
  sim.edit({ version: 'v1.34.3' });
  await untilStage(sim, 'stopping');
  ask(sim, (world) => deleteWorker(world, 'w-1', { shrink: false, force: false }));
  await sim.run(5 * MINUTE);
  t.match(statusOf(sim), { phase: 'Draining', version: 'v1.34.3', blockers: [{ kind: 'volume' }] });
});

await t.test("a worker that does not come back ends its pool's reboot", async (t) => {
  const sim = await startWithData();
  assert.ok(rebootPool(sim));
  await untilStage(sim, 'verifying');
  const { disk } = sim.site.host.volumes.get(ids(sim)[0]);
  disk.unhealthy = 'forGood';
  await sim.run(5 * MINUTE);
  t.match(statusOf(sim), { phase: 'NotReady', message: 'it did not come back from its reboot' });
  disk.unhealthy = undefined;
  await converge(sim, 2);
  t.equal(boots(sim)[1], 1);
});

await t.test("a pool's reboot waits for a worker that is down, and one worker's does not", async (t) => {
  const sim = await startWithData({ replicas: 3 });
  sim.site.host.volumes.get(ids(sim)[2]).disk.unhealthy = 'forGood';
  await sim.run(5 * MINUTE);
  rebootOne(sim, 'w-1');
  await sim.run(MINUTE);
  t.equal(boots(sim)[0], 2);
  assert.ok(rebootPool(sim));
  await sim.run(5 * MINUTE);
  t.strictSame(boots(sim).slice(0, 2), [2, 1]);
});

await t.test('a failed worker gives up its journal, and runs on for keepFailed', async (t) => {
  const sim = new Simulation();
  sim.edit({ replicas: 1, image: 'broken', keepFailed: '10m' });
  await sim.run(10 * MINUTE);
  const [domain] = sim.site.workers();
  t.match(statusOf(sim), { phase: 'Failed', message: 'it is left running until' });
  t.strictSame(
    [domain.state, sim.records.workers.get(domain.uuid).journal],
    ['running', ['kubelet: it went wrong']],
  );
  await sim.run(MINUTE);
  t.notOk(ids(sim).includes(domain.uuid), 'and then gives way to another');
  sim.edit({ image: 'old' });
  await converge(sim, 1, 5 * MINUTE);
});

await t.test('a halt outlasts a reboot of the worker that failed, and its removal', async (t) => {
  const sim = await startWithData();
  sim.edit({ maxPods: BROKEN_MAX_PODS });
  await sim.run(5 * MINUTE);
  rebootOne(sim, 'w-1');
  await sim.run(5 * MINUTE);
  t.strictSame(boots(sim), [5, 1]);
  sim.safety.forced.add(ids(sim)[0]);
  ask(sim, (world) => deleteWorker(world, 'w-1', { shrink: true, force: true }));
  await sim.run(5 * MINUTE);
  t.strictSame([boots(sim), upToDate(sim).reason], [[1], 'UpdateHalted']);
});

await t.test(
  'a worker that is off for a change is started without the cluster, and after a suspend',
  async (t) => {
    const sim = await startWithData();
    const [domain] = sim.site.workers();
    const stopping = () =>
      sim.until(() => (domain.stopping && domain.state === 'running' ? undefined : 'not stopping'));
    sim.edit({ memory: '3GiB' });
    await stopping();
    sim.downUntil.cluster = sim.now + 10 * MINUTE;
    await sim.run(MINUTE);
    t.match(domain, { state: 'running', boots: 2 });
    await converge(sim, 2);

    sim.edit({ memory: '2GiB' });
    await stopping();
    domain.state = 'saved';
    sim.site.host.touch();
    await converge(sim, 2, 2 * MINUTE);
    t.strictSame(boots(sim), [3, 3]);
  },
);

await t.test('a disk that cannot be grown is no reason to stay off', async (t) => {
  const sim = await startWithData();
  sim.site.host.largestDisk = 25 * GiB;
  sim.edit({ disk: '30GiB' });
  await sim.run(2 * MINUTE);
  t.match(statusOf(sim), {
    phase: 'Ready',
    disk: 20 * GiB,
    message: /its VM was not changed within 40s \(.*no room/,
  });
  sim.edit({ disk: '28GiB' });
  await untilStage(sim, 'stopping');
  await sim.run(10_000);
  sim.edit({ disk: '20GiB' });
  await converge(sim, 2, 35_000);
});
