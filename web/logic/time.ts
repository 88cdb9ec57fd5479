/** In the browser's time zone and language. The day is left out if it is today, and the year if it is this one. */
export function formatTime(time: string, now: number): string {
  const [then, today] = [new Date(time), new Date(now)];
  if (then.toDateString() === today.toDateString()) return then.toLocaleTimeString();
  const year = then.getFullYear() === today.getFullYear() ? undefined : 'numeric';
  return then.toLocaleString(undefined, {
    year,
    month: 'short',
    day: 'numeric',
    hour: 'numeric',
    minute: '2-digit',
  });
}
