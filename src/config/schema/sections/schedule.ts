import { z } from 'zod';
import { cronProblem } from '../../../common/cron.ts';
import { hostTimeZone, timeZoneNamed } from '../../../common/time-zones.ts';
import { MAX_REPLICAS } from '../../defaults.ts';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

const MAX_ENTRIES = 50;

const cron = v
  .parsed('a cron line such as "0 23 * * *"', (text) => text.split(/\s+/).join(' '))
  .superRefine((line, context) => {
    const problem = cronProblem(line);
    if (problem) context.addIssue(`${v.quote(line)} ${problem}`);
  });

const entry = z.strictObject({
  cron: key(cron, 'inPlace', 'When, as the five fields of a crontab line.'),
  replicas: key(
    v.number(z.int().min(0).max(MAX_REPLICAS)),
    'inPlace',
    'The size from then on. With autoscale, the least size until the next entry.',
  ),
  timeZone: key(
    v
      .parsed('a time zone such as Europe/Berlin or UTC', timeZoneNamed)
      .optional()
      .transform((zone) => zone ?? hostTimeZone()),
    'inPlace',
    "Such as Europe/Berlin. Default: that of the daemon's machine.",
  ),
});

export type ScheduleEntry = z.output<typeof entry>;

export const poolSchedule = z.preprocess(
  // A list that is too long is refused without working out all its entries.
  (input) => (Array.isArray(input) ? input.slice(0, MAX_ENTRIES + 1) : input),
  z.array(entry).max(MAX_ENTRIES, `takes ${MAX_ENTRIES} entries at most`),
);
