import { isDeepStrictEqual } from 'node:util';
import { formatDuration, MINUTE } from '../../common/units.ts';
import type { PoolConfig } from '../../config/config.ts';
import { HOST_LABELS } from '../../guest/node-labels.ts';
import type { NewEvent, PoolRecord } from '../../model/formats/records.ts';
import { HOSTNAME_LABEL } from '../../model/kubernetes/label-selectors.ts';
import type { Workload, WorkloadPod } from '../../model/kubernetes/workload.ts';
import type { NodeView } from '../../model/ports/cluster.ts';
import type { PlanSubject } from '../effects.ts';
import type { Pass } from '../pass.ts';
import { availableHosts } from '../plan/host/state.ts';
import { type HostCapacity, needsOf } from '../plan/placement/capacity.ts';
import { autoscaleFloor } from '../plan/pool/schedule.ts';
import { eventFor, type ObservedWorker } from '../plan/worker/observed-worker.ts';
import { Bin, BinPacker, nodeMismatch } from './bin-packing.ts';
import { GUESSED_LABELS, type NodeTemplate, nodeTemplateOf, shapeOf } from './node-template.ts';

/** The prefix of the autoscaler's timers. */
export const TIMER_PREFIX = 'autoscale/';
export const AUTOSCALER_SUBJECT: PlanSubject = {
  key: 'system/autoscaler',
  kind: 'system',
  name: 'autoscaler',
};

/** Taints that a new Node loses by itself. */
/** Every worker has these labels, though in a pool of several hosts their values are not known beforehand. */
const UNKNOWN_HOST = Object.fromEntries(HOST_LABELS.map((key) => [key, '']));
const STARTUP_TAINT = /not-ready$|uninitialized$|network-unavailable$|^(startup|ignore)-taint\./;
/** How long a new Node is given to gain the labels that the others have. */
const LABEL_GRACE = MINUTE;

/** A pool, as the autoscaler finds it. */
export interface NodeGroupState {
  pool: PoolConfig;
  record: PoolRecord;
  template: NodeTemplate;
  /** Its active workers, those that are leaving too. */
  activeWorkers: ObservedWorker[];
  remaining: ObservedWorker[];
  /** Workers that are not ready for pods yet, each with the time since when it is expected. */
  upcoming: Map<ObservedWorker, number>;
  /** How many workers its size includes that have no record yet, but are expected to come. */
  uncreated: number;
  /** Why it cannot be relied on to add a worker, if it cannot. */
  scaleUpBlocker: string | undefined;
}

/** A pool that drover autoscales. Its schedule may have raised `limits.min`. */
export type AutoscaledGroup = NodeGroupState & { limits: NonNullable<PoolConfig['autoscale']> };

/** The cluster's Nodes plus the upcoming workers, in which scheduling is simulated. */
export interface ClusterSnapshot {
  pass: Pass;
  workload: Workload;
  groups: AutoscaledGroup[];
  /** Of every Node that is up, by name. */
  bins: Map<string, Bin>;
  /** The Nodes that take pods now. */
  existingNodes: BinPacker;
  upcomingNodes: BinPacker;
  /** A new worker with its DaemonSets' pods. */
  templateBin(group: NodeGroupState): Bin;
}

export function timerStart(pass: Pass, key: string): number {
  return pass.since(TIMER_PREFIX + key);
}

/** Reports an event once, in the first pass that has this subject, reason and `about`. */
export function reportOnce(
  pass: Pass,
  subject: PlanSubject,
  about: string,
  event: Omit<NewEvent, 'kind' | 'name'>,
): void {
  const { reason, message, type } = event;
  pass.oneTimeEvents.set(`${subject.key}/${reason}/${about}`, eventFor(subject, reason, message, type));
}

export function nodeGroupStateOf(
  pass: Pass,
  pool: PoolConfig,
  record: PoolRecord,
  activeWorkers: ObservedWorker[],
  capacities: ReadonlyMap<string, HostCapacity>,
): NodeGroupState {
  const template = nodeTemplateOf(pass.config, pool, record);
  const remaining = activeWorkers.filter(({ worker }) => !worker.removal);
  const provisionTimeout = pass.config.autoscaler.maxNodeProvisionTime;
  const late = `after ${formatDuration(provisionTimeout)}`;
  const upcoming = new Map<ObservedWorker, number>();
  let scaleUpBlocker = record.paused ? 'it is paused' : undefined;
  for (const observed of record.paused ? [] : remaining) {
    const { worker, subject, hostStopped } = observed;
    // A worker whose host is stopped is neither upcoming nor late.
    if (hostStopped) continue;
    if (worker.readyAt !== undefined && !isWarmingUp(pass, observed, template, worker.readyAt)) continue;
    const began = timerStart(pass, `coming/${worker.id}`);
    const shortage =
      !worker.spec && capacities.get(worker.slot.host)?.shortage(needsOf(pass.config, pool, worker));
    if (worker.failure) scaleUpBlocker = `${subject.name} has failed`;
    else if (shortage) scaleUpBlocker = `${subject.name} has no room: ${shortage.message}`;
    else if (pass.reached(began + provisionTimeout)) scaleUpBlocker = `${subject.name} is not Ready ${late}`;
    else upcoming.set(observed, began);
  }
  let uncreated = record.paused ? 0 : Math.max(0, record.replicas - remaining.length);
  if (uncreated > 0 && pass.reached(timerStart(pass, `short/${pool.name}`) + provisionTimeout)) {
    scaleUpBlocker = `it is short of its size ${late}`;
    uncreated = 0;
  }
  if (availableHosts(pass, pool).length === 0) scaleUpBlocker ??= 'none of its hosts is active and in view';
  return { pool, record, template, activeWorkers, remaining, upcoming, uncreated, scaleUpBlocker };
}

/** Ready, but its network, device plugins or labels are still to come. */
function isWarmingUp(
  pass: Pass,
  { node, staleness }: ObservedWorker,
  template: NodeTemplate,
  readyAt: number,
): boolean {
  const until = readyAt + pass.config.autoscaler.maxNodeProvisionTime;
  if (!node?.ready || node.unschedulable || pass.now >= until || staleness.edited.length > 0) return false;
  const lacksResource = Object.entries(template.allocatable).some(
    ([name, amount]) => name.includes('/') && amount > 0 && !node.resources?.allocatable[name],
  );
  if (lacksResource || node.taints.some(({ key }) => STARTUP_TAINT.test(key))) return !pass.reached(until);
  // A guessed label may never come.
  const lacksLabel = Object.keys(template.labels).some(
    (key) => !(key in node.labels) && !GUESSED_LABELS.has(key),
  );
  return lacksLabel && !pass.reached(readyAt + LABEL_GRACE);
}

/** Records a template of the pool's Nodes: the oldest one's resources, and the labels that all of them share. */
export function recordNodeTemplate(pass: Pass, { pool, record, remaining, upcoming }: NodeGroupState): void {
  const samples = remaining
    .filter(
      (observed) =>
        observed.node?.ready &&
        !upcoming.has(observed) &&
        !observed.worker.update &&
        observed.staleness.edited.length === 0,
    )
    .sort((a, b) => a.worker.createdAt - b.worker.createdAt)
    .flatMap(({ node }) => node ?? []);
  const [oldest] = samples;
  if (!oldest?.resources?.allocatable.pods) return;
  const shared = Object.entries(oldest.labels).filter(
    ([key, value]) => value !== oldest.name && samples.every(({ labels }) => labels[key] === value),
  );
  const learnt = { shape: shapeOf(pool), labels: Object.fromEntries(shared), ...oldest.resources };
  if (!isDeepStrictEqual(learnt, record.learnt)) pass.changePool(pool.name, () => ({ learnt }));
}

/** `groups` are all pools, since a pod may as well wait for a worker that was asked for by hand. */
export function snapshotOf(
  pass: Pass,
  workload: Workload,
  nodes: Iterable<NodeView>,
  groups: NodeGroupState[],
): ClusterSnapshot {
  const upcomingBin = ({ template }: NodeGroupState, name = '', pods: readonly WorkloadPod[] = []): Bin => {
    const labels = { ...UNKNOWN_HOST, ...template.labels, [HOSTNAME_LABEL]: name };
    const nodeInfo = { ...template, name, labels };
    const daemonSets = workload.daemonSets.filter(
      (requirements) => !nodeMismatch(nodeInfo, requirements, workload.volumeAffinity),
    );
    const others = pods.filter(({ owner }) => owner !== 'daemonSet');
    return new Bin(nodeInfo, workload.volumeAffinity, others, daemonSets);
  };
  const upcomingNodes: [since: number, bin: Bin][] = [];
  const [arriving, leaving] = [new Set<string>(), new Set<string>()];
  for (const group of groups.toSorted((a, b) => scaledUpAt(a) - scaledUpAt(b))) {
    for (const [{ subject, node }, began] of group.upcoming) {
      upcomingNodes.push([began, upcomingBin(group, subject.name, node && workload.podsOn(node.name))]);
      if (node) arriving.add(node.name);
    }
    for (let count = 0; count < group.uncreated; count++) upcomingNodes.push([pass.now, upcomingBin(group)]);
    for (const { worker, node } of group.activeWorkers) if (node && worker.removal) leaving.add(node.name);
  }
  const bins = new Map<string, Bin>();
  const existingNodes: Bin[] = [];
  for (const node of nodes) {
    if (arriving.has(node.name) || leaving.has(node.name)) continue;
    const nodeInfo = { ...node, allocatable: node.resources?.allocatable ?? {} };
    const bin = new Bin(nodeInfo, workload.volumeAffinity, workload.podsOn(node.name));
    bins.set(node.name, bin);
    if (node.ready && !node.unschedulable) existingNodes.push(bin);
  }
  return {
    pass,
    workload,
    groups: groups.flatMap((group) => {
      const limits = group.pool.autoscale;
      if (limits?.by !== 'drover') return [];
      return { ...group, limits: { ...limits, min: autoscaleFloor(group.pool, group.record) } };
    }),
    bins,
    // The fullest first, so that the emptiest are left free to go.
    existingNodes: new BinPacker(existingNodes.sort((a, b) => utilization(b) - utilization(a))),
    // In the order in which they were asked for, so that each pass packs them as the one that asked did.
    upcomingNodes: new BinPacker(upcomingNodes.sort(([a], [b]) => a - b).map(([, bin]) => bin)),
    templateBin: (group) => upcomingBin(group),
  };
}

function scaledUpAt({ record }: NodeGroupState): number {
  return record.scaledAt?.up ?? 0;
}

export function utilization(bin: Bin): number {
  return Math.max(bin.used('cpu'), bin.used('memory'));
}

/** Whether it would have to run elsewhere if its node went. */
export function needsRescheduling({ owner, terminating }: WorkloadPod): boolean {
  return owner !== 'daemonSet' && owner !== 'mirror' && !terminating;
}
