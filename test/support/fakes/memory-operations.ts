import { GiB } from '../../../src/common/units.ts';
import { parseConfig } from '../../../src/config-loader/parse.ts';
import type { ActionPreview } from '../../../src/model/formats/action-preview.ts';
import type {
  AttentionItem,
  ComponentResource,
  Condition,
  DiskResource,
  EventResource,
  HostResource,
  ImageResource,
  JoinTokenResource,
  PoolResource,
  StatusResource,
  StopBlocker,
  WorkerResource,
} from '../../../src/model/formats/api-resources.ts';
import type { PlanResource } from '../../../src/model/formats/plan-resource.ts';
import { copyRecords, type NewEvent } from '../../../src/model/formats/records.ts';
import type { ControlPlaneOperations } from '../../../src/model/ports/operations.ts';
import {
  type ComponentOperations,
  type HostAction,
  matchesFilter,
  type Operations,
  Refusal,
} from '../../../src/model/ports/operations.ts';
import { EffectOutcomes } from '../../../src/reconcile/execute/outcomes.ts';
import { newPoolRecord } from '../../../src/reconcile/plan/pool/sync-with-config.ts';
import { type KnownNames, type NamedKind, notFound } from '../../../src/reconcile/requests/not-found.ts';
import * as requests from '../../../src/reconcile/requests/pools-and-workers.ts';
import type { World } from '../../../src/reconcile/world.ts';
import { MemoryControlPlane } from './memory-control-plane.ts';
import { MemoryGuests } from './memory-guests.ts';

const TIME = '2024-01-01T00:00:00.000Z';

/** Its network has ten addresses, so a pool of eleven is refused. */
const CONFIG = parseConfig(
  JSON.stringify({
    name: 'home',
    cluster: { kubeconfig: 'kubeconfig', join: 'kubelet' },
    networks: { lan: { bridge: 'br0', ipv4: { subnet: '192.0.2.0/24', ranges: ['192.0.2.1-192.0.2.10'] } } },
    images: { debian: { source: '/debian.qcow2' } },
    pools: { general: {}, batch: {} },
  }),
  '/etc/drover/drover.yaml',
);

const HOST_STATES = { stop: 'stopped', start: 'active', evacuate: 'evacuated', forget: 'forgotten' } as const;

function noComponent(name: string): never {
  throw new Refusal('notFound', 'ComponentNotFound', `there is no component named ${name}`);
}

function protectedRefusal(name: string): Refusal {
  return new Refusal('conflict', 'Protected', `${name} is protected; run \`drover unprotect ${name}\` first`);
}

/**
 * The daemon's operations in memory, with one host and the pools `general` and `batch`. Tests change its workers'
 * phases themselves. It refuses requests with the real daemon's reasons and messages.
 */
export class MemoryOperations implements Operations {
  readonly components: ComponentOperations = {
    list: () => this.componentList,
    get: noComponent,
    warnings: () => [],
    adopt: async (name) => noComponent(name),
    uninstall: async (name) => noComponent(name),
    kubeconfig: async (account) => {
      throw new Refusal('notFound', 'AccountNotFound', `there is no account named ${account}`);
    },
  };
  controlPlane: ControlPlaneOperations = {
    status: noControlPlane,
    member: noControlPlane,
    replaceMember: noControlPlane,
    snapshots: async () => noControlPlane(),
    snapshot: async () => noControlPlane(),
    restore: async () => noControlPlane(),
    kubeconfig: async () => noControlPlane(),
  };
  readonly guests = new MemoryGuests((kind, name) =>
    kind === 'worker' ? this.worker(name) : this.controlPlane.member(name),
  );
  componentList: ComponentResource[] = [];
  /** Beside the item that `verdict` brings. */
  attention: AttentionItem[] = [];
  observed = true;
  verdict: StatusResource['verdict'] = 'attention';
  /** Events up to this id stay in `history`, but are not listed. */
  prunedThrough = 0;
  sizes: Record<string, { replicas: number; generation: number }> = {
    general: { replicas: 0, generation: 1 },
    batch: { replicas: 0, generation: 1 },
  };
  poolConditions: Condition[] = [];
  all: WorkerResource[] = [];
  history: EventResource[] = [];
  listeners = new Set<(event: EventResource) => void>();
  logs = new Map<string, string>();
  deletions: { name: string; shrink: boolean; force: boolean }[] = [];
  keptLogs = new Map<string, string>();
  paused = new Set<string>();
  replacing: string[] = [];
  /** What the config file would do, or a Refusal. */
  planned: PlanResource | Refusal = {
    digest: 'a1',
    changes: [],
    steps: [],
    removes: [],
    replaces: [],
    warnings: [],
  };
  reloads: (string | undefined)[] = [];
  imageList: ImageResource[] = [];
  /** By id. */
  journals = new Map<string, string[]>();
  retained: DiskResource[] = [];
  reported: NewEvent[] = [];
  hostState: HostResource['state'] = 'active';
  made = 0;
  rotations = 0;

  withControlPlane(replicas?: number): MemoryControlPlane {
    const plane = new MemoryControlPlane(replicas);
    this.controlPlane = plane;
    return plane;
  }

  /** Adds or changes a worker, with no event. */
  put(name: string, fields: Partial<WorkerResource> = {}): WorkerResource {
    let worker = this.all.find((worker) => worker.name === name);
    if (!worker) {
      const id = `id-${++this.made}`;
      worker = {
        name,
        id,
        pool: name.replace(/-.*/, ''),
        host: 'hyper',
        phase: 'Ready',
        message: '',
        addresses: [`192.0.2.${this.made}`, `2001:db8::${this.made}`],
        fqdn: `${name}.k8s.test`,
        providerID: `drover://${id}`,
        createdAt: TIME,
        version: 'v1.34.3',
        protected: false,
        outOfDate: [],
        certificateExpiry: null,
        blockers: [],
        conditions: [],
      };
      this.all.push(worker);
    }
    return Object.assign(worker, fields);
  }

  remove(name: string): void {
    this.all = this.all.filter((worker) => worker.name !== name);
  }

  emit(name: string, message = 'something happened', kind: EventResource['kind'] = 'worker'): void {
    const event: EventResource = {
      id: this.history.length + 1,
      time: TIME,
      type: 'Normal',
      kind,
      name,
      reason: 'Requested',
      message,
    };
    this.history.push(event);
    for (const listener of this.listeners) listener(event);
  }

  images(): ImageResource[] {
    return this.imageList;
  }

  journal(id: string): string[] {
    return this.journals.get(id) ?? [];
  }

  disks(): DiskResource[] {
    return this.retained;
  }

  disk(name: string): DiskResource {
    const disk = this.retained.find((each) => each.name === name);
    if (!disk) throw new Refusal('notFound', 'DiskNotFound', `there is no disk named ${name}`);
    return disk;
  }

  async deleteDisk(name: string): Promise<DiskResource> {
    const disk = this.disk(name);
    this.retained = this.retained.filter((each) => each !== disk);
    return disk;
  }

  ready(): boolean {
    return this.observed;
  }

  status(): StatusResource {
    return {
      name: 'home',
      version: '1.2.3',
      startedAt: TIME,
      healthy: this.verdict === 'healthy',
      verdict: this.verdict,
      ...(this.controlPlane instanceof MemoryControlPlane && {
        controlPlane: this.controlPlane.status(),
        components: this.componentList,
      }),
      attention:
        this.verdict === 'attention'
          ? [
              {
                kind: 'service',
                name: 'dns/k8s.test',
                state: 'down',
                reason: 'ServiceDown',
                message: 'the key is unknown',
                since: TIME,
              },
              ...this.attention,
            ]
          : [],
      services: [
        {
          kind: 'dns',
          name: 'k8s.test',
          ok: this.verdict === 'healthy',
          connecting: this.verdict === 'unknown',
          message: 'the key is unknown',
        },
      ],
      pools: this.pools(),
      warnings: [{ reason: 'DnsNoReverseZone', message: 'no PTR records are made' }],
      earliestCertificateExpiry: { node: 'nas', time: '2999-01-01T00:00:00.000Z' },
    };
  }

  async metrics(): Promise<string> {
    return `# TYPE drover_workers gauge\ndrover_workers ${this.all.length}\n`;
  }

  blockersOfStop: StopBlocker[] = [];
  hostForced = false;

  stopBlockers(host: string): StopBlocker[] {
    this.#find('host', host, this.hosts());
    return this.blockersOfStop;
  }

  changeHost(name: string, action: HostAction, force = false): HostResource {
    this.hostForced = force;
    const host = this.#find('host', name, this.hosts());
    this.hostState = HOST_STATES[action];
    return { ...host, state: this.hostState };
  }

  hosts(): HostResource[] {
    return [
      {
        name: 'hyper',
        kind: 'hypervisor',
        state: this.hostState,
        uri: 'test:///default',
        reachable: true,
        message: '',
        accelerator: 'kvm',
        cpus: 8,
        workers: this.all.length,
        memory: { total: 32 * GiB, reserved: 2 * GiB, workers: 4 * GiB, foreign: 6 * GiB, free: 20 * GiB },
        storage: null,
      },
    ];
  }

  pools(): PoolResource[] {
    return Object.keys(this.sizes).map((name) => this.pool(name));
  }

  pool(name: string): PoolResource {
    const size = Object.hasOwn(this.sizes, name) && this.sizes[name];
    if (!size) throw notFound('pool', name, this.#names());
    const own = this.all.filter((worker) => worker.pool === name);
    return {
      name,
      ...size,
      ready: own.filter((worker) => worker.phase === 'Ready').length,
      current: own.length,
      upToDate: own.length,
      paused: this.paused.has(name),
      image: 'debian',
      cpus: 2,
      memory: 4 * GiB,
      blockers: own.flatMap((worker) => worker.blockers),
      conditions: this.poolConditions,
    };
  }

  poolHistory() {
    return this.pools().map(({ name }) => ({ pool: name, sizes: [], joins: [] }));
  }

  workers(): WorkerResource[] {
    return this.all;
  }

  worker(name: string): WorkerResource {
    return this.#find('worker', name, this.all);
  }

  events({ limit, ...filter }: Parameters<Operations['events']>[0]): EventResource[] {
    const found = this.history.filter(
      (event) => event.id > this.prunedThrough && matchesFilter(event, filter),
    );
    return filter.after === undefined ? found.slice(-limit) : found.slice(0, limit);
  }

  #find<T extends { name: string }>(kind: NamedKind, name: string, items: T[]): T {
    const item = items.find((each) => each.name === name);
    if (!item) throw notFound(kind, name, this.#names());
    return item;
  }

  #names(): KnownNames {
    const [worker, host] = [this.all.map(({ name }) => name), this.hosts().map(({ name }) => name)];
    return { pool: Object.keys(this.sizes), worker, host };
  }

  eventsPrunedThrough(): number {
    return this.prunedThrough;
  }

  report(note: NewEvent): void {
    this.reported.push(note);
  }

  subscribe(listener: (event: EventResource) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  /** Five bytes at a time, so that readers have to put the pieces together. */
  async console(name: string, offset: number): Promise<{ data: Buffer; next: number }> {
    if (!this.status().controlPlane?.members.some((member) => member.name === name)) this.worker(name);
    const data = Buffer.from(this.logs.get(name) ?? '').subarray(offset, offset + 5);
    return { data, next: offset + data.length };
  }

  scale(name: string, replicas: number, generation?: number): PoolResource {
    for (const write of requests.scale(this.#world(), name, replicas, generation).writes) {
      if (write.kind === 'putPool')
        this.sizes[name] = { replicas: write.pool.replicas, generation: write.pool.generation };
    }
    return this.pool(name);
  }

  deleteWorker(name: string, options: { shrink: boolean; force: boolean }): WorkerResource {
    if (this.worker(name).protected && !options.force) throw protectedRefusal(name);
    this.deletions.push({ name, ...options });
    return this.put(name, { phase: 'Draining' });
  }

  previousConsole(name: string): Buffer {
    const log = this.keptLogs.get(name);
    if (log === undefined)
      throw new Refusal('notFound', 'NoPreviousConsole', `no log is kept of a failed worker named ${name}`);
    return Buffer.from(log);
  }

  replaceWorker(name: string): WorkerResource {
    if (this.worker(name).protected) throw protectedRefusal(name);
    this.replacing.push(name);
    return this.worker(name);
  }

  readonly reboots: unknown[] = [];

  reboot(kind: 'worker' | 'pool', name: string, options: object): WorkerResource[] {
    const chosen =
      kind === 'worker' ? [this.worker(name)] : this.all.filter(({ pool }) => pool === this.pool(name).name);
    this.reboots.push({ kind, name, ...options });
    return chosen;
  }

  roll(name: string, all: boolean): WorkerResource[] {
    this.pool(name);
    const chosen = this.all.filter(({ pool, outOfDate }) => pool === name && (all || outOfDate.length > 0));
    this.replacing.push(...chosen.map(({ name }) => name));
    return chosen;
  }

  cancelRoll(name: string): WorkerResource[] {
    const chosen = this.all.filter((each) => each.pool === name && this.replacing.includes(each.name));
    return chosen.map((each) => this.keepWorker(each.name));
  }

  keepWorker(name: string): WorkerResource {
    if (this.replacing.includes(name)) this.replacing.splice(this.replacing.indexOf(name), 1);
    return this.worker(name);
  }

  previewAction(): ActionPreview {
    return { removes: [], replaces: [], restarts: [], stops: [], keeps: [], warnings: [] };
  }

  protect(name: string, on: boolean): WorkerResource {
    return Object.assign(this.worker(name), { protected: on });
  }

  pause(name: string, paused: boolean): PoolResource {
    this.paused[paused ? 'add' : 'delete'](this.pool(name).name);
    return this.pool(name);
  }

  async plan(): Promise<PlanResource> {
    if (this.planned instanceof Refusal) throw this.planned;
    return this.planned;
  }

  async reload(digest?: string): Promise<PlanResource> {
    const plan = await this.plan();
    if (digest !== undefined && digest !== plan.digest) {
      throw new Refusal(
        'stale',
        'ConfigChanged',
        'the config has changed since it was planned; plan it again',
      );
    }
    this.reloads.push(digest);
    return plan;
  }

  /** Tests of backups put the real one here. */
  backup: Operations['backup'] = () => {
    throw new Refusal('unavailable', 'NoState', 'there is no state to back up');
  };

  joinToken(): JoinTokenResource {
    return {
      token: `token${this.rotations}.0123456789abcdef`,
      endpoint: 'https://192.0.2.2:6443',
      caCertHash: 'sha256:abcd',
      rotatesAt: TIME,
      expiresAt: TIME,
    };
  }

  async rotateJoinToken(): Promise<JoinTokenResource> {
    this.rotations++;
    return this.joinToken();
  }

  /** The pools as the real request functions read them. No host is observed, so memory limits nothing. */
  #world(): World {
    const records = copyRecords();
    for (const [name, size] of Object.entries(this.sizes))
      records.pools.set(name, {
        ...newPoolRecord(name, size.replicas),
        ...size,
        paused: this.paused.has(name),
      });
    return {
      config: CONFIG,
      records,
      hosts: new Map(),
      cluster: { known: false, failure: { reason: 'Connecting', message: 'connecting' } },
      configuredAt: 0,
      outcomes: new EffectOutcomes(),
      timers: new Map(),
      self: { claim: { machine: 'hyper', stateDir: '/var/lib/drover' }, takeOver: false },
      now: Date.parse(TIME),
      random: (bytes) => Buffer.alloc(bytes),
    };
  }
}

function noControlPlane(): never {
  throw new Refusal(
    'notFound',
    'NoControlPlane',
    'drover does not run the control plane: the config has no controlPlane',
  );
}
