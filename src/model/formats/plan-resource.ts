// What a config would change, as the HTTP API shows it. Users' scripts depend on these fields.
import { z } from 'zod';
import { MiB } from '../../common/units.ts';
import { eventResourceSchema } from './api-resources.ts';

export const planResourceSchema = z.object({
  digest: z.string().describe('Of the file that was planned; send it as If-Match to reload just that'),
  configFile: z
    .string()
    .optional()
    .describe("The daemon's own config file, which is the one that was planned"),
  changes: z.array(
    z.object({
      key: z.string(),
      change: z.enum(['inPlace', 'rolls', 'restart', 'refused']),
      contents: z
        .literal(true)
        .optional()
        .describe('The key is as it was, and the file that it names is not'),
      from: z
        .string()
        .optional()
        .describe('The old value as it was written, with whatever may be a secret hidden'),
      to: z.string().optional().describe('The new value, likewise. Either is absent if the key has none'),
    }),
  ),
  steps: z
    .array(z.object({ kind: eventResourceSchema.shape.kind, name: z.string(), message: z.string() }))
    .describe('What would be done first'),
  removes: z.array(z.string()).describe('Workers and members that would go for good'),
  replaces: z.array(z.string()).describe('Workers and members that would be replaced'),
  restarts: z.array(z.string()).optional().describe('Workers that would be drained and changed in place'),
  sizes: z
    .array(
      z.object({
        pool: z.string(),
        live: z.number().int(),
        file: z.number().int().describe("The file's replicas"),
        after: z.number().int().describe('The size after a reload'),
        autoscaled: z.boolean(),
        scheduled: z.boolean().optional(),
      }),
    )
    .optional()
    .describe("The pools whose size differs from the file's replicas"),
  skipped: z.array(z.string()).optional().describe('For a candidate, the keys whose files were not compared'),
  warnings: z.array(z.string()),
});

export type PlanResource = z.infer<typeof planResourceSchema>;

/** For the files that come with a candidate, together. */
export const CANDIDATE_LIMITS = { files: 2000, bytes: 8 * MiB };

/** A config that is not installed. */
export const candidateSchema = z.strictObject({
  config: z.string().describe('The text of the config'),
  files: z
    .record(z.string().min(1).max(4096), z.base64())
    .optional()
    .describe('The files that it names, but for secrets and images: by the path that it gives, in base64'),
});

export type Candidate = z.infer<typeof candidateSchema>;
