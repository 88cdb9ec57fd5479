import { formatDuration } from '../../src/common/units.ts';
import { useLive } from '../data/live.ts';

/** As of the last snapshot, so it stands still while the data is stale. */
export function Age({ of, suffix = '' }: { of: string; suffix?: string }) {
  const { takenAt } = useLive();
  return (
    <time dateTime={of} title={new Date(of).toString()}>
      {formatDuration(Math.max(0, takenAt - Date.parse(of))) + suffix}
    </time>
  );
}
