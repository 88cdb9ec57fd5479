import { z } from 'zod';
import { joinSchema, poolHistorySchema, poolSizeSchema } from '../../model/formats/history.ts';
import type { Operations } from '../../model/ports/operations.ts';
import { named, namedList, problems, type Routes } from '../schemas.ts';

named('PoolSize', poolSizeSchema);
named('Join', joinSchema);
const historyList = namedList('PoolHistoryList', named('PoolHistory', poolHistorySchema));

export function historyRoutes(app: Routes, operations: Operations): void {
  app.get(
    '/v1/history',
    {
      schema: {
        operationId: 'listPoolHistory',
        summary: "List each pool's sizes over the last week, and the stages of its last joins",
        querystring: z.strictObject({ pool: z.string().optional().describe('Only this pool') }),
        response: { 200: historyList, ...problems },
      },
    },
    ({ query }) => {
      const only = query.pool === undefined ? undefined : operations.pool(query.pool).name;
      return { items: operations.poolHistory().filter(({ pool }) => pool === (only ?? pool)) };
    },
  );
}
