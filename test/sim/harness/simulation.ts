// Runs the real planner and executor against the fakes, on a simulated clock, and injects faults.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { setImmediate as flush } from 'node:timers/promises';
import { type FailureInfo, Fault } from '../../../src/common/fault.ts';
import { HOUR, MINUTE, SECOND } from '../../../src/common/units.ts';
import type { Config } from '../../../src/config/config.ts';
import type { StoredAges } from '../../../src/model/formats/monitoring.ts';
import { applyWrite, copyRecords, type NewEvent } from '../../../src/model/formats/records.ts';
import type { Cluster } from '../../../src/model/ports/cluster.ts';
import type { DnsEntry } from '../../../src/model/ports/dns.ts';
import type { Host } from '../../../src/model/ports/host.ts';
import type { Observed, Observer } from '../../../src/model/ports/observed.ts';
import { Refusal } from '../../../src/model/ports/operations.ts';
import { Engine } from '../../../src/reconcile/engine.ts';
import type { EffectPorts } from '../../../src/reconcile/execute/ports.ts';
import type { RecordChanges } from '../../../src/reconcile/requests/pools-and-workers.ts';
import { StatusCache } from '../../../src/reconcile/status/status-cache.ts';
import type { World } from '../../../src/reconcile/world.ts';
import { digestOf } from '../fakes/host.ts';
import { isQuery } from './guest-files.ts';
import { SafetyInvariants } from './invariants.ts';
import { type CallName, type PortMethod, subjectOf } from './port-calls.ts';
import { Promises } from './promises.ts';
import { configOf, INITIAL_SETTINGS, type Settings } from './settings.ts';
import { INSTALLATION, SimulatedSite, UNLISTED_ADDRESS } from './site.ts';

export const INJECTED_FAULTS = [
  'crashBefore',
  'crashAfter',
  'refusal',
  'lostReply',
  'outage',
  'staleView',
] as const;
/** `lostState` is a crash after the effect that also loses the database. */
export type InjectedFault = (typeof INJECTED_FAULTS)[number] | 'lostState';
export type ServiceName = 'host' | 'cluster' | 'dns' | 'disk' | 'network';

/** The reason that each real port gives when its service fails. */
const FAILURE_REASONS: Record<ServiceName, string> = {
  host: 'HostUnreachable',
  cluster: 'ClusterUnreachable',
  dns: 'DnsUnreachable',
  disk: 'StateUnwritable',
  network: 'ReleaseUnreachable',
};

interface QueuedCall {
  service: ServiceName;
  failureReason: string;
  name: CallName;
  args: unknown[];
  perform: PortMethod;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

const READS = new Set<CallName>([
  'check',
  'checkNeeds',
  'readNodeLive',
  'readConsole',
  'isAddressInUse',
  'lookUpPeers',
  'answersCanary',
  'macsAnswering',
  'leaseHolders',
  'isOn',
  'serving',
  'prune',
  'inspect',
  'readKeys',
  'list',
]);
const LATENCY = 20;
const RESTART = 2 * SECOND;
/** Longer than minReady, shutdownTimeout and the wait between live reads. */
const OUTAGE = 15 * SECOND;
const quiet = () => {};

export class Simulation {
  readonly site = new SimulatedSite();
  readonly safety = new SafetyInvariants(this.site);
  readonly promises = new Promises(this);
  /** What the daemon has reported outside its commits. */
  readonly reported: NewEvent[] = [];
  settings = INITIAL_SETTINGS;
  records = copyRecords();
  /** Each commit and each call that changed or could have changed something, in order. */
  readonly effects: string[] = [];
  /** The fault to inject at an effect, by its index in `effects`. */
  readonly injectedFaults = new Map<number, InjectedFault>();
  readonly downUntil: Record<ServiceName, number> = { host: 0, cluster: 0, dns: 0, disk: 0, network: 0 };
  readonly staleUntil: Partial<Record<ServiceName, number>> = { host: 0, cluster: 0 };
  /** Events and effects, to read when a run fails. */
  readonly trace: string[] = [];
  /** Checked after every tick. */
  always = quiet;

  /** Undefined while the daemon is down. */
  daemon: { engine: Engine; status: StatusCache; ports: { stop(): unknown }[]; wakeAt: number } | undefined;
  protected takeOver = false;
  #startAt = 0;
  #calls: { at: number; run(): Promise<void> }[] = [];
  #draws = 0;
  #violation: unknown;
  #storedAges = (): StoredAges => ({});

  readonly #seed: number;

  constructor(seed = 0) {
    this.#seed = seed;
  }

  get now() {
    return this.site.now;
  }

  verdict() {
    return this.daemon?.status.verdict({ components: [], failures: {}, now: this.now });
  }

  crash(downtime = RESTART) {
    for (const port of this.daemon?.ports ?? []) port.stop();
    this.log('crash');
    this.daemon = undefined;
    this.#calls = [];
    this.#startAt = this.now + downtime;
  }

  loseState() {
    this.crash();
    Object.assign(this.records, copyRecords());
    this.#storedAges = () => ({});
    this.promises.restartDeadline();
  }

  edit(changes: Partial<Settings>) {
    this.settings = { ...this.settings, ...changes };
    this.site.cluster.showsWorkload = Boolean(this.settings.autoscale);
    this.site.cluster.touch();
    this.promises.restartDeadline();
    this.daemon?.engine.reconfigure(this.config(), new Map());
    this.#wake();
  }

  /** As through the API: returns whether it was accepted. */
  request(make: (world: World) => RecordChanges) {
    if (!this.daemon || this.now < this.downUntil.disk) return false;
    try {
      const { writes, events } = make(this.daemon.engine.world());
      for (const write of writes) applyWrite(this.records, write);
      for (const { name, message } of events) this.log(`${name}: ${message}`);
    } catch (error) {
      if (error instanceof Refusal) return false;
      throw error;
    }
    this.promises.restartDeadline();
    this.#wake();
    return true;
  }

  async run(duration: number) {
    const end = this.now + duration;
    while (this.now < end) await this.#advance();
  }

  /** Runs until `unmet` gives no reason to go on. */
  async until(unmet: () => string | undefined, within = HOUR) {
    const end = this.now + within;
    while (unmet() !== undefined) {
      assert.ok(this.now < end, `it never converged: ${unmet()}`);
      await this.#advance();
    }
  }

  log(text: string) {
    this.trace.push(`${new Date(this.now).toISOString().slice(11, 23)} ${text}`);
  }

  protected config(): Config {
    return configOf(this.settings);
  }

  /** Made afresh for each start of the daemon. */
  protected hosts(): Map<string, Host> {
    return new Map([['local', this.unreliable('host', this.site.host.connect(INSTALLATION))]]);
  }

  protected cluster(): Cluster {
    return this.site.cluster.connect(INSTALLATION);
  }

  protected controlPlanePorts(): Pick<EffectPorts, 'members' | 'snapshots'> {
    return {};
  }

  protected isAddressInUse(address: string) {
    return address === UNLISTED_ADDRESS;
  }

  protected macsAnswering(_address: string): string[] {
    return [];
  }

  protected lookUpPeers(_names: readonly string[], _own: boolean): (string | null)[] {
    return [];
  }

  /** Before each call takes effect. */
  protected checkCall(name: CallName, args: unknown[]) {
    this.safety.check(name, args, this.records);
    this.promises.check(name, args);
  }

  protected onFatal(failure: FailureInfo) {
    assert.ifError(failure);
  }

  /** After each step. */
  protected checkPromises() {
    this.promises.watch();
  }

  protected random(bytes: number) {
    return createHash('sha256')
      .update(`${this.#seed}/${this.#draws++}`)
      .digest()
      .subarray(0, bytes);
  }

  protected tick() {
    this.site.tick();
  }

  #wake() {
    if (this.daemon) this.daemon.wakeAt = 0;
  }

  async #advance() {
    const { site } = this;
    if (!this.daemon && this.now >= this.#startAt) this.#start();
    while (this.#calls[0] && this.#calls[0].at <= this.now) {
      await this.#calls.shift()?.run();
      await flush();
    }
    this.tick();
    this.safety.watch();
    this.always();
    const ends = [this.downUntil.host, this.downUntil.cluster, ...Object.values(this.staleUntil)];
    if (ends.includes(this.now)) this.#wake();
    const { daemon } = this;
    if (daemon && daemon.wakeAt <= this.now) {
      const plan = daemon.engine.step();
      const { pass } = plan;
      assert.ifError(this.#violation);
      if (pass.fatal) return this.onFatal(pass.fatal);
      daemon.status.update(plan);
      this.verdict();
      daemon.wakeAt = Math.min(pass.wakeAt, this.now + MINUTE);
    }
    this.checkPromises();
    const due = [...ends, this.daemon?.wakeAt ?? 0, this.#calls[0]?.at ?? 0].filter(
      (time) => time > this.now,
    );
    site.now = Math.min(this.now + SECOND, ...due);
  }

  #start() {
    const { site } = this;
    const hosts = this.hosts();
    const cluster = this.unreliable('cluster', this.cluster());
    const isAddressInUse = async (address: string) => this.isAddressInUse(address);
    const macsAnswering = async (address: string) => this.macsAnswering(address);
    const lookUpPeers = async (names: readonly string[], own: boolean) => this.lookUpPeers(names, own);
    const answersCanary = async () => !site.host.enforcesFilters;
    const engine = new Engine({
      config: this.config(),
      store: {
        records: this.records,
        report: quiet,
        commit: (writes, notes) => {
          if (this.daemon?.engine !== engine) throw new Fault('Dead', 'the daemon has crashed');
          this.commit(() => {
            for (const write of writes) this.checked(() => this.safety.checkWrite(write));
            for (const write of writes) applyWrite(this.records, write);
            for (const { name, message } of notes) this.log(`${name}: ${message}`);
          });
        },
      },
      ports: {
        hosts,
        cluster,
        ...this.controlPlanePorts(),
        dns: this.unreliable('dns', site.zone.provider(INSTALLATION)),
        local: {
          ...this.unreliable('network', { isAddressInUse, macsAnswering, lookUpPeers, answersCanary }),
          bundles: this.unreliable('network', site.bundles.port),
          keepConsole: quiet,
          digest: async (path) => digestOf(Buffer.from(path)),
          run: async () => assert.fail('no simulated pool has a hook'),
        },
      },
      self: { claim: { machine: 'hyper', stateDir: '/var/lib/drover' }, takeOver: this.takeOver },
      log: { debug: quiet, info: quiet, warn: quiet, error: ({ err }) => assert.ifError(err) },
      clock: () => this.now,
      wake: () => this.#wake(),
      random: (bytes) => this.random(bytes),
    });
    const status = new StatusCache((event) => this.reported.push(event), {
      load: () => this.#storedAges(),
      save: (read) => {
        this.#storedAges = read;
      },
    });
    this.daemon = { engine, status, ports: [...hosts.values(), cluster], wakeAt: 0 };
    for (const port of [...hosts.values(), cluster]) port.start(() => this.#wake());
  }

  /** The engine treats any error from a commit as a full disk, so a violation is saved and thrown after the step. */
  protected checked(check: () => void) {
    try {
      check();
    } catch (error) {
      this.#violation ??= error;
    }
  }

  /** Counts an effect, and injects the fault that is planned for it. */
  #recordEffect(effect: string) {
    const injection = this.injectedFaults.get(this.effects.length);
    this.effects.push(effect);
    this.log(`  ${effect}${injection ? ` with ${injection}` : ''}`);
    for (const service of ['host', 'cluster'] as const) {
      if (injection === 'outage') this.downUntil[service] = this.now + OUTAGE;
      if (injection === 'staleView') this.staleUntil[service] = this.now + OUTAGE;
    }
    if (injection === 'crashBefore') this.crash();
    return injection;
  }

  protected commit(apply: () => void) {
    const injection = this.now < this.downUntil.disk ? 'refusal' : this.#recordEffect('commit');
    if (injection === 'crashBefore' || injection === 'refusal')
      throw new Fault(FAILURE_REASONS.disk, 'the disk is full');
    apply();
    if (injection === 'crashAfter') this.crash();
    if (injection === 'lostState') this.loseState();
  }

  /** Wraps a port so that its calls are delayed and can have faults injected, and its view can fail or lag. */
  protected unreliable<Port extends object>(
    service: ServiceName,
    port: Port,
    failureReason = FAILURE_REASONS[service],
  ): Port {
    const { start, stop, view, ...methods } = port as Partial<Observer<unknown>>;
    let seen: Observed<unknown> | undefined;
    const queued = (Object.entries(methods) as [CallName, PortMethod][]).map(([name, perform]) => [
      name,
      (...args: unknown[]) =>
        new Promise((resolve, reject) => {
          // The crashed daemon's code keeps running in this process, so its calls must go nowhere.
          if (!this.daemon) return;
          const run = () => this.#call({ service, failureReason, name, args, perform, resolve, reject });
          this.#calls.push({ at: this.now + LATENCY, run });
        }),
    ]);
    return {
      ...Object.fromEntries(queued),
      start,
      stop,
      view: (): Observed<unknown> | undefined => {
        if (this.now < this.downUntil[service])
          return { known: false, failure: { reason: failureReason, message: 'the listing failed' } };
        if (!seen || this.now >= (this.staleUntil[service] ?? 0)) seen = view?.();
        return seen;
      },
    };
  }

  async #call({ service, failureReason, name, args, perform, resolve, reject }: QueuedCall) {
    const unreachable = new Fault(failureReason, `${service} does not answer`);
    if (this.now < this.downUntil[service]) return reject(unreachable);
    const about = subjectOf(args);
    const subject = about.slot?.name ?? about.fqdn ?? about.name ?? this.#nameOf(args[0]);
    const injection = this.#isRead(name, args) ? undefined : this.#recordEffect(`${name} ${subject}`);
    if (injection === 'crashBefore') return;
    if (injection === 'refusal') return reject(unreachable);
    this.checkCall(name, args);
    const outcome = perform(...args);
    await outcome.catch(quiet);
    if (injection === 'crashAfter') this.crash();
    else if (injection === 'lostState') this.loseState();
    else if (injection === 'lostReply') reject(unreachable);
    else outcome.then(resolve, reject);
  }

  #nameOf(id: unknown) {
    const { workers, members } = this.records;
    return (workers.get(id as string) ?? members.get(id as string))?.slot.name ?? '';
  }

  /** A publication that finds its records in place is drover's check for drift, and sends no update. */
  #isRead(name: CallName, [first, second]: unknown[]) {
    if (name === 'runInGuest') return isQuery(second as string);
    if (name === 'pingStandby') return !second || !this.site.host.isWaiting(first as string);
    return READS.has(name) || (name === 'publish' && this.site.zone.holds(INSTALLATION, first as DnsEntry));
  }
}
