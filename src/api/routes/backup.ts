import { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { z } from 'zod';
import { withBufferGc } from '../../common/buffer-gc.ts';
import { BACKUP_TYPE } from '../../model/formats/backup.ts';
import type { Operations } from '../../model/ports/operations.ts';
import { rejectBody } from '../middleware/json-body.ts';
import { flag, named, problems, type Routes } from '../schemas.ts';

const archiveBody = named('BackupArchive', z.unknown().meta({ type: 'string', format: 'binary' }));

/** The config's secrets open hypervisors and BMCs, which no token does, so only the socket gives them out. */
export function backupRoutes(app: Routes, operations: Operations, onSocket: boolean): void {
  // A POST, so that it takes full access and leaves an event that names the caller.
  app.post(
    '/v1/backup',
    {
      preHandler: rejectBody('put options in the query, as in ?skipSnapshots=true'),
      schema: {
        operationId: 'createBackup',
        summary:
          'A backup of the state as a tar archive. On the socket it has the config and its secrets too',
        querystring: z.strictObject({ skipSnapshots: flag.describe("Leave out etcd's snapshots") }),
        response: {
          200: { description: 'The archive', content: { [BACKUP_TYPE]: { schema: archiveBody } } },
          ...problems,
        },
      },
    },
    ({ query }, reply) => {
      const archive = Readable.from(
        operations.backup({ snapshots: !query.skipSnapshots, config: onSocket }),
        {
          objectMode: false,
        },
      );
      // Fastify deals with a stream that fails.
      withBufferGc(() => finished(archive)).catch(() => {});
      return reply.type(BACKUP_TYPE).header('cache-control', 'no-store').send(archive);
    },
  );
}
