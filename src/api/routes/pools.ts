import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { type PoolResource, poolResourceSchema } from '../../model/formats/api-resources.ts';
import type { Operations } from '../../model/ports/operations.ts';
import { rejectBody } from '../middleware/json-body.ts';
import {
  flag,
  named,
  namedList,
  nameParams,
  noQuery,
  problems,
  type Routes,
  workerList,
} from '../schemas.ts';

const poolList = namedList('PoolList', poolResourceSchema);

const WHOLE = 'must be a whole number, 0 or more, without quotes';

const scaleBody = named(
  'ScaleRequest',
  z.strictObject(
    { replicas: z.int(WHOLE).min(0, WHOLE) },
    { error: ({ code }) => (code === 'invalid_type' ? 'send an object such as {"replicas": 3}' : undefined) },
  ),
);

const scaleHeaders = z.looseObject({
  // The quotes are optional, because a shell easily strips them.
  'if-match': z
    .string()
    .regex(/^(\*|"?\d+"?( *, *"?\d+"?)*)$/, 'must be an ETag of the pool, such as "3", or *')
    .optional(),
});

export const rollQuery = z
  .strictObject({
    all: flag.describe('Replace the workers that are up to date too'),
    cancel: flag.describe('Call off the replacements that were asked for instead'),
  })
  .refine(({ all, cancel }) => !(all && cancel), 'give either all or cancel');

export function poolRoutes(app: Routes, operations: Operations): void {
  app.get(
    '/v1/pools',
    { schema: { operationId: 'listPools', summary: 'List pools', response: { 200: poolList, ...problems } } },
    () => ({ items: operations.pools() }),
  );

  app.get(
    '/v1/pools/:name',
    {
      schema: {
        operationId: 'getPool',
        summary: 'Show a pool',
        params: nameParams,
        response: { 200: poolResourceSchema, ...problems },
      },
    },
    ({ params }, reply) => withEtag(reply, operations.pool(params.name)),
  );

  app.put(
    '/v1/pools/:name/scale',
    {
      // Named tokens get here, so an option that forces or deletes anything belongs on another route.
      config: { access: 'scale' },
      schema: {
        operationId: 'scalePool',
        summary: 'Set the size of a pool, from a body such as {"replicas": 3}',
        params: nameParams,
        querystring: noQuery,
        headers: scaleHeaders,
        body: scaleBody,
        response: { 202: poolResourceSchema, ...problems },
      },
    },
    (request, reply) => {
      const { headers, body } = request;
      const { name } = request.params;
      const generation = requiredGeneration(headers['if-match'], operations.pool(name));
      const pool = operations.scale(name, body.replicas, generation, request.caller());
      reply.code(202).header('location', `/v1/pools/${encodeURIComponent(name)}`);
      return withEtag(reply, pool);
    },
  );

  app.post(
    '/v1/pools/:name/roll',
    {
      preHandler: rejectBody('put options in the query, as in ?all=true'),
      schema: {
        operationId: 'rollPool',
        summary: 'Replace the workers that are out of date, within the rollout limits',
        params: nameParams,
        querystring: rollQuery,
        response: { 202: workerList, ...problems },
      },
    },
    ({ params, query }, reply) => {
      reply.code(202);
      return {
        items: query.cancel ? operations.cancelRoll(params.name) : operations.roll(params.name, query.all),
      };
    },
  );

  for (const [verb, summary] of [
    ['pause', 'Stop making, starting, draining and repairing the workers of a pool'],
    ['resume', 'Manage a paused pool again'],
  ]) {
    const response = { 200: poolResourceSchema, ...problems };
    app.post(
      `/v1/pools/:name/${verb}`,
      {
        preHandler: rejectBody(),
        schema: { operationId: `${verb}Pool`, summary, params: nameParams, querystring: noQuery, response },
      },
      ({ params }, reply) => withEtag(reply, operations.pause(params.name, verb === 'pause')),
    );
  }
}

function withEtag(reply: FastifyReply, pool: PoolResource): PoolResource {
  reply.header('etag', `"${pool.generation}"`);
  return pool;
}

/** If-Match may list several tags, of which one has to match. */
function requiredGeneration(ifMatch: string | undefined, pool: PoolResource): number | undefined {
  const listed = ifMatch?.match(/\d+/g)?.map(Number) ?? [];
  return listed.includes(pool.generation) ? pool.generation : listed[0];
}
