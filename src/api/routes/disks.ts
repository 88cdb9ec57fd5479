import { z } from 'zod';
import { diskResourceSchema } from '../../model/formats/api-resources.ts';
import type { Operations } from '../../model/ports/operations.ts';
import { rejectBody } from '../middleware/json-body.ts';
import { flag, namedList, nameParams, problems, type Routes } from '../schemas.ts';

const diskList = namedList('DiskList', diskResourceSchema);

const host = z.string().optional().describe('Needed only if two hosts have a disk of this name');
const response = { 200: diskResourceSchema, ...problems };

export function diskRoutes(app: Routes, operations: Operations): void {
  app.get(
    '/v1/disks',
    {
      schema: {
        operationId: 'listDisks',
        summary: 'List the data disks of the hosts that can be reached',
        response: { 200: diskList, ...problems },
      },
    },
    () => ({ items: operations.disks() }),
  );

  app.get(
    '/v1/disks/:name',
    {
      schema: {
        operationId: 'getDisk',
        summary: 'Show a data disk',
        params: nameParams,
        querystring: z.strictObject({ host }),
        response,
      },
    },
    ({ params, query }) => operations.disk(params.name, query.host),
  );

  app.delete(
    '/v1/disks/:name',
    {
      preHandler: rejectBody('put options in the query, as in ?force=true'),
      schema: {
        operationId: 'deleteDisk',
        summary: 'Delete a retained disk that is not in use, with its data',
        params: nameParams,
        querystring: z.strictObject({ host, force: flag.describe('Even if a PersistentVolume lies on it') }),
        response,
      },
    },
    ({ params, query }) => operations.deleteDisk(params.name, query),
  );
}
