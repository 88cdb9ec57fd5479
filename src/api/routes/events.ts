import { z } from 'zod';
import { eventListSchema, eventResourceSchema } from '../../model/formats/api-resources.ts';
import type { Operations } from '../../model/ports/operations.ts';
import { STREAM_TYPE, streamEvents } from '../event-stream.ts';
import { BadRequest } from '../middleware/json-body.ts';
import { named, problems, type Routes } from '../schemas.ts';

const MAX_EVENTS = 1000;

const wholeNumber = z
  .string()
  .regex(/^\d{1,15}$/, 'must be a whole number')
  .transform(Number);

const NOT_A_TIME = 'must be a time such as 2030-01-31T08:00:00Z';

/** Spelt as events spell theirs, so that the two compare as text. */
const time = z.iso
  .datetime({ offset: true, error: NOT_A_TIME })
  .transform((text) => new Date(text).toISOString())
  .refine((text) => /^\d/.test(text), NOT_A_TIME);

const querystring = z.strictObject({
  name: z
    .string()
    .optional()
    .describe('Only events about this worker, member, pool, host, image or component'),
  kind: eventResourceSchema.shape.kind.optional().describe('Only events about this kind of thing'),
  type: eventResourceSchema.shape.type.optional().describe('Only those that are Normal, or a Warning'),
  since: time.optional().describe('Only events from this time on'),
  before: wholeNumber.optional().describe('Only events before this id, to page backwards'),
  after: wholeNumber.optional().describe('Start after this id, and not at the newest events'),
  limit: wholeNumber
    .pipe(z.number().min(1).max(MAX_EVENTS))
    .optional()
    .describe(`How many to list, up to ${MAX_EVENTS}; 100 if not given`),
});

const eventStream = named(
  'EventStream',
  z.string().describe('Server-sent events, each with an Event as its data'),
);

export function eventRoutes(app: Routes, operations: Operations): void {
  app.get(
    '/v1/events',
    {
      exposeHeadRoute: false,
      schema: {
        operationId: 'listEvents',
        summary: `List events, or stream them with Accept: ${STREAM_TYPE}`,
        querystring,
        headers: z.looseObject({ 'last-event-id': wholeNumber.optional() }),
        response: {
          200: {
            description: 'Events, oldest first',
            content: {
              'application/json': { schema: eventListSchema },
              [STREAM_TYPE]: { schema: eventStream },
            },
          },
          ...problems,
        },
      },
    },
    ({ query: { after, limit = 100, ...filter }, headers }, reply) => {
      if (headers.accept?.toLowerCase().includes(STREAM_TYPE)) {
        if (filter.before !== undefined) throw new BadRequest('InvalidQuery', 'a stream takes no "before"');
        streamEvents(reply.hijack().raw, operations, { ...filter, after: headers['last-event-id'] ?? after });
        return;
      }
      const prunedThrough = operations.eventsPrunedThrough();
      const gap = after !== undefined && after < prunedThrough;
      // One more than is asked for, to learn whether there are more.
      const found = operations.events({ ...filter, after, limit: limit + 1 });
      const items = after === undefined ? found.slice(-limit) : found.slice(0, limit);
      reply.send({ items, more: found.length > limit, ...(gap && { prunedThrough }) });
    },
  );
}
