import { z } from 'zod';
import { actionPreviewSchema } from '../../model/formats/action-preview.ts';
import type { Operations } from '../../model/ports/operations.ts';
import { flag, named, nameParams, noQuery, problems, type Routes } from '../schemas.ts';
import { rollQuery } from './pools.ts';

const common = {
  params: nameParams,
  response: { 200: named('ActionPreview', actionPreviewSchema), ...problems },
};

const WITHOUT_OPTIONS = [
  ['rebootPool', 'pools/:name/reboot', 'a reboot of the pool'],
  ['resumePool', 'pools/:name/resume', 'resuming the pool'],
  ['rebootWorker', 'workers/:name/reboot', 'a reboot of the worker'],
  ['keepWorker', 'workers/:name/keep', "calling off the worker's drain or replacement"],
  ['replaceWorker', 'workers/:name/replace', 'replacing the worker'],
  ['protectWorker', 'workers/:name/protect', 'protecting the worker'],
  ['unprotectWorker', 'workers/:name/unprotect', "ending the worker's protection"],
  ['startHost', 'hosts/:name/start', 'starting the host'],
  ['evacuateHost', 'hosts/:name/evacuate', 'evacuating the host'],
] as const;

function about(action: string, what: string): { operationId: string; summary: string } {
  const operationId = `preview${action.replace(/^./, (letter) => letter.toUpperCase())}`;
  return { operationId, summary: `Show what ${what} would do, and to which workers` };
}

/** Each lies under the path of its request, and is refused as that would be. */
export function actionPreviewRoutes(app: Routes, operations: Operations): void {
  app.get(
    '/v1/pools/:name/roll/preview',
    { schema: { ...about('rollPool', 'a roll of the pool'), ...common, querystring: rollQuery } },
    ({ params, query }) => operations.previewAction({ action: 'rollPool', ...params, ...query }),
  );

  const size = z.string().regex(/^\d{1,15}$/, 'must be a whole number, 0 or more');
  const scaleQuery = z.strictObject({ replicas: size.transform(Number).describe('The size to try') });
  app.get(
    '/v1/pools/:name/scale/preview',
    { schema: { ...about('scalePool', 'another size of the pool'), ...common, querystring: scaleQuery } },
    ({ params, query }) => operations.previewAction({ action: 'scalePool', ...params, ...query }),
  );

  const deleteQuery = z.strictObject({ shrink: flag.describe('With its pool made one smaller') });
  app.get(
    '/v1/workers/:name/delete/preview',
    { schema: { ...about('deleteWorker', 'deleting the worker'), ...common, querystring: deleteQuery } },
    ({ params, query }) => operations.previewAction({ action: 'deleteWorker', ...params, ...query }),
  );

  const stopQuery = z.strictObject({ force: flag.describe('With no drains') });
  app.get(
    '/v1/hosts/:name/stop/preview',
    { schema: { ...about('stopHost', 'stopping the host'), ...common, querystring: stopQuery } },
    ({ params, query }) => operations.previewAction({ action: 'stopHost', ...params, ...query }),
  );

  for (const [action, path, what] of WITHOUT_OPTIONS)
    app.get(
      `/v1/${path}/preview`,
      { schema: { ...about(action, what), ...common, querystring: noQuery } },
      ({ params }) => operations.previewAction({ action, ...params }),
    );
}
