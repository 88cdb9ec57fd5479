import { useLive } from '../data/live.ts';
import { formatTime } from '../logic/time.ts';

export function Time({ of }: { of: string }) {
  return (
    <time dateTime={of} title={new Date(of).toString()}>
      {formatTime(of, useLive().takenAt)}
    </time>
  );
}
