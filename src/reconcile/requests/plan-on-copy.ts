import { applyWrite, copyRecords, type NewEvent, type RecordWrite } from '../../model/formats/records.ts';
import { MAX_PASSES } from '../engine.ts';
import { type Plan, planIsolatingErrors } from '../plan/plan.ts';
import { isDueForRoll } from '../plan/pool/rolling-update.ts';
import type { ObservedWorker } from '../plan/worker/observed-worker.ts';
import type { World } from '../world.ts';

/** Plans on a copy of the records, with a request's writes applied, until the planner has nothing more to write. */
export function planOnCopy(
  world: World,
  requested: readonly RecordWrite[] = [],
): { last: Plan; events: NewEvent[] } {
  const records = copyRecords(world.records);
  for (const write of requested) applyWrite(records, write);
  const events: NewEvent[] = [];
  for (let passes = 1; ; passes++) {
    const last = planIsolatingErrors({ ...world, records });
    if (last.pass.writes.length === 0 || passes === MAX_PASSES) return { last, events };
    for (const write of last.pass.writes) applyWrite(records, write);
    events.push(...last.pass.events);
  }
}

/** Whether a roll is removing it, or will. */
export function isRolled(observed: ObservedWorker): boolean {
  const { removal } = observed.worker;
  return removal ? removal.cause === 'roll' : isDueForRoll(observed);
}
