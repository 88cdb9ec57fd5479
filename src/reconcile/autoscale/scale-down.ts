import { pluralize } from '../../common/text.ts';
import { formatDuration } from '../../common/units.ts';
import type { WorkloadPod } from '../../model/kubernetes/workload.ts';
import type { PlanSubject } from '../effects.ts';
import { isDueForRoll } from '../plan/pool/rolling-update.ts';
import { poolSubject, resized } from '../plan/pool/sync-with-config.ts';
import { isLatecomer } from '../plan/worker/evict-once.ts';
import { eventFor, type ObservedWorker, updateWorker } from '../plan/worker/observed-worker.ts';
import type { Bin } from './bin-packing.ts';
import { type PendingPodGroup, SCHEDULER_GRACE } from './pending-pods.ts';
import { disruptionBudgetBlocker, podBlocker, workerBlocker } from './scale-down-blockers.ts';
import {
  type AutoscaledGroup,
  type ClusterSnapshot,
  needsRescheduling,
  reportOnce,
  TIMER_PREFIX,
  timerStart,
  utilization,
} from './snapshot.ts';

/** Workers with pods go one at a time, so there is no use in finding more than this many that could. */
const MAX_NON_EMPTY_CANDIDATES = 30;

interface Candidate {
  group: AutoscaledGroup;
  observed: ObservedWorker;
  /** Undefined if it has no Node. */
  bin: Bin | undefined;
  pods: WorkloadPod[];
  share: number;
}

/** Removes the workers that have been unneeded for long enough. */
export function planScaleDown(snapshot: ClusterSnapshot, podGroups: readonly PendingPodGroup[]): void {
  const { pass, groups } = snapshot;
  const settings = pass.config.autoscaler;
  const wanted = new Set(
    podGroups.flatMap(({ fittingGroups, uncertainty }) => (uncertainty ? [] : fittingGroups)),
  );
  const leaving = groups.flatMap(({ activeWorkers }) =>
    activeWorkers.filter(({ worker }) => worker.removal?.unneeded),
  );
  reserveRoomForPendingPods(snapshot);
  const due = unneeded(
    snapshot,
    groups.flatMap((group) => candidatesOf(snapshot, group, wanted.has(group))),
  ).filter(({ observed, pods }) => {
    const unready = observed.worker.joinedAt !== null && !observed.node?.ready;
    const wait = unready ? settings.scaleDownUnreadyTime : settings.scaleDownUnneededTime;
    const why = pods.length > 0 ? `its ${pluralize(pods.length, 'pod')} would fit elsewhere` : 'it is empty';
    const message = `${why}; it may go once that has lasted ${formatDuration(wait)}`;
    reportOnce(pass, observed.subject, '', { type: 'Normal', reason: 'Unneeded', message });
    return pass.reached(timerStart(pass, `unneeded/${observed.worker.id}`) + wait);
  });
  for (const group of groups) if (!wanted.has(group)) dropUncreated(snapshot, group);
  const [first] = due;
  if (!first) return;
  const delay = activeDelay(snapshot);
  if (delay) return reportRefusal(snapshot, first.observed.subject, `it waits for autoscaler.${delay}`);

  const room = Math.max(0, settings.maxEmptyBulkDelete - leaving.length);
  const empty = due.filter(({ pods }) => pods.length === 0);
  const draining = leaving.some(({ worker }) => worker.removal?.stage === 'draining');
  const chosen = empty.length > 0 || draining ? empty : [first];
  for (const candidate of chosen.slice(0, room)) removeUnneeded(snapshot, candidate);
}

/** Reserves room for the pods that are about to be scheduled. */
function reserveRoomForPendingPods({ pass, workload, existingNodes, groups }: ClusterSnapshot): void {
  const evicted = groups.flatMap(({ activeWorkers }) =>
    activeWorkers.flatMap(({ worker, node }) => (worker.removal && node ? workload.podsOn(node.name) : [])),
  );
  const young = workload.unbound.filter(
    ({ pendingReason, uid }) =>
      pendingReason === 'scheduler' && !pass.reached(timerStart(pass, `new/${uid}`) + SCHEDULER_GRACE),
  );
  existingNodes.fill([...evicted, ...young].filter((pod) => needsRescheduling(pod) && !pod.expendable));
}

function reportRefusal({ pass }: ClusterSnapshot, subject: PlanSubject, why: string): void {
  const message = `${subject.kind === 'pool' ? 'it does not shrink' : 'it stays'}: ${why}`;
  reportOnce(pass, subject, why, { type: 'Normal', reason: 'ScaleDownRefused', message });
}

/** The underused workers that nothing blocks from removal. `wanted`: pods wait for more of this pool. */
function candidatesOf(snapshot: ClusterSnapshot, group: AutoscaledGroup, wanted: boolean): Candidate[] {
  const threshold = snapshot.pass.config.autoscaler.scaleDownUtilizationThreshold;
  const idle = group.remaining.flatMap((observed): Candidate | [] => {
    const { worker, node, reachableSince } = observed;
    if (group.upcoming.has(observed) || reachableSince === null || (wanted && worker.readyAt === undefined))
      return [];
    const bin = node && snapshot.bins.get(node.name);
    const pods = node ? snapshot.workload.podsOn(node.name).filter(needsRescheduling) : [];
    // DaemonSets alone must not keep a small worker for ever.
    const share = bin && pods.length > 0 ? utilization(bin) : 0;
    return share < threshold ? { group, observed, bin, pods, share } : [];
  });
  if (idle.length === 0 || (group.remaining.length !== group.record.replicas && !isRolling(group))) return [];
  const blocker = poolBlocker(group);
  if (blocker) {
    reportRefusal(snapshot, poolSubject(group.pool.name), blocker);
    return [];
  }
  return idle.filter(({ observed, pods }) => {
    const why =
      workerBlocker(snapshot, observed) ??
      podBlocker(snapshot, pods) ??
      disruptionBudgetBlocker(snapshot, pods);
    if (why) reportRefusal(snapshot, observed.subject, why);
    return !why;
  });
}

function isRolling({ activeWorkers }: AutoscaledGroup): boolean {
  return activeWorkers.some((observed) =>
    observed.worker.removal
      ? observed.worker.removal.cause === 'roll'
      : isDueForRoll(observed) || observed.worker.update,
  );
}

function poolBlocker(group: AutoscaledGroup): string | undefined {
  const { pool, record, limits } = group;
  if (record.paused) return 'it is paused';
  const floor = limits.min === pool.autoscale?.min ? 'autoscale.min' : 'scheduled minimum';
  if (record.replicas <= limits.min) return `it is at its ${floor} of ${limits.min}`;
  if (group.activeWorkers.some(({ incomplete }) => incomplete)) return 'one of its workers cannot be planned';
  return isRolling(group) ? 'it is being rolled' : undefined;
}

/** The candidates that could all be removed together: the pods of each fit on nodes that stay. */
function unneeded(snapshot: ClusterSnapshot, candidates: Candidate[]): Candidate[] {
  const { pass, existingNodes } = snapshot;
  const began = ({ observed }: Candidate): number =>
    pass.world.timers.get(`${TIMER_PREFIX}unneeded/${observed.worker.id}`) ?? pass.now + 1;
  // A worker that was unneeded before stays ahead, or its timer might keep being reset.
  candidates.sort(
    (a, b) =>
      Math.sign(a.pods.length) - Math.sign(b.pods.length) ||
      began(a) - began(b) ||
      a.share - b.share ||
      b.observed.worker.createdAt - a.observed.worker.createdAt,
  );
  const spare = new Map(snapshot.groups.map((group) => [group, group.record.replicas - group.limits.min]));
  let busy = 0;
  return candidates.filter(({ group, observed, bin, pods }) => {
    const left = spare.get(group) ?? 0;
    if (left <= 0 || bin?.addedPods || (pods.length > 0 && busy >= MAX_NON_EMPTY_CANDIDATES)) return false;
    // A constraint that is not modelled holds wherever the pod stays in the same zone, rack or the like.
    const isEligible = ({ requirements }: WorkloadPod, other: Bin): boolean =>
      other !== bin &&
      requirements.topologyKeys.every((key) => other.nodeInfo.labels[key] === bin?.nodeInfo.labels[key]);
    const unplaced = existingNodes.fillAll(
      pods.filter(({ expendable }) => !expendable),
      isEligible,
    );
    if (unplaced) {
      reportRefusal(
        snapshot,
        observed.subject,
        `no other node is sure to take the pods of ${unplaced.controllerKey}`,
      );
      return false;
    }
    if (bin) bin.closed = true;
    if (pods.length > 0) busy++;
    spare.set(group, left - 1);
    return true;
  });
}

/** The scale-down delay that is in force for all pools, if any. */
function activeDelay({ pass, groups }: ClusterSnapshot): string | undefined {
  const delays = [
    ['up', 'scaleDownDelayAfterAdd'],
    ['down', 'scaleDownDelayAfterDelete'],
    ['failed', 'scaleDownDelayAfterFailure'],
  ] as const;
  return delays.find(([event, setting]) =>
    groups.some(({ record: { scaledAt } }) => {
      const at = scaledAt?.[event];
      return at !== undefined && !pass.reached(at + pass.config.autoscaler[setting]);
    }),
  )?.[1];
}

function resize(
  { pass }: ClusterSnapshot,
  { pool }: AutoscaledGroup,
  by: number,
  event: 'down' | 'failed',
  why: string,
): void {
  const from = pass.poolRecord(pool.name)?.replicas ?? 0;
  const message = `its size is now ${from + by}, from ${from}: ${why}`;
  pass.changePool(
    pool.name,
    (record) => ({ ...resized(record, from + by), scaledAt: { ...record.scaledAt, [event]: pass.now } }),
    event === 'down'
      ? eventFor(poolSubject(pool.name), 'ScaledDown', message)
      : eventFor(poolSubject(pool.name), 'ScaleDownFailed', message, 'Warning'),
  );
}

/** The size and the removal are one write, so no other worker can be taken in its place. */
function removeUnneeded(snapshot: ClusterSnapshot, { group, observed, pods, share }: Candidate): void {
  const { pass } = snapshot;
  const state =
    pods.length > 0 ? `is ${Math.round(share * 100)}% used, and its pods fit elsewhere` : 'is empty';
  resize(snapshot, group, -1, 'down', `${observed.subject.name} ${state}`);
  const removal = {
    at: pass.now,
    cause: 'scaleDown',
    force: false,
    stage: 'draining',
    unneeded: true,
  } as const;
  updateWorker(
    pass,
    observed,
    { removal },
    eventFor(observed.subject, 'Removing', 'removing it: it is not needed'),
  );
}

/** Lowers the size by the workers that could not be created, once no pod waits for them. */
function dropUncreated(snapshot: ClusterSnapshot, group: AutoscaledGroup): void {
  const { record, remaining, limits, uncreated } = group;
  const over = record.replicas - Math.max(remaining.length, limits.min);
  if (over > 0 && uncreated === 0 && !record.paused)
    resize(
      snapshot,
      group,
      -over,
      'down',
      `${pluralize(over, 'worker')} could not be made, and no pod waits`,
    );
}

/** Cancels a worker's scale-down if a blocker has appeared since it began, or if its drain has timed out. */
export function cancelBlockedRemovals(snapshot: ClusterSnapshot): void {
  const { pass, workload } = snapshot;
  for (const group of snapshot.groups.filter(({ record }) => !record.paused)) {
    for (const observed of group.activeWorkers) {
      const { worker, node, subject, policy } = observed;
      const { removal } = worker;
      const full = (pass.poolRecord(group.pool.name)?.replicas ?? 0) >= group.limits.max;
      if (!removal?.unneeded || removal.stage !== 'draining' || !node || full) continue;
      const pods = workload.podsOn(node.name).filter(needsRescheduling);
      const awaited = pods.some((pod) => !isLatecomer(worker, removal.at, pod));
      const { timeout, forceAfterTimeout } = policy.drain;
      const overdue = awaited && !forceAfterTimeout && pass.reached(removal.at + timeout);
      const why =
        workerBlocker(snapshot, observed) ??
        podBlocker(snapshot, pods) ??
        (overdue ? `its pods have not left in ${formatDuration(timeout)}` : undefined);
      if (!why) continue;
      resize(snapshot, group, 1, 'failed', `${subject.name} stays, as ${why}`);
      updateWorker(
        pass,
        observed,
        { removal: null },
        eventFor(subject, 'DrainCancelled', `keeping it: ${why}`),
      );
    }
  }
}
