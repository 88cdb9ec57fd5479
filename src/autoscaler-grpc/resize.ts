import { pluralize } from '../common/text.ts';
import { isWorkerName } from '../config/files/snippets.ts';
import { providerIdOf, type Worker } from '../model/formats/worker.ts';
import { Refusal } from '../model/ports/operations.ts';
import { Pass } from '../reconcile/pass.ts';
import { hasNoSuccessor } from '../reconcile/plan/placement/retained-disks.ts';
import { poolSubject, resized } from '../reconcile/plan/pool/sync-with-config.ts';
import { eventFor, ownNode, volumesPinnedTo } from '../reconcile/plan/worker/observed-worker.ts';
import { deleteWorker, type RecordChanges, scale } from '../reconcile/requests/pools-and-workers.ts';
import type { World } from '../reconcile/world.ts';
import { type ExternalNodeGroup, instancesOf, quoted } from './node-groups.ts';
import type { NodeName } from './protobuf.ts';

// What the cluster-autoscaler asks for, turned into records. Each is one commit, or a Refusal.

export function increaseSize(world: World, group: ExternalNodeGroup, delta: number): RecordChanges {
  if (delta <= 0) throw new Refusal('impossible', 'BadDelta', `delta must be positive, not ${delta}`);
  checkActive(group);
  const { name, max, record } = group;
  const size = record.replicas + delta;
  if (size > max)
    throw new Refusal('conflict', 'AboveMax', `${name} cannot have ${size}: autoscale.max is ${max}`);
  // It is checked as a user's request is, but does not outrank the schedule as one does.
  const { events } = scale(world, name, size);
  return { writes: [{ kind: 'putPool', pool: { ...record, ...resized(record, size) } }], events };
}

/** Takes back requests that have no worker, and then those whose worker has failed or was never powered on. */
export function decreaseTargetSize(world: World, group: ExternalNodeGroup, delta: number): RecordChanges {
  if (delta >= 0) throw new Refusal('impossible', 'BadDelta', `delta must be negative, not ${delta}`);
  checkActive(group);
  const size = group.record.replicas + delta;
  const staying = [...instancesOf(world, group).values()].filter(({ removal }) => !removal);
  const unfulfilled = staying
    .filter((worker) => isUnfulfilled(world, worker))
    .sort((a, b) => progressOf(a) - progressOf(b) || b.createdAt - a.createdAt);
  const fulfilled = staying.length - unfulfilled.length;
  if (size < fulfilled && fulfilled > 0) {
    const message = `${group.name} cannot go down to ${size}: it has ${pluralize(fulfilled, 'worker')}, which only NodeGroupDeleteNodes removes`;
    throw new Refusal('conflict', 'Fulfilled', message);
  }
  return shrink(world, group, size, unfulfilled.slice(0, Math.max(0, staying.length - size)));
}

function isUnfulfilled({ cluster }: World, worker: Worker): boolean {
  const node = cluster.known ? ownNode(worker, cluster.value.nodes.get(worker.slot.name)) : undefined;
  if (node || worker.joinedAt !== null || worker.protected) return false;
  return worker.failure !== null || worker.poweredOnAt === null;
}

function progressOf({ failure, spec }: Worker): number {
  return failure ? 0 : spec ? 2 : 1;
}

export function deleteNodes(
  world: World,
  group: ExternalNodeGroup,
  nodes: readonly NodeName[],
): RecordChanges {
  checkActive(group);
  const instances = instancesOf(world, group);
  const chosen = new Set<Worker>();
  for (const node of nodes) {
    // Never by name, which a successor may have by now.
    const worker = instances.get(node.providerID);
    if (!worker && !isGone(world, group, node)) {
      const message = `the node ${quoted(node.name)} (${quoted(node.providerID)}) is not a worker of ${group.name}`;
      throw new Refusal('impossible', 'ForeignNode', message);
    }
    if (worker && !hasNoSuccessor(worker.removal) && !isSettled(worker)) chosen.add(worker);
  }
  if (chosen.size === 0) return { writes: [], events: [] };
  return shrink(world, group, group.record.replicas - chosen.size, [...chosen]);
}

/** A user asked for its removal, or it can no longer be cancelled, so the pool's size is not changed again. */
function isSettled({ removal }: Worker): boolean {
  return removal?.cause === 'request' || removal?.stage === 'deleting';
}

/** A repeated request can outlive its worker. An instance with no Node is sent under its id for a name. */
function isGone(world: World, group: ExternalNodeGroup, { providerID, name }: NodeName): boolean {
  const prefix = providerIdOf('');
  if (!providerID.startsWith(prefix) || world.records.workers.has(providerID.slice(prefix.length)))
    return false;
  if (name !== providerID && !isWorkerName(group.name, name)) return false;
  return ![...clusterOf(world).nodes.values()].some((node) => node.providerID === providerID);
}

function shrink(
  world: World,
  { name, min, pool, record }: ExternalNodeGroup,
  size: number,
  workers: readonly Worker[],
): RecordChanges {
  if (size < min) {
    const limit = min === pool.autoscale?.min ? 'autoscale.min' : 'its scheduled minimum';
    throw new Refusal('conflict', 'BelowMin', `${name} cannot have ${size}: ${limit} is ${min}`);
  }
  const pass = new Pass(world);
  const removals = workers.map((worker) => {
    checkUnpinned(pass, worker);
    return deleteWorker(world, worker.slot.name, { shrink: true, force: false });
  });
  // Each of those lowers the size by one from where it stands, so one change of size takes their place.
  return {
    writes: [
      ...removals.flatMap(({ writes }) => writes.filter(({ kind }) => kind !== 'putPool')),
      { kind: 'putPool', pool: { ...record, ...resized(record, size) } },
    ],
    events: [
      ...removals.flatMap(({ events }) => events.filter(({ kind }) => kind !== 'pool')),
      eventFor(poolSubject(name), 'Scaled', `its size is now ${size}, from ${record.replicas}`),
    ],
  };
}

/** Refuses a worker with a pinned volume: its drain would wait for ever, with the pool's size already lowered. */
function checkUnpinned(pass: Pass, worker: Worker): void {
  if (worker.provisionedAt === null) return;
  const { name, host, pool } = worker.slot;
  const removal = { at: pass.now, cause: 'scaleDown', force: false, stage: 'draining' } as const;
  const leaving = {
    worker: { ...worker, removal },
    host: pass.host(host),
    pool: pass.config.pools.get(pool),
  };
  const [volume] = volumesPinnedTo(leaving, clusterOf(pass.world).nodes.get(name), pass.volumesOn(name));
  if (!volume) return;
  const message = `the PersistentVolume ${volume.name} (claim ${volume.claim}) has its data on ${name}`;
  throw new Refusal('conflict', 'PinnedVolume', message);
}

function clusterOf({ cluster }: World): NonNullable<Pass['cluster']> {
  if (!cluster.known) throw new Refusal('unavailable', cluster.failure.reason, cluster.failure.message);
  return cluster.value;
}

function checkActive({ name, record }: ExternalNodeGroup): void {
  if (record.paused)
    throw new Refusal('conflict', 'Paused', `${name} is paused; \`drover resume ${name}\` ends that`);
}
