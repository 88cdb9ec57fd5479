import { pluralize } from '../../common/text.ts';
import { formatSize } from '../../common/units.ts';
import { addressCount } from '../../config/address-ranges.ts';
import { MAX_REPLICAS } from '../../config/defaults.ts';
import type { NewEvent, PoolRecord, RecordWrite } from '../../model/formats/records.ts';
import { isStandby, type Worker } from '../../model/formats/worker.ts';
import { Refusal } from '../../model/ports/operations.ts';
import { Pass } from '../pass.ts';
import { systemSubject } from '../plan/installation.ts';
import { newSharedToken } from '../plan/join-tokens.ts';
import { hasNoSuccessor } from '../plan/placement/retained-disks.ts';
import { outOfDate } from '../plan/pool/staleness.ts';
import { poolSubject, resizedByUser } from '../plan/pool/sync-with-config.ts';
import { eventFor, observeWorkers, revised } from '../plan/worker/observed-worker.ts';
import type { World } from '../world.ts';
import { namesIn, notFound } from './not-found.ts';

// What users ask for, turned into records. The planner does the rest.

export interface RecordChanges {
  writes: RecordWrite[];
  events: NewEvent[];
}

export function poolNamed(world: World, name: string): PoolRecord {
  const pool = world.records.pools.get(name);
  if (!pool) throw notFound('pool', name, namesIn(world));
  return pool;
}

export function workerNamed(world: World, name: string): Worker {
  const worker = [...world.records.workers.values()].find(({ slot }) => slot.name === name);
  if (!worker) throw notFound('worker', name, namesIn(world));
  return worker;
}

function changePool(
  pool: PoolRecord,
  changes: Partial<PoolRecord>,
  reason: string,
  message: string,
): RecordChanges {
  return {
    writes: [{ kind: 'putPool', pool: { ...pool, ...changes } }],
    events: [eventFor(poolSubject(pool.name), reason, message)],
  };
}

export function changeWorker(
  { now }: World,
  worker: Worker,
  changes: Partial<Worker>,
  reason: string,
  message: string,
): RecordChanges {
  const event: NewEvent = { type: 'Normal', kind: 'worker', name: worker.slot.name, reason, message };
  return { writes: [{ kind: 'putWorker', worker: revised(worker, changes, now) }], events: [event] };
}

export function combine(...changes: RecordChanges[]): RecordChanges {
  return { writes: changes.flatMap(({ writes }) => writes), events: changes.flatMap(({ events }) => events) };
}

export function scale(
  world: World,
  name: string,
  replicas: number,
  generation?: number,
  caller?: string,
): RecordChanges {
  const pool = poolNamed(world, name);
  if (generation !== undefined && generation !== pool.generation) {
    throw new Refusal(
      'stale',
      'PoolChanged',
      `the size of ${name} has changed since it was read; it is now ${pool.replicas}`,
    );
  }
  checkLimits(world, name, replicas);
  if (replicas > pool.replicas) checkCanFit(world, name, replicas);
  const message = `its size is now ${replicas}, from ${pool.replicas}${caller ? `, by ${caller}` : ''}`;
  const change = changePool(pool, resizedByUser(pool, replicas, world.now), 'Scaled', message);
  if (replicas !== pool.replicas) return change;
  // Asking for the present size still overrides an entry that is due.
  const due = pool.schedule?.waiting ?? pool.schedule?.next;
  return due && due.at <= world.now ? { ...change, events: [] } : combine();
}

function checkLimits({ config }: World, name: string, replicas: number): void {
  const { by, min = 0, max = 0 } = config.pools.get(name)?.autoscale ?? {};
  if (by !== 'drover' || (replicas >= min && replicas <= max)) return;
  const message =
    `${name} cannot have ${pluralize(replicas, 'worker')}: it autoscales from ${min} to ${max}. ` +
    `Change pools.${name}.autoscale.${replicas < min ? 'min' : 'max'} first`;
  throw new Refusal('impossible', 'OutsideAutoscaleLimits', message);
}

/** Refuses only a size that can never fit. Resources that others are using may be freed, so workers wait for those. */
function checkCanFit({ config, hosts }: World, name: string, replicas: number): void {
  const pool = config.pools.get(name);
  if (!pool)
    throw new Refusal('conflict', 'PoolNotConfigured', `${name} has left the config, so it can only shrink`);
  const refuse = (reason: string, cause: string): Refusal =>
    new Refusal('impossible', reason, `${name} cannot have ${pluralize(replicas, 'worker')}: ${cause}`);
  for (const network of pool.networks) {
    const count = addressCount(network);
    if (replicas > count)
      throw refuse('AddressesExhausted', `network ${network.name} has addresses for ${count}`);
  }
  if (pool.metal && replicas > pool.hosts.length)
    throw refuse('NoFreeMachine', `it has ${pluralize(pool.hosts.length, 'machine')}`);
  if (pool.metal) return;
  const room = pool.hosts.map((host) => {
    const observed = hosts.get(host);
    const total = (observed?.known ? observed.value.memory : undefined) ?? Number.POSITIVE_INFINITY;
    return { host, bytes: Math.max(0, total - (config.hosts.get(host)?.reservedMemory ?? 0)) };
  });
  const most = room.reduce((sum, { bytes }) => sum + Math.floor(bytes / pool.memory), 0);
  if (replicas > most) {
    const each = room.map(({ host, bytes }) => `${host} has ${formatSize(bytes)}`).join(' and ');
    const cause = `each takes ${formatSize(pool.memory)} of memory, and ${each} beyond reservedMemory, enough for ${most}`;
    throw refuse('InsufficientMemory', cause);
  }
  if (replicas > MAX_REPLICAS) throw refuse('TooManyReplicas', `the limit is ${MAX_REPLICAS}`);
}

export function deleteWorker(
  world: World,
  name: string,
  { shrink, force }: { shrink: boolean; force: boolean },
): RecordChanges {
  const worker = workerNamed(world, name);
  const pool = poolNamed(world, worker.slot.pool);
  const { removal } = worker;
  if (worker.protected && !force) throw protectedRefusal(name);
  // Asking again must not shrink the pool again.
  const shrinks = shrink && !isStandby(worker) && !hasNoSuccessor(removal);
  const changes: RecordChanges[] = [];
  if (removal?.stage === 'deleting') {
    const shrunk = revised(worker, { removal: { ...removal, shrinks: true } }, world.now);
    if (shrinks) changes.push({ writes: [{ kind: 'putWorker', worker: shrunk }], events: [] });
  } else {
    const forced = force || Boolean(removal?.force);
    const next = {
      at: removal?.at ?? world.now,
      cause: 'request',
      force: forced,
      stage: 'draining',
      ...((shrinks || hasNoSuccessor(removal)) && { shrinks: true }),
    } as const;
    changes.push(
      changeWorker(
        world,
        worker,
        { removal: next },
        'Removing',
        `removing it${forced ? ' by force' : ''}, as asked`,
      ),
    );
  }
  if (shrinks && pool.replicas > 0) {
    const replicas = pool.replicas - 1;
    checkLimits(world, pool.name, replicas);
    changes.push(
      changePool(
        pool,
        resizedByUser(pool, replicas, world.now),
        'Scaled',
        `its size is now ${replicas}, with ${name} deleted`,
      ),
    );
  }
  return combine(...changes);
}

function protectedRefusal(name: string): Refusal {
  return new Refusal('conflict', 'Protected', `${name} is protected; run \`drover unprotect ${name}\` first`);
}

export function checkNotRemoving({ removal, slot }: Worker): void {
  if (removal) throw new Refusal('conflict', 'Removing', `${slot.name} is already being removed`);
}

function checkConfigured({ config }: World, pool: string): void {
  if (config.pools.has(pool)) return;
  throw new Refusal(
    'conflict',
    'PoolNotConfigured',
    `${pool} has left the config, so no worker can be made for it`,
  );
}

export function replaceWorker(world: World, name: string): RecordChanges {
  const worker = workerNamed(world, name);
  checkNotRemoving(worker);
  checkConfigured(world, worker.slot.pool);
  if (worker.protected) throw protectedRefusal(name);
  // There is nothing to keep serving meanwhile, and a Failed one need not wait out its backoff.
  if (worker.joinedAt === null) return deleteWorker(world, name, { shrink: false, force: false });
  return changeWorker(world, worker, { replace: true }, 'ReplaceRequested', 'it is to be replaced, as asked');
}

export function roll(world: World, name: string, all: boolean): RecordChanges {
  const pool = poolNamed(world, name);
  checkConfigured(world, name);
  const chosen = observeWorkers(new Pass(world)).filter(
    ({ worker, staleness }) =>
      worker.slot.pool === name &&
      worker.spec &&
      (worker.updateFailure ||
        (!worker.removal && worker.replace !== true && (all || outOfDate(staleness).length > 0))),
  );
  const replace = all || 'ifOutOfDate';
  return combine(
    ...(pool.halt
      ? [changePool(pool, { halt: undefined }, 'RollResumed', 'its change in place is tried again')]
      : []),
    ...chosen.map(({ worker }) =>
      changeWorker(
        world,
        worker,
        { replace: worker.replace === true || replace, updateFailure: undefined },
        'ReplaceRequested',
        'it is to be rolled',
      ),
    ),
  );
}

/** If the pool had shrunk by this worker it grows again, unless `keepSize` lets another go in its place. */
export function protect(world: World, name: string, on: boolean, keepSize = false): RecordChanges {
  const worker = workerNamed(world, name);
  const { removal } = worker;
  if (on && (removal?.stage === 'deleting' || removal?.force)) checkNotRemoving(worker);
  if (on && isStandby(worker))
    throw new Refusal('conflict', 'Standby', `${name} is a standby, which holds nothing to protect`);
  if (on === worker.protected) return combine();
  if (!on)
    return changeWorker(world, worker, { protected: false }, 'Unprotected', 'it is no longer protected');
  const kept = { protected: true, removal: null };
  const change = changeWorker(world, worker, kept, 'Protected', 'it is protected from removal');
  return keepSize ? change : combine(change, regrowPool(world, worker));
}

/** Undoes the shrinking that this worker, which is now kept, was draining for. */
export function regrowPool(world: World, worker: Worker): RecordChanges {
  const { removal } = worker;
  if (!hasNoSuccessor(removal)) return combine();
  const pool = poolNamed(world, worker.slot.pool);
  const serving = [...world.records.workers.values()].filter(
    (each) => each.slot.pool === pool.name && each.joinedAt !== null && !each.removal && !each.absent,
  );
  if (!removal?.unneeded) {
    if (serving.length < pool.replicas || serving.every((each) => each.protected)) return combine();
    checkLimits(world, pool.name, pool.replicas + 1);
  }
  const message = `its size is now ${pool.replicas + 1}, with ${worker.slot.name} kept`;
  return changePool(pool, resizedByUser(pool, pool.replicas + 1, world.now), 'Scaled', message);
}

export function pause(world: World, name: string, paused: boolean): RecordChanges {
  const pool = poolNamed(world, name);
  if (paused === pool.paused) return combine();
  return changePool(
    pool,
    { paused },
    paused ? 'Paused' : 'Resumed',
    paused ? 'it is held still' : 'it is active again',
  );
}

export function rotateSharedToken(world: World): RecordChanges {
  const token = newSharedToken(world);
  const current = [...world.records.sharedTokens.values()].filter(({ replacedAt }) => replacedAt === null);
  const tokens = [...current.map((old) => ({ ...old, replacedAt: world.now })), token];
  return {
    writes: tokens.map((each) => ({ kind: 'putSharedToken', token: each })),
    events: [
      eventFor(
        systemSubject('shared-token'),
        'TokenRotated',
        `the shared token is now ${token.id}, as asked`,
      ),
    ],
  };
}
