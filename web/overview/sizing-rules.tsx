import type { PoolResource } from '../../src/model/formats/api-resources.ts';
import type { ScheduleResource } from '../../src/model/formats/schedule.ts';
import { Time } from '../ui/time.tsx';

/** What sets a pool's size besides the user: its autoscaler and its schedule. */
export function SizingRules({ pool: { autoscale, schedule } }: { pool: PoolResource }) {
  return (
    <>
      {autoscale && (
        <p class="muted">
          Autoscales from {autoscale.min} to {autoscale.max}
          {autoscale.by === 'cluster-autoscaler' && ', by the cluster-autoscaler'}
          {autoscale.floor > autoscale.min && `. Its schedule keeps it at ${autoscale.floor} or more for now`}
          .
        </p>
      )}
      {schedule && <Schedule schedule={schedule} />}
    </>
  );
}

function Schedule({ schedule: { sets, entries, next, waiting } }: { schedule: ScheduleResource }) {
  return (
    <details class="muted schedule">
      <summary>
        {waiting && `The pause holds back a ${sets} of ${waiting.replicas}. `}
        Next on its schedule: a {sets} of {next.replicas} (<Time of={next.time} />)
      </summary>
      <ul aria-label="Schedule">
        {entries.map(({ cron, timeZone, replicas, next: time }) => (
          <li key={`${cron}/${timeZone}`}>
            <code>{cron}</code> in {timeZone} sets <b>{replicas}</b> (next: <Time of={time} />)
          </li>
        ))}
      </ul>
    </details>
  );
}
