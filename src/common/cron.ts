// croner matches wall times here, and is not told the zone. Given one, it drops `0 */2 * * *` in an hour that
// daylight saving skips, and runs it twice in one that repeats.
import { Cron } from 'croner';
import { messageOf } from './fault.ts';
import { pluralize } from './text.ts';
import { offsetAt, wallTimeAt, whenClocksReach } from './time-zones.ts';
import { DAY, SECOND } from './units.ts';

export interface CronTimes {
  cron: string;
  timeZone: string;
}

const MAX_LENGTH = 256;
const SHORTHANDS = ['@hourly', '@daily', '@midnight', '@weekly', '@monthly', '@yearly', '@annually'];
const FIELDS = [
  { name: 'minute', value: '\\d+', takes: '0-59' },
  { name: 'hour', value: '\\d+', takes: '0-23' },
  { name: 'day of the month', value: '\\d+', takes: '1-31' },
  { name: 'month', value: '\\d+|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec', takes: '1-12 or jan-dec' },
  { name: 'day of the week', value: '\\d+|sun|mon|tue|wed|thu|fri|sat', takes: '0-7 or sun-sat' },
];
const FIVE_FIELDS = `five (${FIELDS.map(({ name }) => name).join(', ')}), as in "0 23 * * *"`;

function matcherOf(cron: string): Cron {
  return new Cron(cron, { mode: '5-part', utcOffset: 0 });
}

/** What keeps this from being a crontab's time that comes, to follow the quoted line. Its fields have one space between. */
export function cronProblem(cron: string): string | undefined {
  if (cron.length > MAX_LENGTH) return `is longer than ${MAX_LENGTH} characters`;
  if (/^(CRON_)?TZ=/i.test(cron)) return "names a time zone, which goes in the entry's timeZone";
  if (cron.startsWith('@'))
    return SHORTHANDS.includes(cron.toLowerCase()) ? undefined : `is not one of ${SHORTHANDS.join(', ')}`;
  const texts = cron.split(' ').filter(Boolean);
  if (texts.length !== FIELDS.length) {
    const extra = texts.length > FIELDS.length ? '; there is none for seconds, a year or a command' : '';
    return `has ${pluralize(texts.length, 'field')}, and needs ${FIVE_FIELDS}${extra}`;
  }
  for (const [index, { name, value, takes }] of FIELDS.entries()) {
    const text = texts[index] ?? '';
    const problem = syntaxProblem(text, value) ?? rangeProblem(text, index);
    if (problem) return `has ${JSON.stringify(text)} for the ${name}, which takes ${takes}: ${problem}`;
  }
  return matcherOf(cron).nextRun(new Date(0)) ? undefined : 'never comes: none of its months has such a day';
}

/** Stricter than croner, which takes other dialects' signs. Those dialects also number the weekdays differently. */
function syntaxProblem(text: string, value: string): string | undefined {
  const item = new RegExp(`^((${value})|(\\*|(${value})-(${value}))(/\\d+)?)$`, 'i');
  if (text.split(',').every((each) => item.test(each))) return undefined;
  return /[?#~+]|(?<![a-z])(L|W|LW|H)(?![a-z])/i.test(text)
    ? '?, L, W, #, H, + and ~ belong to other kinds of cron'
    : 'write *, a value, a range such as 1-5, a step such as */2 or 1-5/2, or a list of those with commas';
}

function rangeProblem(text: string, index: number): string | undefined {
  try {
    matcherOf(FIELDS.map((_, at) => (at === index ? text : '*')).join(' '));
    return undefined;
  } catch (error) {
    if (/larger than/.test(messageOf(error)))
      return 'a range must run upwards, so write it as two with a comma';
    return /step/i.test(messageOf(error)) ? 'its step is 0 or too large' : 'a value is outside that';
  }
}

/** The first time after `time`. A wall time that is skipped comes as the clocks jump, and one that repeats comes once. */
export function nextTime({ cron, timeZone }: CronTimes, time: number): number {
  const matcher = matcherOf(cron);
  let wallTime = matcher.nextRun(new Date(wallTimeAt(time, timeZone)));
  for (; wallTime; wallTime = matcher.nextRun(wallTime)) {
    const at = whenClocksReach(wallTime.getTime(), timeZone);
    if (at > time) return at;
  }
  throw new Error(`${cron} never comes`);
}

/** The last time up to and including `time`. `delay` is by how much a jump of the clocks put it off. */
export function latestTime({ cron, timeZone }: CronTimes, time: number): { at: number; delay: number } {
  const matcher = matcherOf(cron);
  // The clocks may have shown a later time before they were put back.
  const furthest = time + Math.max(offsetAt(time, timeZone), offsetAt(time - DAY, timeZone));
  let [wallTime] = matcher.previousRuns(1, new Date(furthest + SECOND));
  for (; wallTime; [wallTime] = matcher.previousRuns(1, wallTime)) {
    const at = whenClocksReach(wallTime.getTime(), timeZone);
    if (at <= time) return { at, delay: wallTimeAt(at, timeZone) - wallTime.getTime() };
  }
  throw new Error(`${cron} has never come`);
}
