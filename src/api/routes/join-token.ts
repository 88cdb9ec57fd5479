import { joinTokenResourceSchema } from '../../model/formats/api-resources.ts';
import type { Operations } from '../../model/ports/operations.ts';
import { rejectBody } from '../middleware/json-body.ts';
import { noQuery, problems, type Routes } from '../schemas.ts';

const response = { 200: joinTokenResourceSchema, ...problems };

export function tokenRoutes(app: Routes, operations: Operations): void {
  app.get(
    '/v1/join-token',
    {
      config: { access: 'full' },
      schema: { operationId: 'getJoinToken', summary: 'Show the shared join token', response },
    },
    (_, reply) => {
      reply.header('cache-control', 'no-store');
      return operations.joinToken();
    },
  );

  app.post(
    '/v1/join-token/rotate',
    {
      preHandler: rejectBody(),
      schema: {
        operationId: 'rotateJoinToken',
        summary: 'Rotate the shared join token',
        querystring: noQuery,
        response,
      },
    },
    () => operations.rotateJoinToken(),
  );
}
