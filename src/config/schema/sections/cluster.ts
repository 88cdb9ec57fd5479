import { z } from 'zod';
import { SECOND } from '../../../common/units.ts';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

export const cluster = z.strictObject({
  kubeconfig: key(
    v.text.optional(),
    'inPlace',
    'The kubeconfig that drover uses. Required, unless there is a controlPlane.',
  ),
  endpoint: key(
    v.httpsUrl.optional(),
    'rolls',
    "The API server as workers reach it. Default: the kubeconfig's.",
  ),
  join: key(
    v.oneOf('kubelet', 'kubeadm', 'k3s', 'rke2'),
    'rolls',
    'How workers join: kubelet, kubeadm, k3s or rke2.',
  ),
  supervisor: key(
    v.httpsUrl.optional(),
    'rolls',
    'Where k3s and RKE2 agents register. Default: the endpoint, on port 9345 for RKE2.',
  ),
  podCIDRs: key(
    z.array(v.cidr).optional(),
    'rolls',
    'The address ranges of pods. Default: what the cluster says.',
  ),
  serviceCIDRs: key(
    z.array(v.cidr).optional(),
    'rolls',
    'The address ranges of Services. Default: what the cluster says.',
  ),
  version: key(
    v.kubernetesVersion.optional(),
    'rolls',
    "The Kubernetes version of the workers, and of a controlPlane. Default: the API server's.",
  ),
  dns: key(z.array(v.address).optional(), 'rolls', "Pods' DNS servers. Default: what the cluster says."),
  domain: key(
    v.dnsName.optional(),
    'rolls',
    'The cluster domain. Default: what the cluster says, or cluster.local.',
  ),
});

export const bootstrap = z.strictObject({
  tokenTtl: key(
    v.duration(10 * SECOND).prefault('15m'),
    'inPlace',
    "How long a worker's join token lasts. drover extends it while the worker still needs it.",
  ),
  sharedToken: key(
    z
      .strictObject({
        rotateEvery: key(
          v.duration(SECOND).prefault('24h'),
          'inPlace',
          'How often drover replaces the shared token.',
        ),
        overlap: key(
          v.duration(0).prefault('1h'),
          'inPlace',
          'How long the old token still works after that.',
        ),
      })
      .optional(),
    'inPlace',
    'Keep one token for machines that are joined by hand.',
  ),
  knownNodes: key(
    z.array(z.strictObject({ name: v.dnsName, addresses: z.array(v.address).prefault([]) })).prefault([]),
    'inPlace',
    'Nodes that drover did not make, but whose certificates it approves. Each has `name` and `addresses`.',
  ),
});
