import { journalResourceSchema } from '../../model/formats/api-resources.ts';
import type { Operations } from '../../model/ports/operations.ts';
import { KIND_NAMES, nameParams, problems, type Routes } from '../schemas.ts';

export function journalRoutes(app: Routes, operations: Operations): void {
  for (const kind of ['worker', 'member'] as const) {
    app.get(
      `/v1/${kind}s/:name/journal`,
      {
        // Like the console, it may hold secrets.
        config: { access: 'full' },
        schema: {
          operationId: `get${KIND_NAMES[kind]}Journal`,
          summary: `The end of the kubelet's or agent's journal, if the ${kind} failed to join`,
          params: nameParams,
          response: { 200: journalResourceSchema, ...problems },
        },
      },
      ({ params: { name } }, reply) => {
        const { id } = kind === 'worker' ? operations.worker(name) : operations.controlPlane.member(name);
        reply.header('cache-control', 'no-store');
        return { id, lines: operations.journal(id) };
      },
    );
  }
}
