// Takes back a drain or a replacement that has not yet deleted anything.
import { isStandby, type Removal, type Worker } from '../../model/formats/worker.ts';
import { Refusal } from '../../model/ports/operations.ts';
import { Pass } from '../pass.ts';
import { wantsReplacing } from '../plan/pool/rolling-update.ts';
import { outOfDate } from '../plan/pool/staleness.ts';
import { dueSettings } from '../plan/update/queue.ts';
import { type ObservedWorker, observeWorkers } from '../plan/worker/observed-worker.ts';
import type { World } from '../world.ts';
import { planOnCopy } from './plan-on-copy.ts';
import {
  changeWorker,
  checkNotRemoving,
  combine,
  poolNamed,
  type RecordChanges,
  regrowPool,
  workerNamed,
} from './pools-and-workers.ts';

/** The other causes are faults, which would only be found again. */
const CHOSEN: Removal['cause'][] = ['request', 'roll', 'scaleDown'];

/** Unlike `protect`, it leaves no mark, so it is refused if the planner would only start over. */
export function keepWorker(world: World, name: string): RecordChanges {
  const worker = workerNamed(world, name);
  const { removal, failure } = worker;
  if (removal?.stage === 'deleting' || removal?.force || isStandby(worker)) checkNotRemoving(worker);
  if (removal && (failure || !CHOSEN.includes(removal.cause))) throw refusal(worker, 'it is not healthy');
  const message = `its ${removal ? 'drain' : 'replacement'} is called off, as asked`;
  const changes =
    removal || worker.replace
      ? combine(
          changeWorker(world, worker, { removal: null, replace: false }, 'DrainCancelled', message),
          regrowPool(world, worker),
        )
      : combine();
  const after = planOnCopy(world, changes.writes).last.observedWorkers.find(
    (each) => each.worker.id === worker.id,
  );
  const cause = whyItGoes(after);
  if (cause) throw refusal(worker, cause);
  return changes;
}

function refusal({ slot: { name }, protected: isProtected }: Worker, cause: string): Refusal {
  const remedy = isProtected ? '' : `; \`drover protect ${name}\` keeps it regardless`;
  return new Refusal('conflict', 'WouldGoAnyway', `${name} would still have to go, since ${cause}${remedy}`);
}

function whyItGoes(observed: ObservedWorker | undefined): string | undefined {
  if (!observed || observed.worker.removal?.cause === 'scaleDown') return 'its pool would have one too many';
  if (observed.hostEvacuated) return `${observed.worker.slot.host} is being evacuated`;
  if (wantsReplacing(observed)) return `it is out of date in ${outOfDate(observed.staleness).join(', ')}`;
  return observed.worker.removal ? 'it is not healthy' : undefined;
}

/** Takes back each replacement that was asked for. The planner ends the drains that then have no reason. */
export function cancelRoll(world: World, name: string): RecordChanges {
  const pool = poolNamed(world, name);
  const asked = [...world.records.workers.values()].filter(
    ({ slot, replace, removal }) =>
      slot.pool === pool.name &&
      replace &&
      (!removal || (removal.cause === 'roll' && removal.stage === 'draining')),
  );
  const isDue = (each: ObservedWorker): boolean =>
    each.worker.slot.pool === name && (wantsReplacing(each) || dueSettings(each).length > 0);
  if (asked.length === 0 && observeWorkers(new Pass(world)).some(isDue)) {
    const message = `the roll of ${name} follows from its config or from an evacuation; undo that, or pause the pool`;
    throw new Refusal('conflict', 'RollNotAskedFor', message);
  }
  return combine(
    ...asked.map((worker) =>
      changeWorker(world, worker, { replace: false }, 'ReplaceCancelled', 'its roll is called off, as asked'),
    ),
  );
}
