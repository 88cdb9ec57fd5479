import type { Database } from 'better-sqlite3';
import { Fault } from '../common/fault.ts';
import { KiB } from '../common/units.ts';
import type { ActionPreview, ActionRequest } from '../model/formats/action-preview.ts';
import type {
  DiskResource,
  EventResource,
  HostResource,
  ImageResource,
  JoinTokenResource,
  PoolResource,
  StatusResource,
  StopBlocker,
  WorkerResource,
} from '../model/formats/api-resources.ts';
import type { PoolHistory } from '../model/formats/history.ts';
import type { Candidate, PlanResource } from '../model/formats/plan-resource.ts';
import type { NewEvent, RecordStore } from '../model/formats/records.ts';
import type { Verdict } from '../model/formats/verdict.ts';
import type { ControlPlaneOperations, RebootOptions } from '../model/ports/operations.ts';
import {
  type ComponentOperations,
  type HostAction,
  type Operations,
  Refusal,
} from '../model/ports/operations.ts';
import type { Monitor } from '../monitoring/monitor.ts';
import type { Engine } from '../reconcile/engine.ts';
import type { EffectPorts } from '../reconcile/execute/ports.ts';
import type { HistoryRecorder } from '../reconcile/history/recorder.ts';
import type { ReconcileLoop } from '../reconcile/loop.ts';
import { previewAction } from '../reconcile/requests/action-preview.ts';
import { cancelRoll, keepWorker } from '../reconcile/requests/call-off.ts';
import { checkDeletable, diskNamed, listDisks } from '../reconcile/requests/disks.ts';
import { changeHost } from '../reconcile/requests/hosts.ts';
import { type NamedKind, namesIn, notFound } from '../reconcile/requests/not-found.ts';
import * as requests from '../reconcile/requests/pools-and-workers.ts';
import { reboot } from '../reconcile/requests/reboot.ts';
import { stopBlockers } from '../reconcile/requests/stop-blockers.ts';
import { listImages } from '../reconcile/status/images.ts';
import type { StatusCache } from '../reconcile/status/status-cache.ts';
import type { DaemonState } from '../reconcile/verdict/verdict.ts';
import type { AuxiliaryStore } from '../state/consoles-certificates-digests.ts';
import type { EventLog } from '../state/event-log.ts';
import { backUp } from './backup.ts';
import type { ConfigReloader } from './config-reloader.ts';
import { DaemonControlPlane } from './control-plane-operations.ts';
import { DaemonGuests } from './guest-operations.ts';
import { currentJoinToken, rotateJoinToken } from './join-token.ts';

export interface DaemonOperationsOptions {
  db: Database;
  engine: Engine;
  loop: ReconcileLoop;
  statusCache: StatusCache;
  history: HistoryRecorder;
  store: RecordStore;
  events: EventLog;
  auxiliaryStore: AuxiliaryStore;
  reloader: ConfigReloader;
  components: ComponentOperations;
  monitor: Monitor;
  hosts: EffectPorts['hosts'];
  snapshots: EffectPorts['snapshots'];
  /** Of the parts that work outside the loop. */
  failures(): DaemonState['failures'];
  verdict(): Verdict;
  version: string;
}

const CONSOLE_CHUNK = 256 * KiB;

const iso = (time: number): string => new Date(time).toISOString();

/** Answers API queries from the latest plan, and turns API requests into records. */
export class DaemonOperations implements Operations {
  readonly components: ComponentOperations;
  readonly controlPlane: ControlPlaneOperations;
  readonly guests: DaemonGuests;
  readonly #options: DaemonOperationsOptions;
  readonly #startedAt = iso(Date.now());

  constructor(options: DaemonOperationsOptions) {
    this.#options = options;
    this.components = options.components;
    this.guests = new DaemonGuests(options);
    this.controlPlane = new DaemonControlPlane({
      ...options,
      record: (changes) => this.record(changes),
      report: (event) => this.report(event),
      wake: () => options.loop.wake(),
    });
  }

  ready(): boolean {
    const { statusCache, engine } = this.#options;
    // A cluster that drover is still making is no reason to keep its users waiting.
    const services = statusCache.services.filter(
      ({ kind }) => kind !== 'cluster' || !engine.config.controlPlane,
    );
    return services.length > 0 && !services.some(({ connecting }) => connecting);
  }

  status(): StatusResource {
    const { statusCache, engine, monitor, failures, version, reloader } = this.#options;
    const { config } = engine;
    const { verdict, attention } = this.#options.verdict();
    const configWarnings = config.warnings.map((message) => ({ reason: 'Config', message }));
    return {
      name: config.name,
      version,
      startedAt: this.#startedAt,
      healthy: verdict === 'healthy',
      verdict,
      attention,
      services: statusCache.services,
      controlPlane: statusCache.controlPlane,
      pools: statusCache.pools,
      warnings: [
        ...statusCache.warnings,
        ...Object.values(failures()).filter((each) => each !== null),
        ...reloader.warnings(),
        ...this.components.warnings(),
        ...monitor.warnings(),
        ...configWarnings,
      ],
      components: this.components.list(),
      earliestCertificateExpiry: this.#earliestExpiry(),
    };
  }

  metrics(): Promise<string> {
    const { monitor, version } = this.#options;
    return monitor.scrape({ version, certificate: this.#earliestExpiry() });
  }

  hosts(): HostResource[] {
    return this.#options.statusCache.hosts;
  }

  pools(): PoolResource[] {
    return this.#options.statusCache.pools;
  }

  pool(name: string): PoolResource {
    return this.#find('pool', name, this.pools());
  }

  poolHistory(): PoolHistory[] {
    return this.#options.history.list(Date.now());
  }

  workers(): WorkerResource[] {
    const expiries = this.#options.auxiliaryStore.certificateExpiries();
    return this.#options.statusCache.workers.map((worker) => {
      const expiry = expiries.get(worker.name);
      return { ...worker, certificateExpiry: expiry === undefined ? null : iso(expiry) };
    });
  }

  worker(name: string): WorkerResource {
    return this.#find('worker', name, this.workers());
  }

  images(): ImageResource[] {
    return listImages(this.#options.engine.world());
  }

  disks(): DiskResource[] {
    return listDisks(this.#options.engine.world());
  }

  disk(name: string, host?: string): DiskResource {
    return diskNamed(this.#options.engine.world(), name, host);
  }

  async deleteDisk(name: string, { host, force }: { host?: string; force: boolean }): Promise<DiskResource> {
    const { engine, hosts, store } = this.#options;
    const disk = this.disk(name, host);
    checkDeletable(engine.world(), disk, force);
    try {
      await hosts.get(disk.host)?.deleteDisk?.(disk.worker, disk.disk);
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
      throw new Refusal(
        error.reason === 'VolumeInUse' ? 'conflict' : 'unavailable',
        error.reason,
        error.message,
      );
    }
    const message = `deleted the retained disk ${name}, as asked`;
    store.report({ type: 'Normal', kind: 'host', name: disk.host, reason: 'DiskDeleted', message });
    return disk;
  }

  events(filter: Parameters<Operations['events']>[0]): EventResource[] {
    return this.#options.events.list(filter);
  }

  eventsPrunedThrough(): number {
    return this.#options.events.prunedThrough();
  }

  report(event: NewEvent): void {
    this.#options.store.report(event);
  }

  subscribe(listener: (event: EventResource) => void): () => void {
    return this.#options.events.subscribe(listener);
  }

  async console(name: string, offset: number): Promise<{ data: Buffer; next: number }> {
    const world = this.#options.engine.world();
    const { id, slot, poweredOnAt } =
      [...world.records.members.values()].find((each) => each.slot.name === name) ??
      requests.workerNamed(world, name);
    const host = this.#options.hosts.get(slot.host);
    const view = host?.view();
    if (!host || !view?.known) {
      throw new Refusal(
        'unavailable',
        'HostUnreachable',
        `the console is on ${slot.host}, which cannot be reached`,
      );
    }
    if (!view.value.storage && poweredOnAt !== null) {
      const cause = `the console is in the storage pool of ${slot.host}, which is missing or inactive`;
      throw new Refusal('unavailable', 'StorageUnavailable', cause);
    }
    if (!view.value.storage?.volumes.get(id)?.has('console')) return { data: Buffer.alloc(0), next: offset };
    return host.readConsole(id, offset, CONSOLE_CHUNK);
  }

  previousConsole(name: string): Buffer {
    const log = this.#options.auxiliaryStore.keptConsole(name);
    if (!log)
      throw new Refusal('notFound', 'NoPreviousConsole', `no log is kept of a failed worker named ${name}`);
    return log;
  }

  journal(id: string): string[] {
    const { workers, members } = this.#options.store.records;
    return (workers.get(id) ?? members.get(id))?.journal ?? [];
  }

  scale(pool: string, replicas: number, generation?: number, caller?: string): PoolResource {
    this.record(requests.scale(this.#options.engine.world(), pool, replicas, generation, caller));
    return this.pool(pool);
  }

  pause(pool: string, paused: boolean): PoolResource {
    this.record(requests.pause(this.#options.engine.world(), pool, paused));
    return this.pool(pool);
  }

  stopBlockers(host: string): StopBlocker[] {
    return stopBlockers(this.#options.engine.world(), this.#find('host', host, this.hosts()).name);
  }

  changeHost(name: string, action: HostAction, force = false): HostResource {
    const intent = changeHost(this.#options.engine.world(), name, action, force);
    const before = this.#find('host', name, this.hosts());
    this.record(intent);
    // One that has left the config is listed only for as long as it has workers.
    return this.hosts().find((host) => host.name === name) ?? { ...before, state: 'forgotten', workers: 0 };
  }

  roll(pool: string, all: boolean): WorkerResource[] {
    return this.#changeWorkers(requests.roll(this.#options.engine.world(), pool, all));
  }

  cancelRoll(pool: string): WorkerResource[] {
    return this.#changeWorkers(cancelRoll(this.#options.engine.world(), pool));
  }

  keepWorker(name: string): WorkerResource {
    return this.#changeWorker(name, keepWorker(this.#options.engine.world(), name));
  }

  previewAction(request: ActionRequest): ActionPreview {
    return previewAction(this.#options.engine.world(), request);
  }

  reboot(kind: 'worker' | 'pool', name: string, options: RebootOptions): WorkerResource[] {
    return this.#changeWorkers(reboot(this.#options.engine.world(), kind, name, options));
  }

  deleteWorker(name: string, options: { shrink: boolean; force: boolean }): WorkerResource {
    return this.#changeWorker(name, requests.deleteWorker(this.#options.engine.world(), name, options));
  }

  replaceWorker(name: string): WorkerResource {
    return this.#changeWorker(name, requests.replaceWorker(this.#options.engine.world(), name));
  }

  protect(name: string, on: boolean, keepSize?: boolean): WorkerResource {
    return this.#changeWorker(name, requests.protect(this.#options.engine.world(), name, on, keepSize));
  }

  plan(candidate?: Candidate): Promise<PlanResource> {
    return this.#options.reloader.plan(candidate);
  }

  async reload(digest?: string): Promise<PlanResource> {
    const plan = await this.#options.reloader.reload(digest);
    // A caller that goes on to wait must not be shown the status from before.
    this.#options.loop.stepNow();
    return plan;
  }

  backup(contents: { snapshots: boolean; config: boolean }): AsyncIterable<Buffer> {
    const { db, engine, version } = this.#options;
    return backUp({ db, world: engine.world(), version, ...contents, report: (event) => this.report(event) });
  }

  joinToken(): JoinTokenResource {
    return currentJoinToken(this.#options.engine);
  }

  rotateJoinToken(): Promise<JoinTokenResource> {
    return rotateJoinToken(this.#options.engine, (changes) => this.record(changes));
  }

  #earliestExpiry(): StatusResource['earliestCertificateExpiry'] {
    const { statusCache, engine, auxiliaryStore } = this.#options;
    const members = statusCache.controlPlane?.members ?? [];
    const nodes = new Set(
      [...statusCache.workers, ...members, ...engine.config.bootstrap.knownNodes].map(({ name }) => name),
    );
    const ofMembers = members.flatMap(({ name, certificateExpiry }): [string, number][] =>
      certificateExpiry ? [[name, Date.parse(certificateExpiry)]] : [],
    );
    const [earliest] = [...auxiliaryStore.certificateExpiries(), ...ofMembers]
      .filter(([node]) => nodes.has(node))
      .sort((a, b) => a[1] - b[1]);
    return earliest ? { node: earliest[0], time: iso(earliest[1]) } : null;
  }

  #changeWorkers(intent: requests.RecordChanges): WorkerResource[] {
    this.record(intent);
    return this.workers().filter(({ name }) => intent.events.some((event) => event.name === name));
  }

  #changeWorker(name: string, intent: requests.RecordChanges): WorkerResource {
    const before = this.worker(name);
    this.record(intent);
    // One that had never been started is gone at once.
    return this.workers().find(({ id }) => id === before.id) ?? { ...before, phase: 'Deleting', message: '' };
  }

  /** All or nothing, and durable on return. */
  record({ writes, events }: requests.RecordChanges): void {
    if (writes.length === 0) return;
    this.#options.store.commit(writes, events);
    this.#options.loop.stepNow();
  }

  #find<T extends { name: string }>(kind: NamedKind, name: string, items: readonly T[]): T {
    const item = items.find((each) => each.name === name);
    if (!item) throw notFound(kind, name, namesIn(this.#options.engine.world()));
    return item;
  }
}
