import { z } from 'zod';
import type { Operations } from '../../model/ports/operations.ts';
import { rejectBody } from '../middleware/json-body.ts';
import { flag, ifMatchId, nameParams, problems, type Routes, workerList } from '../schemas.ts';
import { checkIdentity } from './workers.ts';

const cancel = flag.describe('Call off the reboot instead, unless the worker has been stopped for it');
const response = { 202: workerList, ...problems };

export function rebootRoutes(app: Routes, operations: Operations): void {
  const preHandler = rejectBody('put options in the query, as in ?cancel=true');

  app.post(
    '/v1/workers/:name/reboot',
    {
      preHandler,
      schema: {
        operationId: 'rebootWorker',
        summary: 'Drain and restart a worker',
        params: nameParams,
        headers: ifMatchId('worker'),
        querystring: z.strictObject({ force: flag.describe('Skip the drain'), cancel }),
        response,
      },
    },
    ({ params, query, headers }, reply) => {
      checkIdentity(operations, params.name, headers);
      reply.code(202);
      return { items: operations.reboot('worker', params.name, query) };
    },
  );

  app.post(
    '/v1/pools/:name/reboot',
    {
      preHandler,
      schema: {
        operationId: 'rebootPool',
        summary: "Drain and restart a pool's workers, one at a time",
        params: nameParams,
        querystring: z.strictObject({ cancel }),
        response,
      },
    },
    ({ params, query }, reply) => {
      reply.code(202);
      return { items: operations.reboot('pool', params.name, { ...query, force: false }) };
    },
  );
}
