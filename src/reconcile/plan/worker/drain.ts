import { pluralize } from '../../../common/text.ts';
import { formatDuration, SECOND } from '../../../common/units.ts';
import type { Blocker } from '../../../model/formats/api-resources.ts';
import type { Removal, Worker } from '../../../model/formats/worker.ts';
import { exhaustedBudgets, type PinnedVolume, type PodView } from '../../../model/ports/cluster.ts';
import { CLAIM_GRACE } from '../../ephemeral-volumes.ts';
import type { Pass } from '../../pass.ts';
import { diskUnder } from '../placement/retained-disks.ts';
import { hasLeftPoolDnsNames } from '../pool/dns-names.ts';
import { isLatecomer, podsToWaitFor, recordEvictOnce } from './evict-once.ts';
import { LIVE_READ_EVERY, type LiveWorkerState, liveRead } from './live-read.ts';
import { planNode } from './node.ts';
import {
  eventFor,
  isActive,
  type ObservedWorker,
  reportUnreachable,
  STOP_GRACE,
  updateWorker,
} from './observed-worker.ts';
import { awaitDetach } from './volume-detach.ts';

export type BlockerCause = Pick<Blocker, 'kind' | 'name' | 'message'>;

interface DrainEnding {
  message: string;
  type?: 'Warning';
}

export function unmanagedPodBlocker({ namespace, name }: PodView): BlockerCause {
  const message = `the pod ${namespace}/${name} has no controller to make it again. Delete it, or set drain.evictUnmanaged`;
  return { kind: 'pod', name: `${namespace}/${name}`, message };
}

function forceCommand({ slot, member }: Worker): string {
  return `\`drover ${member ? 'replace' : 'delete'} ${slot.name} --force\``;
}

export function volumeBlocker(volume: PinnedVolume, worker: Worker): BlockerCause {
  const { spec } = worker;
  const { name, claim } = volume;
  const disk = diskUnder(volume, spec?.dataDisks ?? []);
  const force = forceCommand(worker);
  const message = disk
    ? `the PersistentVolume ${name} (claim ${claim}) lies on its retained disk ${disk.name}, and no successor would ` +
      `mount that at ${disk.mount}. Delete the claim, or go on with ${force}, which keeps the disk`
    : `the PersistentVolume ${name} (claim ${claim}) has its data on this worker. Move the data and delete the ` +
      `claim, or lose it with ${force}`;
  return { kind: 'volume', name, message };
}

export function addBlocker(pass: Pass, { worker, blockers }: ObservedWorker, cause: BlockerCause): void {
  const since = new Date(pass.since(`${worker.id}/blocked/${cause.kind}/${cause.name}`)).toISOString();
  if (blockers.some(({ kind, name }) => kind === cause.kind && name === cause.name)) return;
  blockers.push({ ...cause, worker: worker.slot.name, since });
}

/**
 * Whether `drain.forceAfterTimeout` allows removing it with pods left. Time in which none could be evicted does not
 * count.
 */
export function isDrainTimeoutForced(
  pass: Pass,
  { policy, reachableSince }: ObservedWorker,
  { at }: Pick<Removal, 'at'>,
): boolean {
  const { forceAfterTimeout, timeout } = policy.drain;
  return forceAfterTimeout && pass.reached(Math.max(at, reachableSince ?? pass.now) + timeout);
}

/** Empties the worker's Node, and moves on to deleting once nothing stands in the way. */
export function planDrain(pass: Pass, observed: ObservedWorker, removal: Removal): void {
  const forced = { message: 'not drained, as its removal was forced', type: 'Warning' } as const;
  const drained = removal.force ? forced : drainNode(pass, observed, removal.at);
  if (!drained) return;
  const event = eventFor(observed.subject, 'Drained', drained.message, drained.type);
  updateWorker(pass, observed, { removal: { ...removal, stage: 'deleting' } }, event);
}

/**
 * Drains the Node, and returns how the drain that began `at` ended, once it has. Pinned volumes block it only if the
 * worker is being removed.
 */
export function drainNode(pass: Pass, observed: ObservedWorker, at: number): DrainEnding | undefined {
  const { worker, subject, policy } = observed;
  const atStake = (volumes: readonly PinnedVolume[]): PinnedVolume[] => (worker.removal ? [...volumes] : []);
  if (!pass.cluster) return void reportUnreachable(pass, subject, worker.slot.host);

  if (atStake(observed.pinned).length === 0 && !hasLeftPoolDnsNames(pass, observed)) return undefined;

  // Read again as soon as the watch shows a change, and at intervals in case it shows none.
  const watched = pass.cluster.podsOn(worker.slot.name).map(({ uid, terminating }) => [uid, terminating]);
  const volumes = pass.cluster.pinnedVolumes.filter(({ nodes }) => nodes.includes(worker.slot.name)).length;
  const variant = JSON.stringify([
    at,
    observed.node?.unschedulable,
    observed.pinned.length,
    volumes,
    watched,
  ]);
  const { found, fresh } = liveRead(pass, observed, variant);
  if (!found) return void pass.setActivity(subject, 'Draining', 'looking at its pods');

  const { node, pods } = found;
  const pinned = atStake(found.pinned);
  for (const volume of pinned) addBlocker(pass, observed, volumeBlocker(volume, worker));
  // Pods with a pinned volume can run nowhere else, so a cordon or an eviction would only take them down.
  if (fresh) planNode(pass, observed, pinned.length === 0);
  // A dead node has no kubelet to finish a terminating pod.
  const left = isPoweredOff(pass, observed)
    ? []
    : podsToWaitFor(worker, at, pods).filter(({ terminating }) => !terminating || node?.ready);
  if (pinned.length === 0 && (!node || node.unschedulable)) {
    if (left.length === 0) {
      const ending = awaitVolumes(pass, observed, { ...found, releasing: atStake(found.releasing) });
      if (!ending || fresh) return ending;
    }
    if (fresh && isDrainTimeoutForced(pass, observed, { at }))
      return {
        message: `${pluralize(left.length, 'pod')} had not left when drain.timeout ran out`,
        type: 'Warning',
      };
    if (fresh && recordEvictOnce(pass, observed, at, left)) return undefined;
    evict(pass, observed, at, left, fresh);
  }
  return void reportProgress(pass, observed, left.length, pass.reached(at + policy.drain.timeout));
}

/** The last step of a drain, once no pod is left to wait for. */
function awaitVolumes(
  pass: Pass,
  observed: ObservedWorker,
  { node, pods, releasing, detaching }: LiveWorkerState,
): DrainEnding | undefined {
  // Only a live kubelet unmounts.
  const alive = node?.ready && isActive(observed.domain);
  const detached = awaitDetach(pass, observed, alive ? detaching : []);
  if (!detached) return undefined;
  if (releasing.length > 0) {
    const claims = releasing.map(({ claim }) => claim).join(', ');
    const message = `waiting up to ${formatDuration(CLAIM_GRACE)} for ephemeral claims to follow their pods: ${claims}`;
    return void pass.setActivity(observed.subject, 'ReleasingVolumes', message);
  }
  if (detached.warning) return { message: detached.warning, type: 'Warning' };
  return alive && pods.length > 0
    ? { message: `it is stopped with ${pluralize(pods.length, 'pod')} that came despite the cordon` }
    : { message: 'nothing is left on it' };
}

function isPoweredOff(pass: Pass, { domain, stoppedSince }: ObservedWorker): boolean {
  return stoppedSince !== null && domain?.state !== 'saved' && pass.reached(stoppedSince + STOP_GRACE);
}

function evict(
  pass: Pass,
  observed: ObservedWorker,
  at: number,
  left: readonly PodView[],
  fresh: boolean,
): void {
  const { subject, policy, worker } = observed;
  // The safe-to-evict annotation applies only to the autoscaler's removals, which it cancels if a pod says false.
  const safe = (pod: PodView): boolean | undefined =>
    worker.removal?.unneeded ? pod.safeToEvict : undefined;
  const kept = (pod: PodView): boolean =>
    pod.owner === 'none' && !pod.terminating && !policy.drain.evictUnmanaged && !safe(pod);
  const pods = left.filter(
    (pod) => !pod.terminating && !kept(pod) && safe(pod) !== false && !isLatecomer(worker, at, pod),
  );
  if (fresh && pods.length > 0)
    pass.poll(subject, { kind: 'evict', pods }, LIVE_READ_EVERY, pods.map(({ uid }) => uid).join());
  const refusals = pass.world.outcomes.get(subject.key, 'evict')?.result;

  for (const pod of left) {
    const name = `${pod.namespace}/${pod.name}`;
    const refusal = pod.terminating ? undefined : refusals?.get(pod.uid);
    const endingSince = pod.terminating ? pass.since(`${worker.id}/ending/${pod.uid}`) : undefined;
    if (kept(pod)) {
      addBlocker(pass, observed, unmanagedPodBlocker(pod));
    } else if (isLatecomer(worker, at, pod)) {
      addBudgetBlockers(pass, observed, pod);
    } else if (refusal !== undefined) {
      addBlocker(pass, observed, {
        kind: 'pod',
        name,
        message: `the pod ${name} cannot be evicted: ${refusal}`,
      });
      addBudgetBlockers(pass, observed, pod);
    } else if (
      endingSince !== undefined &&
      pass.reached(endingSince + Math.min(60 * SECOND, policy.drain.timeout))
    ) {
      addBlocker(pass, observed, {
        kind: 'pod',
        name,
        message: `the pod ${name} was evicted, and has not ended yet`,
      });
    }
  }
}

function addBudgetBlockers(pass: Pass, observed: ObservedWorker, pod: PodView): void {
  for (const name of exhaustedBudgets(pod)) {
    const message = `the disruption budget ${name} allows no eviction`;
    addBlocker(pass, observed, { kind: 'budget', name, message });
  }
}

function reportProgress(pass: Pass, observed: ObservedWorker, left: number, overdue: boolean): void {
  const { subject, blockers, policy, worker } = observed;
  const causes = blockers.map(({ kind, name }) => `${kind} ${name}`).join(', ');
  const waiting = left > 0 ? `waiting for ${pluralize(left, 'pod')} to leave` : 'no pod is left to evict';
  if (blockers.length === 0) pass.setActivity(subject, 'Draining', waiting);
  else if (!overdue) pass.setActivity(subject, 'DrainBlocked', `its drain is blocked by ${causes}`, true);
  else {
    // Do not suggest deleting a worker whose host is only being stopped: it must keep its disks.
    const next = worker.removal
      ? `${forceCommand(worker)} removes it regardless`
      : worker.update
        ? `\`drover reboot ${worker.slot.name} --force\` restarts it regardless`
        : `\`drover host stop ${worker.slot.host} --force\` stops it regardless, and \`drover host start ${worker.slot.host}\` calls the stop off`;
    const message = `its drain has taken over ${formatDuration(policy.drain.timeout)}, blocked by ${causes}; ${next}`;
    pass.setActivity(subject, 'DrainTimedOut', message, true);
  }
}
