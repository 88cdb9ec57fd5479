import { z } from 'zod';

const times = { cron: z.string(), timeZone: z.string() };
const firingSchema = z.object({ ...times, replicas: z.number().int(), at: z.number() });

/** Part of a pool's record, and so a stored format: add optional fields, change none. */
export const scheduleRecordSchema = z.object({
  /** When each entry next comes, in the config's order. */
  upcoming: z.array(firingSchema),
  /** The one of them that applies first. */
  next: firingSchema,
  /** When those times were worked out. */
  checkedAt: z.number(),
  /** Whether the pool autoscaled then. */
  autoscaled: z.boolean(),
  /** When the schedule began, or it or a user last chose the size. An entry from before that changes no size. */
  sizedAt: z.number(),
  /** The entry that came while the pool was paused. */
  waiting: firingSchema.optional(),
  last: firingSchema.optional(),
});

/** An entry, and one of the times at which it comes. */
export type Firing = z.infer<typeof firingSchema>;
export type ScheduleRecord = z.infer<typeof scheduleRecordSchema>;

const entryResourceSchema = z.object({
  cron: z.string(),
  timeZone: z.string().describe("The entry's own, or else that of the daemon's machine"),
  replicas: z.number().int().describe('The size, or with autoscaling the least size'),
});
export const firingResourceSchema = entryResourceSchema.extend({
  time: z.iso.datetime().describe('When it is or was due'),
});

/** What the HTTP API shows. Users' scripts depend on these fields. */
export const scheduleResourceSchema = z.object({
  sets: z.enum(['size', 'minimum']).describe('What an entry sets: the minimum if the pool autoscales'),
  entries: z.array(entryResourceSchema.extend({ next: z.iso.datetime() })),
  next: firingResourceSchema.describe('The entry that applies next'),
  waiting: firingResourceSchema.optional().describe('The entry that applies when the pool is resumed'),
  last: firingResourceSchema.optional().describe('The entry that was applied last'),
});

export type ScheduleResource = z.infer<typeof scheduleResourceSchema>;
export type FiringResource = z.infer<typeof firingResourceSchema>;
