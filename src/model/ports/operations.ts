import { type FailureInfo, Fault } from '../../common/fault.ts';
import type { ActionPreview, ActionRequest } from '../formats/action-preview.ts';
import type {
  ComponentResource,
  ControlPlaneResource,
  DiskResource,
  EventResource,
  HostResource,
  ImageResource,
  JoinTokenResource,
  KubeconfigResource,
  MemberResource,
  PoolResource,
  RestoreResource,
  SnapshotResource,
  StatusResource,
  StopBlocker,
  WorkerResource,
} from '../formats/api-resources.ts';
import type { PoolHistory } from '../formats/history.ts';
import type { Candidate, PlanResource } from '../formats/plan-resource.ts';
import type { NewEvent } from '../formats/records.ts';
import type { GuestOperations } from './guest-operations.ts';

export type RefusalKind = 'notFound' | 'conflict' | 'stale' | 'impossible' | 'unavailable';

export type HostAction = 'stop' | 'start' | 'evacuate' | 'forget';

/** `force` skips the drain. `cancel` calls off each reboot that has not yet stopped its worker. */
export interface RebootOptions {
  force: boolean;
  cancel: boolean;
}

/** Every part that is given must hold. `after` and `before` are ids, and exclude their own event. */
export interface EventFilter extends Partial<Pick<EventResource, 'name' | 'kind' | 'type'>> {
  after?: number;
  before?: number;
  /** As events spell their time. */
  since?: string;
}

export function matchesFilter(event: EventResource, filter: EventFilter): boolean {
  const { after = 0, before = Number.POSITIVE_INFINITY, since = '' } = filter;
  const isEqual = (key: 'name' | 'kind' | 'type'): boolean => event[key] === (filter[key] ?? event[key]);
  return (
    event.id > after &&
    event.id < before &&
    event.time >= since &&
    isEqual('name') &&
    isEqual('kind') &&
    isEqual('type')
  );
}

/** A request that was turned down, and changed nothing. */
export class Refusal extends Fault {
  readonly kind: RefusalKind;

  constructor(kind: RefusalKind, reason: string, message: string) {
    super(reason, message);
    this.kind = kind;
  }
}

export interface ComponentOperations {
  list(): ComponentResource[];
  get(name: string): ComponentResource;
  warnings(): FailureInfo[];
  /** Resolves once it has begun. */
  adopt(name: string): Promise<ComponentResource>;
  /** Resolves once it is gone. */
  uninstall(name: string): Promise<{ name: string; left: string[] }>;
  kubeconfig(account: string, seconds: number): Promise<KubeconfigResource>;
}

/** Each refuses with `NoControlPlane` unless drover runs one. */
export interface ControlPlaneOperations {
  status(): ControlPlaneResource;
  member(name: string): MemberResource;
  /** It gets a new VM on the same etcd disk, when quorum allows. `force` skips the drain. */
  replaceMember(name: string, force: boolean): MemberResource;
  /** Oldest first, read afresh. A location that cannot be listed gives a warning. */
  snapshots(): Promise<{ items: SnapshotResource[]; warnings: string[] }>;
  /** Resolves once it is verified and, with S3, uploaded. An upload that fails gives a warning, and is tried again. */
  snapshot(): Promise<SnapshotResource & { warnings: string[] }>;
  /**
   * `from` names a snapshot, a member or a kept etcd disk. Resolves once that is verified and the restore is on record.
   * With `dryRun` it is only verified.
   */
  restore(from: string, dryRun: boolean): Promise<RestoreResource>;
  /** For the cluster's administrator, or with no secret for the users of its OIDC issuer. */
  kubeconfig(user: 'admin' | 'oidc', seconds: number): Promise<KubeconfigResource>;
}

/**
 * All that the HTTP and gRPC APIs may ask of the daemon. A change is durable when its call returns. Throws
 * Refusals.
 */
export interface Operations {
  readonly components: ComponentOperations;
  readonly controlPlane: ControlPlaneOperations;
  readonly guests: GuestOperations;
  /** Whether the daemon has tried to reach each service at least once. */
  ready(): boolean;
  status(): StatusResource;
  /** In Prometheus's text format. */
  metrics(): Promise<string>;
  hosts(): HostResource[];
  pools(): PoolResource[];
  pool(name: string): PoolResource;
  poolHistory(): PoolHistory[];
  workers(): WorkerResource[];
  worker(name: string): WorkerResource;
  images(): ImageResource[];
  disks(): DiskResource[];
  disk(name: string, host?: string): DiskResource;

  /** Oldest first: with `after` the first `limit` events that match, and without it the last `limit`. */
  events(filter: EventFilter & { limit: number }): EventResource[];
  /** The id of the last event that is no longer kept, or 0. */
  eventsPrunedThrough(): number;
  report(event: NewEvent): void;
  /** Returns the function that unsubscribes. */
  subscribe(listener: (event: EventResource) => void): () => void;
  /** A piece of the serial log; `next` is the offset to go on from. Empty data: nothing more for now. */
  console(name: string, offset: number): Promise<{ data: Buffer; next: number }>;
  /** The end of the log of the last worker of that name that failed. It outlives the worker. */
  previousConsole(name: string): Buffer;
  /** What was read of the journal of the worker or member with this id, when it failed to join. */
  journal(id: string): string[];

  /** With `generation`, only if the pool is still at it. The event names `caller`. */
  scale(pool: string, replicas: number, generation?: number, caller?: string): PoolResource;
  deleteWorker(name: string, options: { shrink: boolean; force: boolean }): WorkerResource;
  /** Resolves once it is gone. */
  deleteDisk(name: string, options: { host?: string; force: boolean }): Promise<DiskResource>;
  /** Within the pool's rollout limits. */
  replaceWorker(name: string): WorkerResource;
  /** Drains and restarts a worker, or each worker of a pool, one at a time. Returns the workers concerned. */
  reboot(kind: 'worker' | 'pool', name: string, options: RebootOptions): WorkerResource[];
  /** Protecting a worker also cancels its drain, and undoes its pool's shrinking unless `keepSize` is set. */
  protect(name: string, on: boolean, keepSize?: boolean): WorkerResource;
  pause(pool: string, paused: boolean): PoolResource;
  /** The caller of `forget` has had it confirmed that the host is off. `force` makes a `stop` skip the drains. */
  changeHost(name: string, action: HostAction, force?: boolean): HostResource;
  /** What would keep a stop of this host from ever finishing. */
  stopBlockers(host: string): StopBlocker[];
  /** Marks those that are out of date, or all, for replacement, and returns them. */
  roll(pool: string, all: boolean): WorkerResource[];
  /** Takes back the replacements that were asked for, and returns their workers. */
  cancelRoll(pool: string): WorkerResource[];
  /** Calls off its drain or replacement. Refuses if it would have to go all the same. */
  keepWorker(name: string): WorkerResource;
  /** What the request would do. Refuses as the request would. */
  previewAction(request: ActionRequest): ActionPreview;

  /** What the config file, as it now stands, or a candidate would change. Refuses one that cannot be applied. */
  plan(candidate?: Candidate): Promise<PlanResource>;
  /** Applies it. With a plan's `digest`, only if the file is still that one. */
  reload(digest?: string): Promise<PlanResource>;

  /** The archive that formats/backup.ts describes. */
  backup(options: { snapshots: boolean; config: boolean }): AsyncIterable<Buffer>;

  joinToken(): JoinTokenResource;
  /** Resolves once the new token works. */
  rotateJoinToken(): Promise<JoinTokenResource>;
}
