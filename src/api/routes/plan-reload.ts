import { z } from 'zod';
import { formatSize, MiB } from '../../common/units.ts';
import { candidateSchema, planResourceSchema } from '../../model/formats/plan-resource.ts';
import type { Operations } from '../../model/ports/operations.ts';
import { AccessDenied } from '../middleware/error-responses.ts';
import { rejectBody } from '../middleware/json-body.ts';
import { noQuery, problems, type Routes } from '../schemas.ts';

const response = { 200: planResourceSchema, ...problems };

/** Room for a config and its files at their limits, in JSON and base64. */
const CANDIDATE_BODY_LIMIT = 16 * MiB;

const reloadHeaders = z.looseObject({
  'if-match': z
    .string()
    .regex(/^(\*|"?[0-9a-f]+"?)$/, "must be one plan's digest, or *")
    .optional(),
});

export function configRoutes(app: Routes, operations: Operations): void {
  app.get(
    '/v1/plan',
    {
      schema: {
        operationId: 'getPlan',
        summary: 'What the config file, as it now stands, would change',
        response,
      },
    },
    async (_, reply) => {
      const plan = await operations.plan();
      // Not cacheable: the steps follow the live state, while the digest stays the same.
      reply.header('etag', `"${plan.digest}"`).header('cache-control', 'no-store');
      return plan;
    },
  );

  app.post(
    '/v1/plan',
    {
      bodyLimit: CANDIDATE_BODY_LIMIT,
      // The usual answer names the limit of every other route.
      errorHandler: (error) => {
        if (error.code !== 'FST_ERR_CTP_BODY_TOO_LARGE') throw error;
        throw new AccessDenied(
          413,
          'BodyTooLarge',
          `the body is larger than the limit of ${formatSize(CANDIDATE_BODY_LIMIT)}`,
        );
      },
      schema: {
        operationId: 'planCandidate',
        summary: 'What a config that is not installed would change',
        querystring: noQuery,
        body: candidateSchema,
        response,
      },
    },
    (request) => {
      const candidate = request.body;
      // The request's event would quote it, and a config or its files may hold a secret.
      Reflect.set(request, 'body', undefined);
      return operations.plan(candidate);
    },
  );

  app.post(
    '/v1/reload',
    {
      preHandler: rejectBody('send a digest as If-Match'),
      schema: {
        operationId: 'reloadConfig',
        summary: 'Apply the config file',
        querystring: noQuery,
        headers: reloadHeaders,
        response,
      },
    },
    ({ headers }) => operations.reload(headers['if-match']?.match(/[0-9a-f]+/)?.[0]),
  );
}
