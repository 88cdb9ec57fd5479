// What a request would do to workers and members, as the HTTP API shows it. Users' scripts depend on these fields.
import { z } from 'zod';

const names = z.array(z.string());

export const actionPreviewSchema = z.object({
  removes: names.describe('Workers that would be drained and deleted, with no successor'),
  replaces: names.describe('Workers and members that would be drained and deleted, and get a successor'),
  restarts: names.describe('Workers that would be drained and restarted, and keep their disks'),
  stops: names.describe('Workers and members that would be powered off, and keep their disks'),
  keeps: z
    .array(z.object({ name: z.string(), why: z.string() }))
    .describe('Those that the request is about, and that would be left as they are'),
  warnings: z.array(z.string()).describe('What would hold the request up, or cannot be foreseen'),
});

export type ActionPreview = z.infer<typeof actionPreviewSchema>;

/** A request that can be previewed. `name` is that of its pool, worker or host. */
export type ActionRequest = { name: string } & (
  | { action: 'rollPool'; all: boolean; cancel: boolean }
  | { action: 'scalePool'; replicas: number }
  | { action: 'deleteWorker'; shrink: boolean }
  | { action: 'replaceWorker' | 'protectWorker' | 'unprotectWorker' }
  | { action: 'stopHost'; force: boolean }
  | { action: 'rebootPool' | 'resumePool' | 'rebootWorker' | 'keepWorker' | 'startHost' | 'evacuateHost' }
);
