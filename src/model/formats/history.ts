import { z } from 'zod';

// These schemas are public and stored: add optional fields, change none.

const count = z.number().int();
const duration = z.number().int().nullable();

export const poolSizeSchema = z.object({
  time: z.iso.datetime().describe('It holds from then until the next one, or until now'),
  counts: z
    .object({ replicas: count, ready: count, unknown: count.describe('Workers that could not be seen') })
    .nullable()
    .describe('Null while drover was not watching'),
});

export const joinSchema = z.object({
  id: z.string().describe("The worker's id"),
  worker: z.string(),
  start: z.enum(['cold', 'standby']),
  startedAt: z.iso.datetime().describe('When it was created, or woken'),
  outcome: z.enum(['ready', 'failed']),
  total: duration.describe('Milliseconds, or null if drover did not see it end'),
  stages: z
    .object({
      waiting: duration.describe('Until its host had room and its image'),
      preparing: duration.describe('Until it was powered on'),
      booting: duration.describe('Until its Node registered'),
      starting: duration.describe('Until its Node was Ready'),
    })
    .describe('Milliseconds, or null where drover did not see a stage begin or end'),
});

export const poolHistorySchema = z.object({
  pool: z.string(),
  sizes: z.array(poolSizeSchema).describe('Oldest first. Nothing is known of the time before the first'),
  joins: z.array(joinSchema).describe('In the order in which they ended'),
});

export type PoolSize = z.infer<typeof poolSizeSchema>;
export type Join = z.infer<typeof joinSchema>;
export type PoolHistory = z.infer<typeof poolHistorySchema>;

/** A time alone begins a spell in which drover was not watching. */
const sizePointSchema = z.union([z.tuple([z.number()]), z.tuple([z.number(), count, count, count])]);

export const storedHistorySchema = z.object({
  /** Nothing is known of the time after it. */
  seenAt: z.number(),
  pools: z.array(z.object({ pool: z.string(), sizes: z.array(sizePointSchema), joins: z.array(joinSchema) })),
});

export type SizePoint = [time: number] | [time: number, replicas: number, ready: number, unknown: number];
export type StoredHistory = z.infer<typeof storedHistorySchema>;

/** Never throws, and may write a moment later. No decision depends on the history. */
export interface HistoryStore {
  load(): StoredHistory | undefined;
  save(read: () => StoredHistory): void;
}
