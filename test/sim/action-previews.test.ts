// Each preview is checked against what the same request then does.
import assert from 'node:assert/strict';
import { MINUTE, SECOND } from '../../src/common/units.ts';
import { previewAction } from '../../src/reconcile/requests/action-preview.ts';
import { cancelRoll, keepWorker } from '../../src/reconcile/requests/call-off.ts';
import { changeHost } from '../../src/reconcile/requests/hosts.ts';
import * as requests from '../../src/reconcile/requests/pools-and-workers.ts';
import { reboot } from '../../src/reconcile/requests/reboot.ts';
import { PlaneSimulation } from './harness/control-plane/simulation.ts';
import { converge } from './harness/convergence.ts';
import { pinVolume } from './harness/scenarios.ts';
import { Simulation } from './harness/simulation.ts';
import t from './harness/tap.ts';
import { TwoHostSimulation } from './harness/two-hosts.ts';

const NOTHING = { removes: [], replaces: [], restarts: [], stops: [], keeps: [], warnings: [] };
const ROLL = { action: 'rollPool', name: 'w', all: false, cancel: false } as const;

async function running<T extends Simulation>(sim: T, replicas: number, settings = {}) {
  sim.edit({ replicas, ...settings });
  await converge(sim, replicas);
  return sim;
}

const ask = (sim, make) => assert.ok(sim.request(make), 'it was refused');
const foresee = (sim, request) => previewAction(sim.daemon.engine.world(), request);
const records = (sim) => [...sim.records.workers.values()];
const record = (sim, name) => records(sim).find(({ slot }) => slot.name === name);
const domain = (sim, name) => sim.site.workers().find((each) => each.mark.slot.name === name);

/** Returns the function that names the workers of now that have gone, and those that have booted again. */
function watch(sim) {
  const before = sim.site.workers().map((each) => ({ each, boots: each.boots, name: each.mark.slot.name }));
  const names = (check) =>
    before
      .filter(check)
      .map(({ name }) => name)
      .sort();
  return () => ({
    gone: names(({ each }) => !sim.site.workers().includes(each)),
    booted: names(({ each, boots }) => each.boots > boots),
  });
}

function blockDrain(sim, node) {
  sim.site.cluster.exhausted.set('db', 'b');
  sim.site.cluster.addPod({ name: `on-${node}`, node, owner: 'controller', app: 'db' });
}

await t.test('a roll names those that go, and why the others stay', async (t) => {
  const sim = await running(new Simulation(), 4, { manual: true });
  t.strictSame(foresee(sim, ROLL), NOTHING);
  ask(sim, (world) => requests.protect(world, 'w-1', true));
  pinVolume(sim, domain(sim, 'w-5'));
  sim.edit({ image: 'new' });
  await sim.run(MINUTE);
  const [stored, seen] = [structuredClone(records(sim)), watch(sim)];
  t.strictSame(foresee(sim, ROLL), {
    ...NOTHING,
    replaces: ['w-6', 'w-7'],
    keeps: [
      { name: 'w-1', why: 'it is protected' },
      { name: 'w-5', why: 'a volume has its data there' },
    ],
  });
  t.strictSame(records(sim), stored, 'a preview writes nothing');
  ask(sim, (world) => requests.roll(world, 'w', false));
  await sim.run(10 * MINUTE);
  t.same(seen().gone, ['w-6', 'w-7']);
});

await t.test('a roll in place restarts, unless all are to be replaced', async (t) => {
  const sim = await running(new Simulation(), 2, { manual: true, inPlace: true });
  sim.edit({ memory: '3GiB' });
  await sim.run(MINUTE);
  const seen = watch(sim);
  t.strictSame(foresee(sim, { ...ROLL, all: true }), { ...NOTHING, replaces: ['w-1', 'w-5'] });
  t.strictSame(foresee(sim, ROLL), { ...NOTHING, restarts: ['w-1', 'w-5'] });
  ask(sim, (world) => requests.roll(world, 'w', false));
  await sim.run(10 * MINUTE);
  t.same(seen(), { gone: [], booted: ['w-1', 'w-5'] });
});

await t.test('resuming names all that the pause held back', async (t) => {
  const sim = await running(new Simulation(), 3);
  ask(sim, (world) => requests.pause(world, 'w', true));
  t.match(foresee(sim, { action: 'rebootWorker', name: 'w-1' }), { restarts: ['w-1'], warnings: [/paused/] });
  ask(sim, (world) => reboot(world, 'worker', 'w-1', { force: false, cancel: false }));
  ask(sim, (world) => requests.scale(world, 'w', 2));
  await sim.run(MINUTE);
  const [preview, seen] = [foresee(sim, { action: 'resumePool', name: 'w' }), watch(sim)];
  t.strictSame(preview, { ...NOTHING, removes: ['w-6'], restarts: ['w-1'] });
  ask(sim, (world) => requests.pause(world, 'w', false));
  await sim.run(10 * MINUTE);
  t.same(seen(), { gone: preview.removes, booted: preview.restarts });
});

await t.test('a stop and an evacuation name the workers of that host alone', async (t) => {
  const sim = await running(new TwoHostSimulation(), 4);
  const there = sim.on('other').map(({ mark }) => mark.slot.name);
  const [stop, seen] = [{ action: 'stopHost', name: 'other', force: false }, watch(sim)];
  t.strictSame(foresee(sim, stop), { ...NOTHING, stops: there });
  t.strictSame(foresee(sim, { action: 'evacuateHost', name: 'other' }), { ...NOTHING, replaces: there });
  await sim.ask('evacuate');
  await sim.run(10 * MINUTE);
  t.same(seen().gone, there);
  t.throws(() => foresee(sim, { action: 'evacuateHost', name: 'local' }), /has no other active host/);
  blockDrain(sim, 'w-5');
  await sim.run(SECOND);
  t.match(foresee(sim, { ...stop, name: 'local' }).warnings, [/never allows an eviction/]);
  t.same(foresee(sim, { ...stop, name: 'local', force: true }).warnings, []);
});

await t.test('a member stops with its host only if etcd can spare it', async (t) => {
  const sim = new PlaneSimulation({ replicas: 3, hosts: 3 });
  await sim.settle(6000);
  const stop = (name) => foresee(sim, { action: 'stopHost', name, force: false });
  const [first] = stop('second').stops;
  t.equal([...sim.records.members.values()].find(({ slot }) => slot.name === first).slot.host, 'second');
  ask(sim, (world) => changeHost(world, 'second', 'stop'));
  await sim.run(5 * MINUTE);
  t.match(stop('third'), { stops: { length: 0 }, keeps: [{ name: /^control-plane-/, why: /quorum/ }] });
});

await t.test('a drain that is called off undoes the shrinking, and leaves no protection', async (t) => {
  const sim = await running(new Simulation(), 2);
  blockDrain(sim, 'w-5');
  ask(sim, (world) => requests.deleteWorker(world, 'w-5', { shrink: true, force: false }));
  await sim.run(MINUTE);
  const seen = watch(sim);
  t.strictSame(foresee(sim, { action: 'keepWorker', name: 'w-5' }), NOTHING);
  ask(sim, (world) => keepWorker(world, 'w-5'));
  await sim.run(5 * MINUTE);
  t.has(record(sim, 'w-5'), { removal: null, protected: false });
  t.same([seen().gone, sim.records.pools.get('w').replicas], [[], 2]);
  t.notOk(sim.site.nodeOf(domain(sim, 'w-5')).unschedulable);
});

await t.test('a replacement that is called off costs the successor, which the preview names', async (t) => {
  for (const [request, make] of [
    [{ action: 'keepWorker', name: 'w-1' }, (world) => keepWorker(world, 'w-1')],
    [{ ...ROLL, cancel: true }, (world) => cancelRoll(world, 'w')],
  ]) {
    const sim = await running(new Simulation(), 1);
    blockDrain(sim, 'w-1');
    ask(sim, (world) => requests.replaceWorker(world, 'w-1'));
    await sim.until(() => (record(sim, 'w-1').removal ? undefined : 'not draining'));
    const seen = watch(sim);
    t.strictSame(foresee(sim, request), { ...NOTHING, removes: ['w-5'] });
    ask(sim, make);
    await sim.run(5 * MINUTE);
    t.same(seen().gone, ['w-5']);
    t.has(record(sim, 'w-1'), { removal: null, replace: false });
  }
});

await t.test('what the planner would only start again is not called off', async (t) => {
  const sim = await running(new Simulation(), 1);
  blockDrain(sim, 'w-1');
  sim.edit({ image: 'new' });
  await sim.until(() => (record(sim, 'w-1').removal ? undefined : 'not draining'));
  const keep = () => keepWorker(sim.daemon.engine.world(), 'w-1');
  t.throws(keep, /would still have to go, since it is out of date in image; `drover protect w-1`/);
  t.throws(() => foresee(sim, { ...ROLL, cancel: true }), /follows from its config/);
  ask(sim, (world) => requests.deleteWorker(world, 'w-1', { shrink: false, force: true }));
  t.throws(keep, /already being removed/);
});

await t.test(
  'a scale-down names those that go, even in a paused pool, and those that are protected',
  async (t) => {
    const sim = await running(new Simulation(), 3);
    const gone = watch(sim);
    ask(sim, (world) => requests.protect(world, 'w-6', true));
    const scale = (replicas) => foresee(sim, { action: 'scalePool', name: 'w', replicas });
    const keeps = [{ name: 'w-6', why: 'it is protected' }];
    t.strictSame(scale(0), { ...NOTHING, removes: ['w-1', 'w-5'], keeps });
    ask(sim, (world) => requests.pause(world, 'w', true));
    t.match(scale(2), { removes: ['w-5'], warnings: [/is paused/] });
    t.ok(sim.records.pools.get('w').paused, 'and changes nothing');
    ask(sim, (world) => requests.scale(world, 'w', 2));
    ask(sim, (world) => requests.pause(world, 'w', false));
    await converge(sim, 2);
    t.strictSame(gone().gone, ['w-5']);
  },
);

await t.test('protecting a worker that is draining names the successor that then goes', async (t) => {
  const sim = await running(new Simulation(), 1);
  t.strictSame(foresee(sim, { action: 'replaceWorker', name: 'w-1' }), { ...NOTHING, replaces: ['w-1'] });
  blockDrain(sim, 'w-1');
  ask(sim, (world) => requests.deleteWorker(world, 'w-1', { shrink: false, force: false }));
  await sim.run(5 * MINUTE);
  const gone = watch(sim);
  t.strictSame(foresee(sim, { action: 'protectWorker', name: 'w-1' }), { ...NOTHING, removes: ['w-5'] });
  ask(sim, (world) => requests.protect(world, 'w-1', true));
  await converge(sim, 1);
  t.strictSame(gone().gone, ['w-5']);
});
