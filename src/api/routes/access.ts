import { z } from 'zod';
import { named, problems, type Routes } from '../schemas.ts';

const access = named(
  'Access',
  z.object({
    access: z.enum(['read', 'full']),
    name: z.string().optional().describe('Of a named token'),
    scale: z.array(z.string()).optional().describe('The pools that a named token may scale, besides reading'),
  }),
);

export function accessRoutes(app: Routes): void {
  app.get(
    '/v1/access',
    {
      schema: {
        operationId: 'getAccess',
        summary: 'What the caller may do',
        response: { 200: access, ...problems },
      },
    },
    ({ granted }) => granted ?? { access: 'full' as const },
  );
}
