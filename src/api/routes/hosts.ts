import { z } from 'zod';
import { hostResourceSchema, stopBlockerSchema } from '../../model/formats/api-resources.ts';
import type { Operations } from '../../model/ports/operations.ts';
import { rejectBody } from '../middleware/json-body.ts';
import { flag, named, namedList, nameParams, noQuery, problems, type Routes } from '../schemas.ts';

const hostList = namedList('HostList', hostResourceSchema);
const stopBlockerList = namedList('StopBlockerList', stopBlockerSchema);

const response = { 202: hostResourceSchema, ...problems };

const confirmation = 'must be true: a worker that still runs there would share its address with a new one';
const forgetBody = named('ForgetHostRequest', z.strictObject({ poweredOff: z.literal(true, confirmation) }));

export function hostRoutes(app: Routes, operations: Operations): void {
  app.get(
    '/v1/hosts',
    {
      schema: {
        operationId: 'listHosts',
        summary: 'List hypervisors and machines',
        response: { 200: hostList, ...problems },
      },
    },
    () => ({ items: operations.hosts() }),
  );

  app.get(
    '/v1/hosts/:name/stop-blockers',
    {
      schema: {
        operationId: 'listStopBlockers',
        summary: 'List what would block a stop of this host for good',
        params: nameParams,
        response: { 200: stopBlockerList, ...problems },
      },
    },
    ({ params }) => ({ items: operations.stopBlockers(params.name) }),
  );

  app.post(
    '/v1/hosts/:name/stop',
    {
      preHandler: rejectBody('put options in the query, as in ?force=true'),
      schema: {
        operationId: 'stopHost',
        summary: "Drain a host's workers and power them off, keeping their disks",
        params: nameParams,
        querystring: z.strictObject({ force: flag.describe('Shut them down without draining them') }),
        response,
      },
    },
    ({ params, query }, reply) => {
      reply.code(202);
      return operations.changeHost(params.name, 'stop', query.force);
    },
  );

  for (const [action, summary] of [
    ['start', 'Let a host run and take workers again'],
    ['evacuate', "Replace a host's workers elsewhere"],
  ] as const) {
    app.post(
      `/v1/hosts/:name/${action}`,
      {
        preHandler: rejectBody(),
        schema: { operationId: `${action}Host`, summary, params: nameParams, querystring: noQuery, response },
      },
      ({ params }, reply) => {
        reply.code(202);
        return operations.changeHost(params.name, action);
      },
    );
  }

  app.post(
    '/v1/hosts/:name/forget',
    {
      schema: {
        operationId: 'forgetHost',
        summary: "Give up a dead host's workers, and free their names and addresses",
        params: nameParams,
        querystring: noQuery,
        body: forgetBody,
        response,
      },
    },
    ({ params }, reply) => {
      reply.code(202);
      return operations.changeHost(params.name, 'forget');
    },
  );
}
