import { z } from 'zod';
import { problems, type Routes } from '../schemas.ts';

export function accessRoutes(app: Routes): void {
  app.get(
    '/v1/access',
    {
      schema: {
        summary: 'Whether the caller may change things, or only read',
        response: { 200: z.object({ access: z.enum(['read', 'full']) }), ...problems },
      },
    },
    ({ granted }) => ({ access: granted ?? 'full' }),
  );
}
