import type { FailureInfo } from '../common/fault.ts';
import { MINUTE, SECOND } from '../common/units.ts';
import type { Config } from '../config/config.ts';
import type { NewEvent, PoolRecord, RecordWrite } from '../model/formats/records.ts';
import type { ClusterView, PinnedVolume } from '../model/ports/cluster.ts';
import { type HostView, type HypervisorView, isHypervisorView } from '../model/ports/host-view.ts';
import {
  type Effect,
  type EffectKind,
  type EffectOf,
  type EffectResult,
  type PlannedAction,
  type PlanSubject,
  READ_ONLY_EFFECTS,
  textsFor,
  withReason,
} from './effects.ts';
import { EphemeralVolumes } from './ephemeral-volumes.ts';
import { type EffectOutcome, repeatAt, retryAt } from './execute/outcomes.ts';
import type { World } from './world.ts';

/** What a subject is doing or waiting for. `stuck`: waiting alone will not resolve it. */
export interface Activity extends FailureInfo {
  stuck: boolean;
}

/** An exception that one subject's planning threw. It is a bug in drover. */
export interface PlanningError {
  subject: PlanSubject;
  error: unknown;
}

type ActionDetail = Partial<Pick<PlannedAction, 'variant' | 'why' | 'routine'>>;

/**
 * A poll with such an interval, or a longer one, is brought forward to a multiple of `grid`. Polls then fall due
 * together, and share the passes that start and end them.
 */
const ROUTINE = { interval: MINUTE, grid: 20 * SECOND };

/** Safe even if another daemon should turn out to hold the claim, and needed while the cluster is down. */
const BEFORE_CLAIM: ReadonlySet<EffectKind> = new Set([
  ...READ_ONLY_EFFECTS,
  'claim',
  'ensureStorage',
  'ensureNatNetwork',
  'restoreVolumes',
  'putFilter',
  'attachFilter',
  'powerOn',
]);

/** One run of the planner: the world that it reads, and the plan as it grows. */
export class Pass {
  readonly world: World;
  readonly config: Config;
  readonly now: number;
  /** Undefined while the cluster is unreachable. */
  readonly cluster: ClusterView | undefined;
  readonly ephemeralVolumes: EphemeralVolumes;

  readonly writes: RecordWrite[] = [];
  readonly events: NewEvent[] = [];
  actions: PlannedAction[] = [];
  readonly timers = new Map<string, number>();
  /** By subject key. */
  readonly activities = new Map<string, Activity & { subject: PlanSubject }>();
  /** About the installation as a whole. */
  readonly warnings: FailureInfo[] = [];
  /** Events that are reported once, when their key first appears. */
  readonly oneTimeEvents = new Map<string, NewEvent>();
  /** The pools whose `dnsNames` are known to resolve only to their serving workers. */
  readonly poolsWithDnsInSync = new Set<string>();
  wakeAt = Number.POSITIVE_INFINITY;
  claimed = false;
  /** The claim lives in a cluster that this daemon may first have to make or mend, so effects do not wait for it. */
  runsControlPlane = false;
  /** Why the daemon must stop. */
  fatal: FailureInfo | null = null;

  readonly #changedPools = new Map<string, PoolRecord>();
  readonly #volumes = new Map<string, PinnedVolume[]>();
  readonly #errors: Map<string, PlanningError> | undefined;

  /** `errors`, by subject key, is where `isolate` collects exceptions. Without it they reach the caller. */
  constructor(world: World, errors?: Map<string, PlanningError>) {
    this.#errors = errors;
    this.world = world;
    this.config = world.config;
    this.now = world.now;
    this.cluster = world.cluster.known ? world.cluster.value : undefined;
    const volumes = this.cluster?.pinnedVolumes ?? [];
    this.ephemeralVolumes = new EphemeralVolumes(this, volumes);
    for (const volume of volumes.filter((each) => !this.ephemeralVolumes.has(each))) {
      for (const node of volume.nodes) this.#volumes.set(node, [...this.volumesOn(node), volume]);
    }
  }

  /**
   * Runs one of a subject's steps, unless one of them has thrown. A step that throws may leave this pass half
   * changed, so `planIsolatingErrors` discards the pass and plans again.
   */
  isolate<T>(subject: PlanSubject, step: () => T, when?: 'evenIfFailed'): T | undefined {
    if (!this.#errors) return step();
    if (this.hasFailed(subject) && !when) return undefined;
    try {
      return step();
    } catch (error) {
      this.#errors.set(subject.key, { subject, error });
      return undefined;
    }
  }

  hasFailed(subject: PlanSubject): boolean {
    return this.#errors?.has(subject.key) ?? false;
  }

  /** The PersistentVolumes with lasting data that the watch shows pinned to a Node's name. */
  volumesOn(node: string): readonly PinnedVolume[] {
    return this.#volumes.get(node) ?? [];
  }

  host(name: string): HostView | undefined {
    const observed = this.world.hosts.get(name);
    return observed?.known ? observed.value : undefined;
  }

  hypervisor(name: string): HypervisorView | undefined {
    const view = this.host(name);
    return view && isHypervisorView(view) ? view : undefined;
  }

  write(write: RecordWrite, event?: NewEvent): void {
    this.writes.push(write);
    if (event) this.events.push(event);
    if (write.kind === 'putPool') this.#changedPools.set(write.pool.name, write.pool);
  }

  /** With this pass's changes, so that two of them to one pool add up. */
  poolRecord(name: string): PoolRecord | undefined {
    return this.#changedPools.get(name) ?? this.world.records.pools.get(name);
  }

  changePool(name: string, change: (pool: PoolRecord) => Partial<PoolRecord>, event?: NewEvent): void {
    const pool = this.poolRecord(name);
    if (pool) this.write({ kind: 'putPool', pool: { ...pool, ...change(pool) } }, event);
  }

  /** A timer: since when every pass has asked for `key`. A pass that does not ask resets it. */
  since(key: string): number {
    const since = this.world.timers.get(key) ?? this.now;
    this.timers.set(key, since);
    return since;
  }

  /** Whether `time` has come. If not, the loop is woken when it does. */
  reached(time: number): boolean {
    if (time > this.now) this.wakeAt = Math.min(this.wakeAt, time);
    return time <= this.now;
  }

  /** The first activity set for a subject wins, unless a later one is stuck. Causes of being stuck add up. */
  setActivity(subject: PlanSubject, reason: string, message: string, stuck = false): void {
    const current = this.activities.get(subject.key);
    if (!current || (stuck && !current.stuck))
      this.activities.set(subject.key, { subject, reason, message, stuck });
    else if (stuck && reason !== current.reason && !current.message.includes(message))
      current.message += `; ${message}`;
  }

  /** Plans an effect that the observed state calls for. It is repeated, with backoff, while it is called for. */
  act(subject: PlanSubject, effect: Effect, detail: ActionDetail = {}): void {
    this.setActivity(subject, 'Working', withReason(textsFor(effect, this.config.machines)[0], detail.why));
    const done = this.succeeded(subject, effect.kind, detail.variant);
    if (!done || this.reached(repeatAt(done))) this.#attempt(subject, effect, detail);
  }

  /** Plans an effect whose result cannot be observed, until it succeeds. Returns whether it has. */
  once(subject: PlanSubject, effect: Effect, detail: ActionDetail = {}): boolean {
    return this.ensure(subject, effect, true, detail);
  }

  /** Plans an effect until it has succeeded and its result is `visible`. Returns whether both hold. */
  ensure(subject: PlanSubject, effect: Effect, visible: boolean, detail: ActionDetail = {}): boolean {
    if (visible && this.succeeded(subject, effect.kind, detail.variant)) return true;
    this.act(subject, effect, detail);
    return false;
  }

  /** Runs an effect at intervals. `fresh`: the result is for this `variant`, and younger than the interval. */
  poll<K extends EffectKind>(
    subject: PlanSubject,
    effect: EffectOf<K>,
    interval: number,
    variant = '',
    why?: string,
  ): { result: EffectResult<K> | undefined; fresh: boolean } {
    const done = this.succeeded(subject, effect.kind, variant);
    const routine = done !== undefined && interval >= ROUTINE.interval;
    const due = (done?.endedAt ?? 0) + interval;
    const fresh = done !== undefined && !this.reached(routine ? due - (due % ROUTINE.grid) : due);
    if (!fresh) this.#attempt(subject, effect, { variant, why, ...(routine && { routine }) });
    return { result: this.world.outcomes.get<K>(subject.key, effect.kind)?.result, fresh };
  }

  /** Takes back the effects planned for these subjects. */
  cancelActions(subjects: ReadonlySet<string>): void {
    this.actions = this.actions.filter(({ subject }) => !subjects.has(subject.key));
  }

  /** The latest run, if it had this variant and succeeded. */
  succeeded(subject: PlanSubject, kind: EffectKind, variant = ''): EffectOutcome | undefined {
    const last = this.world.outcomes.get(subject.key, kind);
    return last?.variant === variant && !last.running && !last.failure ? last : undefined;
  }

  #attempt(subject: PlanSubject, effect: Effect, { variant = '', ...detail }: ActionDetail): void {
    const { kind } = effect;
    const last = this.world.outcomes.get(subject.key, kind);
    // A conflict on a Node patch is routine, so it is reported only if it persists.
    if (last?.failure && (last.failure.reason !== 'NodeChanged' || last.failures > 3))
      this.setActivity(
        subject,
        last.failure.reason,
        `${textsFor(effect, this.config.machines)[0]}: ${last.failure.message}`,
        true,
      );
    if (last?.running || (kind !== 'readProgress' && this.world.outcomes.busy(subject.key))) return;
    if (last?.failure && !this.reached(retryAt(kind, last))) return;
    if (this.claimed || this.runsControlPlane || BEFORE_CLAIM.has(kind))
      this.actions.push({ subject, effect, variant, ...detail });
  }
}
