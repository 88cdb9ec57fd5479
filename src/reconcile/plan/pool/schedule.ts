// A pool's record holds the next time of each entry, so cron is consulted only when one has come or was edited.
import { isDeepStrictEqual } from 'node:util';
import { latestTime, nextTime } from '../../../common/cron.ts';
import { formatWallTime } from '../../../common/time-zones.ts';
import { HOUR, MINUTE } from '../../../common/units.ts';
import type { PoolConfig } from '../../../config/config.ts';
import type { ScheduleEntry } from '../../../config/schema/sections/schedule.ts';
import type { PoolRecord } from '../../../model/formats/records.ts';
import type { Firing, ScheduleRecord } from '../../../model/formats/schedule.ts';
import type { Pass } from '../../pass.ts';
import { eventFor } from '../worker/observed-worker.ts';
import { poolSubject, resized } from './sync-with-config.ts';

/** A clock that goes back by more than this was wrong. After a smaller step, no entry comes a second time. */
const CLOCK_CORRECTION = 3 * HOUR;

/** Sets the sizes of the pools that have a schedule. `planSize` then makes and drains the workers. */
export function planSchedules(pass: Pass): void {
  for (const { name, schedule } of pass.world.records.pools.values()) {
    if (schedule && !pass.config.pools.get(name)?.schedule.length)
      pass.changePool(name, () => ({ schedule: undefined }));
  }
  for (const pool of pass.config.pools.values()) {
    if (pool.schedule.length > 0) pass.isolate(poolSubject(pool.name), () => planSchedule(pass, pool));
  }
}

/** The size below which no autoscaler shrinks a pool. */
export function autoscaleFloor({ autoscale }: PoolConfig, { schedule }: PoolRecord): number {
  const { min = 0, max = 0 } = autoscale ?? {};
  return Math.min(max, Math.max(min, schedule?.last?.replicas ?? 0));
}

/** Of those that come first, the one that is applied. */
function firstOf(upcoming: readonly Firing[]): Firing {
  const at = Math.min(...upcoming.map((firing) => firing.at));
  return latestOf(
    upcoming.filter((firing) => firing.at === at),
    at,
  );
}

/** The one that came last. At the same minute, that is the later one by the clock's face, and then in the list. */
function latestOf(entries: readonly ScheduleEntry[], now: number): Firing {
  const { entry, at } = entries
    .map((entry) => ({ entry, ...latestTime(entry, now) }))
    .reduce((best, each) => ((each.at - best.at || best.delay - each.delay) >= 0 ? each : best));
  return { ...entry, at };
}

function planSchedule(pass: Pass, pool: PoolConfig): void {
  const record = pass.poolRecord(pool.name);
  if (!record) return;
  const { now } = pass;
  const stored = record.schedule;
  const isEdited =
    stored?.autoscaled !== Boolean(pool.autoscale) ||
    stored.upcoming.length !== pool.schedule.length ||
    !pool.schedule.every((entry, index) => isSameEntry(entry, stored.upcoming[index]));
  const clockWasWrong = stored !== undefined && now < stored.checkedAt - CLOCK_CORRECTION;
  const isDue = stored && pass.reached(stored.next.at);
  const isResumed = stored?.waiting && !record.paused;
  if (!isEdited && !clockWasWrong && !isDue && !isResumed) return;

  const trusted = clockWasWrong ? undefined : stored;
  const times = pool.schedule.map((entry) => {
    const known = trusted?.upcoming.find((each) => hasSameTimes(each, entry));
    return { ...entry, at: known?.at ?? nextTime(entry, now) };
  });
  const upcoming = times.map((each) => (each.at > now ? each : { ...each, at: nextTime(each, now) }));
  const schedule: ScheduleRecord = {
    upcoming,
    next: firstOf(upcoming),
    checkedAt: now,
    autoscaled: Boolean(pool.autoscale),
    sizedAt: stored?.sizedAt ?? now,
    ...(stored?.last && { last: stored.last }),
  };
  const due = times.filter(({ at }) => at <= now);
  const missed = due.length > 0 ? latestOf(due, now) : stillListed(pool, trusted?.waiting);
  const current = isEdited && actsAtOnce(pass, pool) ? latestOf(pool.schedule, now) : undefined;
  // An edit of another entry must not bring back the one that was applied already.
  const isApplied = stored?.autoscaled && isDeepStrictEqual(current, stored.waiting ?? stored.last);
  // The edit is newer than any size that was chosen since that entry came.
  if (current && !isApplied) apply(pass, pool, record, { ...schedule, sizedAt: current.at - 1 }, current);
  else if (missed) apply(pass, pool, record, schedule, missed);
  else pass.changePool(pool.name, () => ({ schedule }));
  if (isEdited) reportNext(pass, pool, schedule.next);
}

/**
 * An edit otherwise waits for an entry's next time. A floor removes no worker, and a new pool with no `replicas` has
 * no other size to start with.
 */
function actsAtOnce({ world }: Pass, { name, autoscale, writtenKeys }: PoolConfig): boolean {
  return autoscale !== undefined || (!world.records.pools.has(name) && !writtenKeys.includes('replicas'));
}

/** The size and the firing are one write, so a crash can neither lose nor repeat it. */
function apply(
  pass: Pass,
  pool: PoolConfig,
  record: PoolRecord,
  schedule: ScheduleRecord,
  firing: Firing,
): void {
  const { name, replicas: from } = record;
  const write = (changes: Partial<PoolRecord>, reason: string, message: string | false): void =>
    pass.changePool(name, () => changes, message ? eventFor(poolSubject(name), reason, message) : undefined);
  const late = pass.now - firing.at >= MINUTE ? `, due at ${formatWallTime(firing.at, firing.timeZone)}` : '';
  const entry = `${nameOf(firing)}${late}`;
  if (record.paused) {
    const isNew = !isDeepStrictEqual(firing, record.schedule?.waiting);
    const message = `it is paused, which holds back ${entry}`;
    write({ schedule: { ...schedule, waiting: firing } }, 'ScheduleHeld', isNew && message);
    return;
  }
  const size = pool.autoscale ? Math.max(from, firing.replicas) : firing.replicas;
  // A time that is still ahead was taken from a wrong clock.
  if (firing.at <= schedule.sizedAt && schedule.sizedAt <= pass.now) {
    const message = `its size stays ${from}, which was set after ${entry}`;
    const floor = pool.autoscale && { last: firing };
    write({ schedule: { ...schedule, ...floor } }, 'ScheduleSkipped', size !== from && message);
    return;
  }
  const changes = { ...resized(record, size), schedule: { ...schedule, sizedAt: firing.at, last: firing } };
  const movesFloor = pool.autoscale && firing.replicas !== autoscaleFloor(pool, record);
  if (size !== from) write(changes, 'Scaled', `its size is now ${size}, from ${from}, by ${entry}`);
  else
    write(changes, 'Scheduled', movesFloor ? `its least size is now ${firing.replicas}, by ${entry}` : false);
}

/** This is how `drover plan` says what an edit of the schedule does. */
function reportNext(pass: Pass, { name, autoscale }: PoolConfig, next: Firing): void {
  const when = formatWallTime(next.at, next.timeZone);
  const message = `its ${autoscale ? 'least size' : 'size'} is next set at ${when}, to ${next.replicas}, by ${nameOf(next)}`;
  pass.events.push(eventFor(poolSubject(name), 'Scheduled', message));
}

function nameOf({ cron, timeZone }: ScheduleEntry): string {
  return `the schedule's entry "${cron}" (${timeZone})`;
}

function stillListed({ schedule }: PoolConfig, firing: Firing | undefined): Firing | undefined {
  const entry = firing && schedule.findLast((each) => hasSameTimes(each, firing));
  return entry && { ...entry, at: firing.at };
}

function hasSameTimes(a: ScheduleEntry, b: ScheduleEntry): boolean {
  return a.cron === b.cron && a.timeZone === b.timeZone;
}

function isSameEntry(a: ScheduleEntry, b: ScheduleEntry | undefined): boolean {
  return b !== undefined && hasSameTimes(a, b) && a.replicas === b.replicas;
}
