// A wall time is what a zone's clocks show, as the milliseconds that the same reading would be in UTC.
import { DAY, MINUTE } from './units.ts';

const formats = new Map<string, Intl.DateTimeFormat>();

/** Throws for an unknown zone. */
function formatOf(timeZone: string): Intl.DateTimeFormat {
  const format =
    formats.get(timeZone) ?? new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  formats.set(timeZone, format);
  return format;
}

/** The zone in its proper letter case, or undefined if it is unknown. */
export function timeZoneNamed(name: string): string | undefined {
  // Intl takes abbreviations too, and reads BST as Bangladesh. Only some versions of Node take an offset.
  if (/^([+-]|(?!utc|gmt)[a-z]{3}$)/i.test(name)) return undefined;
  try {
    const { timeZone } = formatOf(name).resolvedOptions();
    // Intl may answer with an older name, such as Europe/Kiev for Europe/Kyiv.
    return timeZone.toLowerCase() === name.toLowerCase() ? timeZone : name;
  } catch {
    return undefined;
  }
}

/** UTC if the host names no known zone, as in the C library. */
export function hostTimeZone(): string {
  return timeZoneNamed(new Intl.DateTimeFormat().resolvedOptions().timeZone ?? 'UTC') ?? 'UTC';
}

export function offsetAt(time: number, timeZone: string): number {
  const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d+):(\d+)/.exec(formatOf(timeZone).format(time)) ?? [];
  return (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * MINUTE;
}

export function wallTimeAt(time: number, timeZone: string): number {
  return time + offsetAt(time, timeZone);
}

/** When the clocks first show this wall time, or jump past it. */
export function whenClocksReach(wallTime: number, timeZone: string): number {
  const candidates = [-DAY, DAY].map((shift) => wallTime - offsetAt(wallTime + shift, timeZone));
  let time = candidates.find((each) => wallTimeAt(each, timeZone) === wallTime) ?? Math.min(...candidates);
  while (wallTimeAt(time, timeZone) < wallTime) time += MINUTE;
  return time;
}

/** As in `2030-01-31 23:00`. */
export function formatWallTime(time: number, timeZone: string): string {
  return new Date(wallTimeAt(time, timeZone)).toISOString().slice(0, 16).replace('T', ' ');
}
