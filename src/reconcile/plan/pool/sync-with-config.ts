import type { PoolRecord } from '../../../model/formats/records.ts';
import type { PlanSubject } from '../../effects.ts';
import type { Pass } from '../../pass.ts';
import { eventFor, type ObservedWorker } from '../worker/observed-worker.ts';

export function poolSubject(name: string): PlanSubject {
  return { key: `pool/${name}`, kind: 'pool', name };
}

export function newPoolRecord(name: string, configured: number | null): PoolRecord {
  const replicas = configured ?? 0;
  return {
    name,
    replicas,
    configured,
    generation: 1,
    paused: false,
    failures: 0,
    failedAt: 0,
    foreignNames: {},
  };
}

export function resized(pool: PoolRecord, replicas: number): Pick<PoolRecord, 'replicas' | 'generation'> {
  return { replicas, generation: pool.generation + (replicas === pool.replicas ? 0 : 1) };
}

/** For a size that a user has chosen, which no entry of the schedule that is already due may undo. */
export function resizedByUser(pool: PoolRecord, replicas: number, now: number): Partial<PoolRecord> {
  const { schedule } = pool;
  return { ...resized(pool, replicas), ...(schedule && { schedule: { ...schedule, sizedAt: now } }) };
}

/** The file sets a pool's size at first, and again whenever its value there changes. A missing key changes nothing. */
export function planPoolRecords(pass: Pass, observedWorkers: readonly ObservedWorker[]): void {
  const { pools } = pass.world.records;
  for (const { name, replicas, autoscale, writtenKeys } of pass.config.pools.values()) {
    const pool = pools.get(name);
    if (!pool) pass.write({ kind: 'putPool', pool: newPoolRecord(name, replicas) });
    // The pool was rebuilt from marks while it was not in the config, so the config's size has not been applied yet.
    else if (pool.configured === null) {
      pass.changePool(name, () => ({
        configured: replicas,
        ...resized(pool, Math.max(pool.replicas, replicas)),
      }));
    } else if (pool.configured === replicas || !writtenKeys.includes('replicas')) continue;
    else if (autoscale) pass.changePool(name, () => ({ configured: replicas }));
    else {
      const event = eventFor(
        poolSubject(name),
        'Scaled',
        `the config sets its size to ${replicas}, from ${pool.replicas}`,
      );
      pass.changePool(
        name,
        () => ({ configured: replicas, ...resizedByUser(pool, replicas, pass.now) }),
        event,
      );
    }
  }
  for (const { name, dnsNames = [] } of pools.values()) {
    if (dnsNames.length > 0) continue;
    if (pass.config.pools.has(name) || observedWorkers.some(({ worker }) => worker.slot.pool === name))
      continue;
    pass.write({ kind: 'dropPool', name });
  }
}
