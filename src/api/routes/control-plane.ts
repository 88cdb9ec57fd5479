import { z } from 'zod';
import { DAY, MINUTE, SECOND } from '../../common/units.ts';
import {
  controlPlaneResourceSchema,
  kubeconfigResourceSchema,
  memberResourceSchema,
} from '../../model/formats/api-resources.ts';
import { type Operations, Refusal } from '../../model/ports/operations.ts';
import { rejectBody } from '../middleware/json-body.ts';
import {
  flag,
  ifMatchId,
  matchesId,
  named,
  namedList,
  nameParams,
  noQuery,
  problems,
  type Routes,
} from '../schemas.ts';

const memberList = namedList('MemberList', memberResourceSchema);

const YEAR = (365 * DAY) / SECOND;

// A certificate cannot be revoked, so none is made for longer than a year.
const seconds = z
  .int()
  .min((10 * MINUTE) / SECOND, 'a certificate lasts at least 10 minutes')
  .max(YEAR, 'a certificate lasts at most 365 days')
  .default(YEAR);

const kubeconfigBody = named('AdminKubeconfigRequest', z.strictObject({ seconds }));

export function controlPlaneRoutes(app: Routes, operations: Operations): void {
  app.get(
    '/v1/control-plane',
    {
      schema: {
        operationId: 'getControlPlane',
        summary: 'Show the control plane, if drover runs it',
        response: { 200: controlPlaneResourceSchema, ...problems },
      },
    },
    () => operations.controlPlane.status(),
  );

  app.get(
    '/v1/members',
    {
      schema: {
        operationId: 'listMembers',
        summary: "List the control plane's members",
        response: { 200: memberList, ...problems },
      },
    },
    () => ({ items: operations.controlPlane.status().members }),
  );

  app.get(
    '/v1/members/:name',
    {
      schema: {
        operationId: 'getMember',
        summary: 'Show a member',
        params: nameParams,
        response: { 200: memberResourceSchema, ...problems },
      },
    },
    ({ params }, reply) => {
      const member = operations.controlPlane.member(params.name);
      reply.header('etag', `"${member.id}"`);
      return member;
    },
  );

  app.post(
    '/v1/members/:name/replace',
    {
      preHandler: rejectBody('put options in the query, as in ?force=true'),
      schema: {
        operationId: 'replaceMember',
        summary: 'Give a member a new VM on the same etcd disk, when quorum allows',
        params: nameParams,
        headers: ifMatchId('member'),
        querystring: z.strictObject({ force: flag.describe('Skip the drain') }),
        response: { 202: memberResourceSchema, ...problems },
      },
    },
    ({ params: { name }, query, headers }, reply) => {
      if (!matchesId(headers, () => operations.controlPlane.member(name).id))
        throw new Refusal('stale', 'MemberChanged', `${name} has had a new VM meanwhile`);
      reply.code(202);
      return operations.controlPlane.replaceMember(name, query.force);
    },
  );

  const response = { 200: kubeconfigResourceSchema, ...problems };
  app.post(
    '/v1/kubeconfigs/admin',
    {
      schema: {
        operationId: 'createAdminKubeconfig',
        summary: "Make a kubeconfig for the cluster's administrator, with a certificate that expires",
        querystring: noQuery,
        body: kubeconfigBody.nullish(),
        response,
      },
    },
    ({ body }, reply) => {
      reply.header('cache-control', 'no-store');
      return operations.controlPlane.kubeconfig('admin', seconds.parse(body?.seconds));
    },
  );

  app.get(
    '/v1/kubeconfigs/oidc',
    {
      schema: {
        operationId: 'getOidcKubeconfig',
        summary: 'Show the kubeconfig for users of the OIDC issuer, which holds no secret',
        response,
      },
    },
    () => operations.controlPlane.kubeconfig('oidc', 0),
  );
}
