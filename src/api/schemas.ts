import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { FastifyBaseLogger, FastifyInstance } from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import { z } from 'zod';
import { problemSchema, workerResourceSchema } from '../model/formats/api-resources.ts';
import { PROBLEM_TYPE } from './middleware/error-responses.ts';

// What the routes' schemas have in common.

export type Routes = FastifyInstance<
  Server,
  IncomingMessage,
  ServerResponse,
  FastifyBaseLogger,
  ZodTypeProvider
>;

/** For the operationId of a route that workers and members both have. */
export const KIND_NAMES = { worker: 'Worker', member: 'Member' };

export const nameParams = z.object({ name: z.string() });

/** For a route that changes something, so that a guess such as ?dryRun is refused rather than carried out. */
export const noQuery = z.strictObject({});

/** `?force` alone means true. */
export const flag = z
  .stringbool({ truthy: ['true', '1', ''], falsy: ['false', '0'], error: 'must be true or false' })
  .default(false)
  .meta({ type: 'boolean' });

export const problems = {
  default: { description: 'A problem', content: { [PROBLEM_TYPE]: { schema: problemSchema } } },
};

/** Names a body in the OpenAPI document, once, at a module's top level. The name of a request's body ends in Request. */
export function named<Schema extends z.ZodType>(id: string, schema: Schema): Schema {
  z.globalRegistry.add(schema, { ...schema.meta(), id });
  return schema;
}

export function namedList<Item extends z.ZodType>(
  id: string,
  item: Item,
): z.ZodObject<{ items: z.ZodArray<Item> }> {
  return named(id, z.object({ items: z.array(item) }));
}

export const workerList = namedList('WorkerList', workerResourceSchema);

type IfMatch = { 'if-match'?: string };

export function ifMatchId(kind: 'worker' | 'member'): z.ZodType<IfMatch, IfMatch> {
  return z.looseObject({
    // The quotes are optional, because a shell easily strips them.
    'if-match': z
      .string()
      .regex(/^(\*|"?[\w-]+"?( *, *"?[\w-]+"?)*)$/, `must be the ${kind}'s id, or *`)
      .optional()
      .describe(`The ${kind}'s id. If another ${kind} has the name by now, the answer is 412`),
  });
}

/** Names are reused, so a request that was meant for one VM could reach its successor. */
export function matchesId(headers: IfMatch, currentId: () => string): boolean {
  const ids = headers['if-match']?.toLowerCase().match(/[\w-]+/g);
  return !ids || ids.includes(currentId());
}
