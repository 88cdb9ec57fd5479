import { z } from 'zod';
import { statusResourceSchema } from '../../model/formats/api-resources.ts';
import { type Operations, Refusal } from '../../model/ports/operations.ts';
import { named, problems, type Routes } from '../schemas.ts';

const ok = { 200: named('Health', z.object({ ok: z.boolean() })), ...problems };
const metricsText = named('Metrics', z.string());
const document = named('OpenApiDocument', z.looseObject({}));

export function systemRoutes(app: Routes, operations: Operations): void {
  app.get(
    '/healthz',
    {
      config: { access: 'open' },
      schema: { operationId: 'getLiveness', summary: 'Whether the daemon is alive', response: ok },
    },
    () => ({
      ok: true,
    }),
  );

  app.get(
    '/readyz',
    {
      config: { access: 'open' },
      schema: {
        operationId: 'getReadiness',
        summary: 'Whether the daemon has finished its first attempt to reach each service',
        response: ok,
      },
    },
    () => {
      if (operations.ready()) return { ok: true };
      throw new Refusal('unavailable', 'Starting', 'drover is still starting; try again in a moment');
    },
  );

  app.get(
    '/metrics',
    {
      schema: {
        operationId: 'getMetrics',
        summary: 'Metrics for Prometheus',
        response: {
          200: { description: 'The metrics', content: { 'text/plain': { schema: metricsText } } },
          ...problems,
        },
      },
    },
    async (_, reply) => {
      const text = await operations.metrics();
      return reply.type('text/plain; version=0.0.4; charset=utf-8').send(text);
    },
  );

  app.get(
    '/openapi.json',
    {
      schema: {
        operationId: 'getOpenApi',
        summary: 'This document',
        response: { 200: document, ...problems },
      },
    },
    () => ({ ...app.swagger() }),
  );

  app.get(
    '/v1/status',
    {
      schema: {
        operationId: 'getStatus',
        summary: 'Services, pools and warnings',
        response: { 200: statusResourceSchema, ...problems },
      },
    },
    () => operations.status(),
  );
}
