import { isDeepStrictEqual } from 'node:util';
import { SECOND } from '../../../common/units.ts';
import type { PoolConfig } from '../../../config/config.ts';
import { POOL_DEFAULTS } from '../../../config/schema/config-file.ts';
import type { Blocker } from '../../../model/formats/api-resources.ts';
import type { NewEvent } from '../../../model/formats/records.ts';
import {
  isLeased,
  isMember,
  isStandby,
  markFieldsSchema,
  nodeAddresses,
  nodeIdOf,
  providerIdOf,
  type Removal,
  type Worker,
} from '../../../model/formats/worker.ts';
import type { NodeView, PinnedVolume } from '../../../model/ports/cluster.ts';
import { STORAGE_UNREADABLE } from '../../../model/ports/host.ts';
import type { DomainView, HostView } from '../../../model/ports/host-view.ts';
import { isPending } from '../../control-plane/outage.ts';
import type { PlanSubject } from '../../effects.ts';
import type { Activity, Pass } from '../../pass.ts';
import { hostStateOf } from '../host/state.ts';
import { hasNoSuccessor, isInheritedBySuccessor } from '../placement/retained-disks.ts';
import { type Staleness, stalenessOf } from '../pool/staleness.ts';

/** A worker's record beside all that is observed of it. */
export interface ObservedWorker {
  worker: Worker;
  subject: PlanSubject;
  /** Undefined once its pool has left the config; `policy` is then the defaults. */
  pool: PoolConfig | undefined;
  policy: Pick<PoolConfig, 'joinTimeout' | 'shutdownTimeout' | 'drain' | 'rollout' | 'repair'>;
  paused: boolean;
  /** The state of its host, as set by `drover host stop` or `evacuate`. */
  hostStopped: boolean;
  hostEvacuated: boolean;
  /** Undefined while its host is unreachable. */
  host: HostView | undefined;
  domain: DomainView | undefined;
  /** Its own Node, never another's of the same name. */
  node: NodeView | undefined;
  pinned: readonly PinnedVolume[];
  staleness: Staleness;
  /** Working out `pinned` or `staleness` threw, so they hold cautious placeholders. */
  incomplete: boolean;
  /** Since when it has been continuously Ready, or stopped; null if it is not. */
  readySince: number | null;
  stoppedSince: number | null;
  /** Since when both its host and the cluster have been reachable. */
  reachableSince: number | null;
  blockers: Blocker[];
  /** Why it must not be started yet. */
  bootHold?: Activity;
  /** This pass has rewritten its record, so nothing more may be decided from the old one. */
  changed: boolean;
}

/** Long enough for a host that is going down, or a user's own restart, to show itself. */
export const STOP_GRACE = 5 * SECOND;

export function observeWorkers(pass: Pass): ObservedWorker[] {
  return observeVms(pass, [...pass.world.records.workers.values()], (name) => pass.config.pools.get(name));
}

/** For workers and members alike. */
export function observeVms<T extends Worker>(
  pass: Pass,
  vms: readonly T[],
  poolOf: (name: string) => PoolConfig | undefined,
): (ObservedWorker & { worker: T })[] {
  const domains = new Map<string, DomainView>();
  for (const host of pass.world.hosts.keys()) {
    for (const domain of pass.host(host)?.domains ?? []) domains.set(`${host}/${domain.uuid}`, domain);
  }
  return vms.map((worker) => {
    const { id, slot } = worker;
    const pool = poolOf(slot.pool);
    const host = pass.host(slot.host);
    const domain = domains.get(`${slot.host}/${id}`);
    const named = pass.cluster?.nodes.get(slot.name);
    const node = ownNode(worker, named);
    const up = host !== undefined && !host.shuttingDown;
    const subject: PlanSubject = { key: id, kind: isMember(worker) ? 'member' : 'worker', name: slot.name };
    const derived = pass.isolate(
      subject,
      () => ({
        pinned: volumesPinnedTo({ worker, host, pool }, named, pass.volumesOn(slot.name)),
        staleness: stalenessOf(pass, worker, pool),
      }),
      'evenIfFailed',
    );
    return {
      worker,
      subject,
      pool,
      policy: pool ?? POOL_DEFAULTS,
      paused: pass.poolRecord(slot.pool)?.paused ?? false,
      hostStopped: hostStateOf(pass, slot.host) === 'stopped',
      hostEvacuated: hostStateOf(pass, slot.host) === 'evacuated',
      host,
      domain,
      node,
      pinned: derived?.pinned ?? pass.volumesOn(slot.name),
      staleness: derived?.staleness ?? { edited: [], behindCluster: false, conclusive: false },
      incomplete: derived === undefined,
      readySince:
        node?.ready && !(host && !isActive(domain)) && !isRestarting(worker)
          ? pass.since(`${id}/ready`)
          : null,
      stoppedSince: up && !isActive(domain) ? pass.since(`${id}/stopped`) : null,
      reachableSince: up && pass.cluster ? pass.since(`${slot.host}/watched`) : null,
      blockers: [],
      changed: false,
    };
  });
}

/** It has been drained for a change in place or a reboot, which has not ended. */
export function isRestarting({ update }: Worker): boolean {
  return update !== undefined && update.stage !== 'draining';
}

export function ownNode(worker: Worker, named: NodeView | null | undefined): NodeView | undefined {
  return named?.providerID === providerIdOf(nodeIdOf(worker)) ? named : undefined;
}

/** True only if the disk is known to be missing, so false while the storage pool cannot be read. */
export function lacksRootDisk({ worker, host }: Pick<ObservedWorker, 'worker' | 'host'>): boolean {
  return Boolean(host?.storage) && !host?.storage?.volumes.get(worker.id)?.has('root');
}

/**
 * The volumes that have their data on this worker. Volumes are pinned by Node name, so they are attributed to another
 * Node of that name only if this worker cannot have their data. One on a retained disk does not count while a
 * successor would inherit it.
 */
export function volumesPinnedTo(
  observed: Pick<ObservedWorker, 'worker' | 'host' | 'pool'>,
  named: NodeView | null | undefined,
  volumes: readonly PinnedVolume[],
): PinnedVolume[] {
  const { worker } = observed;
  const sameName = named && !ownNode(worker, named);
  if (worker.provisionedAt === null || (sameName && (worker.joinedAt === null || lacksRootDisk(observed))))
    return [];
  const own = volumes.filter(({ nodes }) => nodes.includes(worker.slot.name));
  return hasNoSuccessor(worker.removal)
    ? own
    : own.filter((volume) => !isInheritedBySuccessor(volume, worker, observed.pool));
}

/** Whether it has a QEMU process, and so holds memory. */
export function isActive(domain: DomainView | undefined): boolean {
  return domain?.state === 'running' || domain?.state === 'paused' || domain?.state === 'ioError';
}

/** Saved by drover. One that its host saved on the way down still has autostart on. */
export function isParked({ worker, domain }: Pick<ObservedWorker, 'worker' | 'domain'>): boolean {
  return isStandby(worker) && domain?.state === 'saved' && !domain.autostart;
}

/** Its VM is off for good, and its disks wait for storage that cannot be read. That may take days. */
export function awaitsStorage({
  worker,
  domain,
  host,
}: Pick<ObservedWorker, 'worker' | 'domain' | 'host'>): boolean {
  if (worker.removal?.stage !== 'deleting' || isActive(domain)) return false;
  return host?.warnings?.some(({ reason }) => reason === STORAGE_UNREADABLE) ?? false;
}

const MARK_FIELDS = [...markFieldsSchema.keyof().options, 'slot'] as const;

/** The revision is a time, so that a record from an old backup can never overtake the mark by counting. */
export function revised(worker: Worker, changes: Partial<Worker>, now: number): Worker {
  const next = { ...worker, ...changes };
  const marked = MARK_FIELDS.some((key) => !isDeepStrictEqual(worker[key], next[key]));
  return marked ? { ...next, revision: Math.max(worker.revision + 1, now) } : next;
}

export function eventFor(
  { kind, name }: PlanSubject,
  reason: string,
  message: string,
  type: NewEvent['type'] = 'Normal',
): NewEvent {
  return { type, kind, name, reason, message };
}

export function updateWorker(
  pass: Pass,
  observed: ObservedWorker,
  changes: Partial<Worker>,
  event?: NewEvent,
): void {
  observed.changed = true;
  const worker = revised(observed.worker, changes, pass.now);
  pass.write(isMember(worker) ? { kind: 'putMember', member: worker } : { kind: 'putWorker', worker }, event);
}

export function dropWorker(pass: Pass, observed: ObservedWorker, message: string): void {
  observed.changed = true;
  pass.write({ kind: 'dropWorker', id: observed.worker.id }, eventFor(observed.subject, 'Removed', message));
}

export function startRemoval(
  pass: Pass,
  observed: ObservedWorker,
  cause: Removal['cause'],
  why: string,
): void {
  const removal: Removal = { at: pass.now, cause, force: false, stage: 'draining' };
  const type = cause === 'scaleDown' || cause === 'roll' ? 'Normal' : 'Warning';
  updateWorker(
    pass,
    observed,
    { removal },
    eventFor(observed.subject, 'Removing', `removing it: ${why}`, type),
  );
}

export function cancelRemoval(pass: Pass, observed: ObservedWorker, why: string): void {
  updateWorker(
    pass,
    observed,
    { removal: null },
    eventFor(observed.subject, 'DrainCancelled', `keeping it: ${why}`),
  );
}

/** Has an address, and has been Ready for its pool's `minReady`. */
export function isAvailable(pass: Pass, { worker, readySince, policy }: ObservedWorker): boolean {
  if (isLeased(worker.slot) && nodeAddresses(worker.slot).length === 0) return false;
  return readySince !== null && !worker.update && pass.reached(readySince + policy.rollout.minReady);
}

/** Sets the subject's activity to waiting for its host or the cluster, whichever is unavailable. */
export function reportUnreachable(pass: Pass, subject: PlanSubject, host: string): void {
  const { cluster, hosts } = pass.world;
  const hostView = hosts.get(host);
  if (!hostView)
    pass.setActivity(subject, 'HostUnknown', `its host ${host} is not in the config; put it back`, true);
  else if (!hostView.known)
    pass.setActivity(
      subject,
      'HostUnreachable',
      `waiting for ${host}: ${hostView.failure.message}`,
      hostView.failure.reason !== 'Connecting',
    );
  else if (hostView.value.shuttingDown)
    pass.setActivity(subject, 'HostShuttingDown', `${host} is shutting down`);
  else if (!cluster.known) {
    pass.setActivity(
      subject,
      'ClusterUnreachable',
      `waiting for the cluster: ${cluster.failure.message}`,
      !isPending(cluster.failure),
    );
  }
}
