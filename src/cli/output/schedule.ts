import { formatDuration } from '../../common/units.ts';
import type { FiringResource, ScheduleResource } from '../../model/formats/schedule.ts';
import { type Cell, formatTime, section } from './format.ts';

function sizeOf({ sets }: ScheduleResource, replicas: number): string {
  return sets === 'minimum' ? `at least ${replicas}` : String(replicas);
}

/** As in `0 in 3h12m`. */
export function nextScheduledSize(schedule: ScheduleResource, now: number): string {
  const { next, waiting } = schedule;
  if (waiting) return `${sizeOf(schedule, waiting.replicas)} on resume`;
  return `${sizeOf(schedule, next.replicas)} in ${formatDuration(Math.max(0, Date.parse(next.time) - now))}`;
}

export function scheduleFields(schedule: ScheduleResource): Record<string, Cell> {
  const text = (firing: FiringResource | undefined): Cell =>
    firing ? `${sizeOf(schedule, firing.replicas)}, by "${firing.cron}" at ${formatTime(firing.time)}` : null;
  return { 'Last scheduled': text(schedule.last), 'On resume': text(schedule.waiting) };
}

export function scheduleSection(schedule: ScheduleResource): string[] {
  return section(
    'Schedule',
    schedule.entries.map(({ cron, timeZone, replicas, next }) => [
      cron,
      timeZone,
      sizeOf(schedule, replicas),
      formatTime(next),
    ]),
    ['CRON', 'TIME ZONE', 'REPLICAS', 'NEXT'],
  );
}
