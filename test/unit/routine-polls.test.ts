import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { MINUTE, SECOND } from '../../src/common/units.ts';
import { EffectOutcomes, recordSuccess } from '../../src/reconcile/execute/outcomes.ts';
import { ReconcileLoop } from '../../src/reconcile/loop.ts';
import { Pass } from '../../src/reconcile/pass.ts';

const subject = { key: 'system/dns', kind: 'system', name: 'dns' } as const;
const effect = { kind: 'checkDns' } as const;

/** A pass at `now` that polls what last succeeded at `endedAt`. */
function polled(interval: number, endedAt: number, now = endedAt) {
  const outcomes = new EffectOutcomes();
  recordSuccess(outcomes.begin({ subject, effect, variant: '' }, endedAt), undefined, endedAt);
  const pass = new Pass({ outcomes, now, timers: new Map(), cluster: { known: false } });
  pass.poll(subject, effect, interval);
  return pass;
}

await t.test('slow polls fall due together, and never later than their interval', async (t) => {
  const dueAfter = (seconds) => polled(MINUTE, seconds * SECOND).wakeAt / SECOND;
  t.same([0, 0.5, 7, 19.9, 20].map(dueAfter), [60, 60, 60, 60, 80]);
  t.match(polled(MINUTE, 7 * SECOND, MINUTE).actions, [{ routine: true }]);
});

await t.test('a quick poll keeps its own time, and is not routine', async (t) => {
  t.equal(polled(5 * SECOND, 7 * SECOND).wakeAt, 12 * SECOND);
  t.same(
    polled(5 * SECOND, 7 * SECOND, 12 * SECOND).actions.map(({ routine }) => routine),
    [undefined],
  );
});

await t.test('routine checks share a step, and delay no other', async (t) => {
  let steps = 0;
  const plan = { pass: { wakeAt: Number.POSITIVE_INFINITY }, observedWorkers: [] };
  const loop = new ReconcileLoop({ step: () => plan, stepped: () => steps++ });
  t.teardown(() => loop.stop());
  loop.wake('soon');
  await new Promise(setImmediate);
  loop.wake('soon');
  t.equal(steps, 0);
  while (steps === 0) await sleep(20);

  loop.wake('soon');
  loop.wake();
  await new Promise(setImmediate);
  t.equal(steps, 2);
  await sleep(400);
  t.equal(steps, 2, 'that step did for both');
});
