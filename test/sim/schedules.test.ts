// A pool's schedule, with the real planner against the fakes. Each simulation starts at midnight UTC.
import assert from 'node:assert/strict';
import { MINUTE } from '../../src/common/units.ts';
import { copyRecords } from '../../src/model/formats/records.ts';
import { preview } from '../../src/reconcile/requests/config-preview.ts';
import { protect, scale } from '../../src/reconcile/requests/pools-and-workers.ts';
import { converge, whyNotConverged, withEveryInjectedFault, withTrace } from './harness/convergence.ts';
import { FileSimulation } from './harness/file-simulation.ts';
import { pinVolume } from './harness/scenarios.ts';
import t from './harness/tap.ts';

const HOUR_COMES = Date.UTC(2030, 0, 1, 0, 2);
const entry = (minute, replicas) => ({ cron: `${minute} 0 * * *`, replicas, timeZone: 'UTC' });
const firings = (sim) => sim.trace.filter((line) => /size is now .* by the schedule's entry/.test(line));
const sizeOf = (sim) => sim.records.pools.get('w').replicas;
const resize = (sim, size) => assert.ok(sim.request((world) => scale(world, 'w', size)));

/** Stops just before the entry at 00:02. */
async function start(replicas, schedule, pool = {}) {
  const sim = new FileSimulation();
  sim.editFile({ pools: { w: { schedule, ...pool } } }, { replicas });
  await sim.run(HOUR_COMES - sim.now - 1000);
  assert.equal(whyNotConverged(sim, replicas), undefined);
  return sim;
}

for (const [name, from, to] of [
  ['a scheduled scale-up', 0, 1],
  ['a scheduled scale-down', 2, 1],
] as const) {
  await withEveryInjectedFault(t, name, 3, async (title, fault) => {
    const sim = await start(from, [entry(2, to)]);
    const before = sim.effects.length;
    if (fault) sim.injectedFaults.set(before + fault.at, fault.kind);
    sim.always = () => {
      const { replicas, schedule } = sim.records.pools.get('w');
      assert.equal(replicas, schedule.last ? to : from, 'the size and the firing are stored together');
    };
    return withTrace(sim, title, async () => {
      await sim.until(() => whyNotConverged(sim, to));
      sim.crash();
      await sim.run(10_000);
      assert.equal(firings(sim).length, 1);
      // The firing's commit comes first. What follows the next few is any scale's work.
      return Math.min(4, sim.effects.length - before);
    });
  });
}

await t.test(
  'a daemon that was down applies the latest entry, and a restart does not repeat it',
  async (t) => {
    const sim = await start(1, [entry(2, 0), entry(3, 2)]);
    const [{ uuid }] = sim.site.workers();
    sim.crash(3 * MINUTE);
    await converge(sim, 2);
    t.equal(sim.site.workers()[0].uuid, uuid, 'the earlier entry cost no worker');
    resize(sim, 3);
    sim.crash();
    await converge(sim, 3);
    t.equal(firings(sim).length, 1);
  },
);

await t.test('a scheduled scale-down leaves a protected worker, and one with data', async (t) => {
  const sim = await start(3, [entry(2, 0)]);
  const [pinned, kept] = sim.names();
  pinVolume(sim, sim.named(pinned));
  assert.ok(sim.request((world) => protect(world, kept, true)));
  await sim.run(15 * MINUTE);
  t.same([sizeOf(sim), sim.names()], [0, [pinned, kept]]);
});

await t.test('a lost database costs no worker, and the schedule goes on', async (t) => {
  for (const pool of [{}, { replicas: undefined }]) {
    const sim = await start(1, [entry(2, 0), entry(20, 1)], pool);
    await sim.run(MINUTE);
    resize(sim, 2);
    await sim.until(() => whyNotConverged(sim, 2));
    const uuids = () => sim.site.workers().map(({ uuid }) => uuid);
    const before = uuids();
    sim.loseState();
    await converge(sim, 2);
    t.same(uuids(), before);
    await converge(sim, 1);
  }
});

await t.test('a restored database catches up, and keeps the workers made since', async (t) => {
  for (const byHand of [0, 2]) {
    const sim = await start(1, [entry(2, 0)]);
    const backup = copyRecords(sim.records);
    await sim.until(() => whyNotConverged(sim, 0));
    resize(sim, byHand);
    await sim.until(() => whyNotConverged(sim, byHand));
    sim.crash();
    Object.assign(sim.records, backup);
    await sim.run(MINUTE);
    await converge(sim, byHand);
    t.equal(sizeOf(sim), byHand);
  }
});

await t.test('a plan says what a new schedule does, and a reload does that', async (t) => {
  for (const [pool, size, step] of [
    [{}, 1, /^its size is next set at 2030-01-02 00:01, to 2, by/],
    [{ autoscale: { max: 3 } }, 2, /^its size is now 2, from 1, by/],
  ] as const) {
    const sim = await start(1, []);
    const edited = new FileSimulation();
    const changes = { pools: { w: { ...pool, schedule: [entry(1, 2)] } } };
    edited.editFile(changes, { replicas: 1 });
    await edited.run(1);
    const plan = preview(sim.daemon.engine, edited.daemon.engine.config, new Map());
    t.match(
      plan.changes.find(({ key }) => key === 'pools.w.schedule'),
      { change: 'inPlace' },
    );
    t.match(plan.steps[0].message, step);
    t.same([plan.removes, plan.replaces], [[], []]);
    sim.editFile(changes);
    await sim.run(MINUTE);
    t.equal(sizeOf(sim), size);
  }
});
