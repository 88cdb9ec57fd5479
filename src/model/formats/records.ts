import { z } from 'zod';
import type { EventResource } from './api-resources.ts';
import type { ControlPlaneRecord } from './control-plane.ts';
import { firewallRecordSchema } from './firewall.ts';
import { scheduleRecordSchema } from './schedule.ts';
import type { Member, Worker } from './worker.ts';

// These schemas are a stored format: add optional fields, change none.

export const poolRecordSchema = z.object({
  name: z.string(),
  replicas: z.number().int(),
  /** The file's `replicas` when it was last read: only a change to it overrides a scale request. */
  configured: z.number().int().nullable(),
  generation: z.number().int(),
  paused: z.boolean(),
  /** Workers that have failed since a new one last came up well. */
  failures: z.number().int(),
  failedAt: z.number(),
  /** The latest worker to fail, until the pool is whole again. An edit of the config does not clear it. */
  lastFailure: z
    .object({ at: z.number(), worker: z.string(), reason: z.string(), message: z.string() })
    .optional(),
  /** A change in place has failed. No other is begun while the config's fingerprint is `target`. */
  halt: z.object({ target: z.string(), message: z.string() }).optional(),
  /** Standbys that have failed to park since the pool last had all of its standbys. */
  standbyFailures: z.number().int().optional(),
  /** Names that turned out to be somebody else's in DNS, and when. */
  foreignNames: z.record(z.string(), z.number()),
  /** The names in its `workers` that have a worker, or await a successor. */
  fixedNames: z.array(z.string()).optional(),
  /** Where its workers' names were last published, to tell when that changes. */
  dnsProvider: z.string().optional(),
  /** In full, each of its `dnsNames` that may be in DNS. */
  dnsNames: z.array(z.string()).optional(),
  /** With `dns.serve`, the ids of the workers that those names point at, so that they are known after a restart. */
  dnsWorkers: z.array(z.string()).optional(),
  firewall: firewallRecordSchema.optional(),
  /** Its Nodes' labels and resources, kept so that an autoscaled pool can scale up from zero. */
  learnt: z
    .object({
      shape: z.string(),
      labels: z.record(z.string(), z.string()),
      capacity: z.record(z.string(), z.number()),
      allocatable: z.record(z.string(), z.number()),
    })
    .optional(),
  schedule: scheduleRecordSchema.optional(),
  /** When the autoscaler last grew it, shrank it, and gave up a removal. */
  scaledAt: z.object({ up: z.number(), down: z.number(), failed: z.number() }).partial().optional(),
  /** Speculative scale-ups, for pods whose constraints are not modelled, by the pods' controller. */
  trials: z
    .record(z.string(), z.object({ at: z.number(), misses: z.number().int(), open: z.boolean() }))
    .optional(),
});

export const sharedTokenSchema = z.object({
  id: z.string(),
  secret: z.string(),
  createdAt: z.number(),
  /** When a newer one was made; null for the current one. */
  replacedAt: z.number().nullable(),
});

/** Exists only for a host whose state a user has changed. */
export const hostRecordSchema = z.object({
  name: z.string(),
  state: z.enum(['active', 'stopped', 'evacuated', 'forgotten']),
  since: z.number(),
  /** It was stopped by force, so its workers are not drained. */
  force: z.boolean().optional(),
  /** The ids of the workers that were given up with it, which must never be adopted or left running. */
  forgotten: z.array(z.string()),
  /** Its retained disks, and the storage pools that were read, when it was last seen out of service. */
  lastSeen: z
    .object({
      storagePools: z.array(z.string()),
      disks: z.array(z.object({ owner: z.string(), name: z.string(), parked: z.boolean() })),
    })
    .optional(),
});

export type HostRecord = z.infer<typeof hostRecordSchema>;
export type PoolRecord = z.infer<typeof poolRecordSchema>;
export type SharedToken = z.infer<typeof sharedTokenSchema>;

export interface Records {
  /** By id. */
  workers: ReadonlyMap<string, Worker>;
  pools: ReadonlyMap<string, PoolRecord>;
  hosts: ReadonlyMap<string, HostRecord>;
  sharedTokens: ReadonlyMap<string, SharedToken>;
  /** By id. */
  members: ReadonlyMap<string, Member>;
  controlPlane: ControlPlaneRecord | undefined;
}

/** An event, before it has a number and a time. */
export type NewEvent = Omit<EventResource, 'id' | 'time'>;

export type RecordWrite =
  | { kind: 'putWorker'; worker: Worker }
  | { kind: 'dropWorker'; id: string }
  | { kind: 'putPool'; pool: PoolRecord }
  | { kind: 'dropPool'; name: string }
  | { kind: 'putHost'; host: HostRecord }
  | { kind: 'putSharedToken'; token: SharedToken }
  | { kind: 'dropSharedToken'; id: string }
  | { kind: 'putMember'; member: Member }
  | { kind: 'dropMember'; id: string }
  | { kind: 'putControlPlane'; controlPlane: ControlPlaneRecord };

export interface RecordStore {
  readonly records: Records;
  /** All or nothing, and durable on return. */
  commit(writes: readonly RecordWrite[], events: readonly NewEvent[]): void;
  /** Events that go with no change of the records. They are not worth waiting for the disk. */
  report(event: NewEvent): void;
}

export interface MutableRecords {
  workers: Map<string, Worker>;
  pools: Map<string, PoolRecord>;
  hosts: Map<string, HostRecord>;
  sharedTokens: Map<string, SharedToken>;
  members: Map<string, Member>;
  controlPlane: ControlPlaneRecord | undefined;
}

/** With no argument, empty ones. */
export function copyRecords(records?: Records): MutableRecords {
  const { workers, pools, hosts, sharedTokens, members, controlPlane } = records ?? {};
  return {
    workers: new Map(workers),
    pools: new Map(pools),
    hosts: new Map(hosts),
    sharedTokens: new Map(sharedTokens),
    members: new Map(members),
    controlPlane,
  };
}

/** The workers, and then the members. */
export function vmsIn({ workers, members }: Records): Worker[] {
  return [...workers.values(), ...members.values()];
}

export function isVmId({ workers, members }: Records, id: string): boolean {
  return workers.has(id) || members.has(id);
}

export function applyWrite(records: MutableRecords, write: RecordWrite): void {
  const { workers, pools, hosts, sharedTokens, members } = records;
  if (write.kind === 'putWorker') workers.set(write.worker.id, write.worker);
  else if (write.kind === 'dropWorker') workers.delete(write.id);
  else if (write.kind === 'putPool') pools.set(write.pool.name, write.pool);
  else if (write.kind === 'dropPool') pools.delete(write.name);
  else if (write.kind === 'putHost') hosts.set(write.host.name, write.host);
  else if (write.kind === 'putSharedToken') sharedTokens.set(write.token.id, write.token);
  else if (write.kind === 'dropSharedToken') sharedTokens.delete(write.id);
  else if (write.kind === 'putMember') members.set(write.member.id, write.member);
  else if (write.kind === 'dropMember') members.delete(write.id);
  else records.controlPlane = write.controlPlane;
}
