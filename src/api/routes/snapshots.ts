import { z } from 'zod';
import {
  restoreResourceSchema,
  snapshotListSchema,
  takenSnapshotSchema,
} from '../../model/formats/api-resources.ts';
import type { Operations } from '../../model/ports/operations.ts';
import { rejectBody } from '../middleware/json-body.ts';
import { named, noQuery, problems, type Routes } from '../schemas.ts';

const restoreBody = named(
  'RestoreRequest',
  z.strictObject({
    from: z.string().min(1).max(253).describe('A snapshot, a member, or an etcd disk that was kept'),
    dryRun: z.boolean().default(false).describe('Only verify it, and say what would be replaced'),
  }),
);

// These answer only when their work has ended. The server limits how long a request takes to arrive, and nothing more.

export function snapshotRoutes(app: Routes, operations: Operations): void {
  app.get(
    '/v1/snapshots',
    {
      schema: {
        operationId: 'listSnapshots',
        summary: 'List etcd snapshots, on the host and in S3, oldest first',
        response: { 200: snapshotListSchema, ...problems },
      },
    },
    () => operations.controlPlane.snapshots(),
  );

  app.post(
    '/v1/snapshots',
    {
      preHandler: rejectBody(),
      schema: {
        operationId: 'createSnapshot',
        summary: 'Take an etcd snapshot; answers once it is verified, which can take minutes',
        querystring: noQuery,
        response: { 200: takenSnapshotSchema, ...problems },
      },
    },
    () => operations.controlPlane.snapshot(),
  );

  app.post(
    '/v1/restore',
    {
      schema: {
        operationId: 'restoreCluster',
        summary: 'Restore the cluster; answers once the source is verified, which can take minutes',
        querystring: noQuery,
        body: restoreBody,
        response: { 200: restoreResourceSchema, 202: restoreResourceSchema, ...problems },
      },
    },
    async ({ body: { from, dryRun } }, reply) => {
      const restore = await operations.controlPlane.restore(from, dryRun);
      return reply.code(dryRun ? 200 : 202).send(restore);
    },
  );
}
