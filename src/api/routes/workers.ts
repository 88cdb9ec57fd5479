import { z } from 'zod';
import { workerResourceSchema } from '../../model/formats/api-resources.ts';
import { type Operations, Refusal } from '../../model/ports/operations.ts';
import { rejectBody } from '../middleware/json-body.ts';
import {
  flag,
  ifMatchId,
  matchesId,
  nameParams,
  noQuery,
  problems,
  type Routes,
  workerList,
} from '../schemas.ts';

const ifMatch = ifMatchId('worker');

export function checkIdentity(operations: Operations, name: string, headers: z.infer<typeof ifMatch>): void {
  if (matchesId(headers, () => operations.worker(name).id)) return;
  throw new Refusal(
    'stale',
    'WorkerChanged',
    `the worker that was meant has gone, and ${name} is now another one`,
  );
}

export function workerRoutes(app: Routes, operations: Operations): void {
  app.get(
    '/v1/workers',
    {
      schema: {
        operationId: 'listWorkers',
        summary: 'List workers',
        querystring: z.strictObject({ pool: z.string().optional() }),
        response: { 200: workerList, ...problems },
      },
    },
    ({ query }) => {
      if (query.pool === undefined) return { items: operations.workers() };
      // A misspelt pool is refused, not shown as empty.
      const { name } = operations.pool(query.pool);
      return { items: operations.workers().filter((worker) => worker.pool === name) };
    },
  );

  app.get(
    '/v1/workers/:name',
    {
      schema: {
        operationId: 'getWorker',
        summary: 'Show a worker',
        params: nameParams,
        response: { 200: workerResourceSchema, ...problems },
      },
    },
    ({ params }, reply) => {
      const worker = operations.worker(params.name);
      reply.header('etag', `"${worker.id}"`);
      return worker;
    },
  );

  app.delete(
    '/v1/workers/:name',
    {
      preHandler: rejectBody('put options in the query, as in ?shrink=true'),
      schema: {
        operationId: 'deleteWorker',
        summary: 'Drain and remove a worker',
        params: nameParams,
        headers: ifMatch,
        querystring: z.strictObject({
          shrink: flag.describe('Make the pool one smaller, so that nothing takes its place'),
          force: flag.describe('Go on whatever blocks the drain'),
        }),
        response: { 202: workerResourceSchema, ...problems },
      },
    },
    ({ params, query, headers }, reply) => {
      checkIdentity(operations, params.name, headers);
      reply.code(202);
      return operations.deleteWorker(params.name, query);
    },
  );

  app.post(
    '/v1/workers/:name/replace',
    {
      preHandler: rejectBody(),
      schema: {
        operationId: 'replaceWorker',
        summary: "Replace a worker, within its pool's rollout limits",
        params: nameParams,
        headers: ifMatch,
        querystring: noQuery,
        response: { 202: workerResourceSchema, ...problems },
      },
    },
    ({ params, headers }, reply) => {
      checkIdentity(operations, params.name, headers);
      reply.code(202);
      return operations.replaceWorker(params.name);
    },
  );

  const response = { 200: workerResourceSchema, ...problems };
  app.post(
    '/v1/workers/:name/keep',
    {
      preHandler: rejectBody(),
      schema: {
        operationId: 'keepWorker',
        summary: "Call off a worker's drain or replacement, without protecting it",
        params: nameParams,
        headers: ifMatch,
        querystring: noQuery,
        response,
      },
    },
    ({ params, headers }) => {
      checkIdentity(operations, params.name, headers);
      return operations.keepWorker(params.name);
    },
  );

  app.post(
    '/v1/workers/:name/protect',
    {
      preHandler: rejectBody(),
      schema: {
        operationId: 'protectWorker',
        summary: 'Keep a worker from all automatic removal, and call off its drain',
        params: nameParams,
        headers: ifMatch,
        querystring: z.strictObject({
          keepSize: flag.describe(
            'If its pool had shrunk, let another worker go instead of growing the pool again',
          ),
        }),
        response,
      },
    },
    ({ params, query, headers }) => {
      checkIdentity(operations, params.name, headers);
      return operations.protect(params.name, true, query.keepSize);
    },
  );

  app.post(
    '/v1/workers/:name/unprotect',
    {
      preHandler: rejectBody(),
      schema: {
        operationId: 'unprotectWorker',
        summary: 'End the protection of a worker',
        params: nameParams,
        headers: ifMatch,
        querystring: noQuery,
        response,
      },
    },
    ({ params, headers }) => {
      checkIdentity(operations, params.name, headers);
      return operations.protect(params.name, false);
    },
  );
}
