import { z } from 'zod';
import { parseQuantity } from '../../../common/kubernetes/quantity.ts';
import { SECOND } from '../../../common/units.ts';
import { MAX_REPLICAS } from '../../defaults.ts';
import { key } from '../key.ts';
import * as v from '../value-types.ts';
import { externalGrpc } from './external-grpc.ts';

const size = () => v.number(z.int().min(0).max(MAX_REPLICAS));

const resourceName = z
  .string()
  .regex(
    /^([a-z0-9.-]+\/[\w.-]+|hugepages-\d+[KMG]i)$/,
    'expected an extended resource such as nvidia.com/gpu, or hugepages-2Mi',
  );

export const poolAutoscale = z
  .strictObject({
    min: key(size().prefault(0), 'inPlace', 'The smallest size that the autoscaler may set.'),
    max: key(size(), 'inPlace', 'The largest size that the autoscaler may set.'),
    by: key(
      v.oneOf('drover', 'cluster-autoscaler').prefault('drover'),
      'inPlace',
      'Which autoscaler sizes the pool: drover or cluster-autoscaler.',
    ),
    priority: key(
      v.number(z.int()).prefault(0),
      'inPlace',
      'With `expander: priority`, the pool with the highest value grows.',
    ),
    resources: key(
      z
        .record(
          resourceName,
          v.parsed('a quantity such as 1 or 512Mi', (text) => parseQuantity('', text)),
        )
        .prefault({}),
      'inPlace',
      'Extended resources that a new worker will offer.',
    ),
  })
  .refine(({ min, max }) => min <= max, { path: ['min'], message: 'must not be more than max' });

const wait = (fallback: string, description: string) =>
  key(v.duration(0).prefault(fallback), 'inPlace', description);

export const autoscaler = z.strictObject({
  externalGrpc: key(externalGrpc.optional(), 'restart', 'Serve the stock cluster-autoscaler. Default: off.'),
  expander: key(
    v.oneOf('least-waste', 'least-nodes', 'most-pods', 'priority', 'random').prefault('least-waste'),
    'inPlace',
    'How to choose the pool that grows: least-waste, least-nodes, most-pods, priority or random.',
  ),
  balanceSimilarNodeGroups: key(
    z.boolean().prefault(false),
    'inPlace',
    'Spread growth over pools whose workers are the same size and suit the same pods.',
  ),
  newPodScaleUpDelay: wait('0s', 'How old a pending pod must be before a pool grows for it.'),
  maxNodeProvisionTime: key(
    v.duration(SECOND).prefault('15m'),
    'inPlace',
    'How long the autoscaler counts on a new worker that is not yet Ready.',
  ),
  maxTotalUnreadyPercentage: key(
    v.number(z.number().min(0).max(100)).prefault(45),
    'inPlace',
    'Autoscaling halts when the unready Nodes exceed both this percentage and okTotalUnreadyCount.',
  ),
  okTotalUnreadyCount: key(
    v.number(z.int().min(0)).prefault(3),
    'inPlace',
    'This many unready Nodes never halt autoscaling.',
  ),
  scaleDownUtilizationThreshold: key(
    v.number(z.number().min(0).max(1)).prefault(0.5),
    'inPlace',
    'A worker may be removed when its pods request less than this share of both its CPU and its memory.',
  ),
  scaleDownUnneededTime: wait('10m', 'How long a Ready worker must be unneeded before it is removed.'),
  scaleDownUnreadyTime: wait('20m', 'How long an unready worker must be unneeded before it is removed.'),
  scaleDownDelayAfterAdd: wait('10m', 'How long scale-down waits after a pool has grown.'),
  scaleDownDelayAfterDelete: wait('0s', 'How long scale-down waits after a pool has shrunk.'),
  scaleDownDelayAfterFailure: wait('3m', 'How long scale-down waits after a removal has failed.'),
  maxEmptyBulkDelete: key(
    v.number(z.int().min(1)).prefault(10),
    'inPlace',
    'How many empty workers may be leaving at once.',
  ),
  skipNodesWithLocalStorage: key(
    z.boolean().prefault(true),
    'inPlace',
    'Never remove a worker that has a pod with a hostPath, or with an emptyDir on disk.',
  ),
  skipNodesWithSystemPods: key(
    z.boolean().prefault(true),
    'inPlace',
    'Never remove a worker that has a kube-system pod with no disruption budget.',
  ),
});
