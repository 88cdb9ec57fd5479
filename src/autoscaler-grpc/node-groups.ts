import type { PoolConfig } from '../config/config.ts';
import type { PoolRecord } from '../model/formats/records.ts';
import { providerIdOf, type Worker } from '../model/formats/worker.ts';
import { Refusal } from '../model/ports/operations.ts';
import { autoscaleFloor } from '../reconcile/plan/pool/schedule.ts';
import type { World } from '../reconcile/world.ts';

/** A pool that the cluster-autoscaler sizes. */
export interface ExternalNodeGroup {
  name: string;
  min: number;
  max: number;
  pool: PoolConfig;
  record: PoolRecord;
}

export function nodeGroupsOf({ config, records }: World): ExternalNodeGroup[] {
  return [...config.pools.values()].flatMap((pool) => {
    const { name, autoscale } = pool;
    const record = records.pools.get(name);
    if (!record || autoscale?.by !== 'cluster-autoscaler') return [];
    return { name, min: autoscaleFloor(pool, record), max: autoscale.max, pool, record };
  });
}

export function nodeGroupNamed(world: World, id: string): ExternalNodeGroup {
  const group = nodeGroupsOf(world).find(({ name }) => name === id);
  if (group) return group;
  throw new Refusal('notFound', 'PoolNotFound', `no pool ${quoted(id)} has autoscale.by: cluster-autoscaler`);
}

/** By providerID. A standby has no Node, so the cluster-autoscaler would delete it as one that failed to register. */
export function instancesOf({ records }: World, { name }: ExternalNodeGroup): Map<string, Worker> {
  const workers = [...records.workers.values()].filter(
    ({ slot, role }) => slot.pool === name && role === 'active',
  );
  return new Map(workers.map((worker) => [providerIdOf(worker.id), worker]));
}

/** Shortens and quotes a caller's text for use in a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.slice(0, 100));
}
