import { z } from 'zod';
import { DAY, MINUTE, SECOND } from '../../common/units.ts';
import { componentResourceSchema, kubeconfigResourceSchema } from '../../model/formats/api-resources.ts';
import type { Operations } from '../../model/ports/operations.ts';
import { rejectBody } from '../middleware/json-body.ts';
import { named, namedList, nameParams, noQuery, problems, type Routes } from '../schemas.ts';

const uninstalled = named(
  'UninstalledComponent',
  z.object({ name: z.string(), left: z.array(z.string()).describe('What was kept') }),
);

const componentList = namedList('ComponentList', componentResourceSchema);

// The API server gives no token for less than ten minutes.
const seconds = z
  .int()
  .min((10 * MINUTE) / SECOND, 'a token lasts at least 10 minutes')
  .max((365 * DAY) / SECOND, 'a token lasts at most 365 days')
  .default(DAY / SECOND);

const kubeconfigBody = named('AccountKubeconfigRequest', z.strictObject({ seconds }));

export function componentRoutes(app: Routes, operations: Operations): void {
  app.get(
    '/v1/components',
    {
      schema: {
        operationId: 'listComponents',
        summary: 'List cluster components',
        response: { 200: componentList, ...problems },
      },
    },
    () => ({ items: operations.components.list() }),
  );

  app.get(
    '/v1/components/:name',
    {
      schema: {
        operationId: 'getComponent',
        summary: 'Show a component',
        params: nameParams,
        response: { 200: componentResourceSchema, ...problems },
      },
    },
    ({ params }) => operations.components.get(params.name),
  );

  app.post(
    '/v1/components/:name/adopt',
    {
      preHandler: rejectBody(),
      schema: {
        operationId: 'adoptComponent',
        summary: 'Take over a component that something else installed',
        params: nameParams,
        querystring: noQuery,
        response: { 202: componentResourceSchema, ...problems },
      },
    },
    async ({ params }, reply) => reply.code(202).send(await operations.components.adopt(params.name)),
  );

  app.delete(
    '/v1/components/:name',
    {
      preHandler: rejectBody(),
      schema: {
        operationId: 'uninstallComponent',
        summary: 'Uninstall a component that is no longer enabled',
        params: nameParams,
        querystring: noQuery,
        response: {
          200: uninstalled,
          ...problems,
        },
      },
    },
    ({ params }) => operations.components.uninstall(params.name),
  );

  app.post(
    '/v1/accounts/:name/kubeconfig',
    {
      schema: {
        operationId: 'createAccountKubeconfig',
        summary: 'Make a kubeconfig for an access account, with a token that expires',
        params: nameParams,
        querystring: noQuery,
        body: kubeconfigBody.nullish(),
        response: { 200: kubeconfigResourceSchema, ...problems },
      },
    },
    ({ params, body }, reply) => {
      reply.header('cache-control', 'no-store');
      return operations.components.kubeconfig(params.name, seconds.parse(body?.seconds));
    },
  );
}
