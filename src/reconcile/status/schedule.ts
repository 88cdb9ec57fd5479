import type {
  Firing,
  FiringResource,
  ScheduleRecord,
  ScheduleResource,
} from '../../model/formats/schedule.ts';

function resourceOf({ at, ...entry }: Firing): FiringResource {
  return { ...entry, time: new Date(at).toISOString() };
}

export function scheduleStatus(record: ScheduleRecord): ScheduleResource {
  const { autoscaled, upcoming, next, waiting, last, sizedAt } = record;
  return {
    sets: autoscaled ? 'minimum' : 'size',
    entries: upcoming.map(({ at, ...entry }) => ({ ...entry, next: new Date(at).toISOString() })),
    next: resourceOf(next),
    ...(waiting && waiting.at > sizedAt && { waiting: resourceOf(waiting) }),
    ...(last && { last: resourceOf(last) }),
  };
}
