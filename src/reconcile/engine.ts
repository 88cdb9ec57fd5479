import { isDeepStrictEqual } from 'node:util';
import { type FailureInfo, toFailureInfo } from '../common/fault.ts';
import type { Log } from '../common/log.ts';
import { HOUR, SECOND } from '../common/units.ts';
import type { Config } from '../config/config.ts';
import type { ServiceKind } from '../model/formats/monitoring.ts';
import type { RecordStore } from '../model/formats/records.ts';
import { explainOutage } from './control-plane/outage.ts';
import {
  type EffectOf,
  type EffectResult,
  type PlannedAction,
  READ_ONLY_EFFECTS,
  textsFor,
  withReason,
} from './effects.ts';
import { type EffectOutcome, EffectOutcomes, recordFailure, recordSuccess } from './execute/outcomes.ts';
import { perform } from './execute/perform.ts';
import type { EffectPorts } from './execute/ports.ts';
import { digestSubject } from './plan/host/images.ts';
import { systemSubject } from './plan/installation.ts';
import { type Plan, planIsolatingErrors } from './plan/plan.ts';
import { eventFor } from './plan/worker/observed-worker.ts';
import { serviceOf } from './status/service-of-effect.ts';
import type { World } from './world.ts';

export interface EngineOptions extends Pick<World, 'config' | 'self' | 'random'> {
  store: RecordStore;
  ports: EffectPorts;
  log: Log;
  clock(): number;
  /** An effect has ended or made progress, so another step is due: `soon`, if a routine check found nothing new. */
  wake(when?: 'soon'): void;
  callFailed?(service: ServiceKind): void;
}

/** Far more than any chain of decisions takes. Past it, the rest waits for the next step. */
export const MAX_PASSES = 50;
const COMMIT_RETRY = 5 * SECOND;
const PROGRESS_EVERY = 500;
/** A subject's planning error is logged again only after this long without one. */
const ERROR_MEMORY = HOUR;

/** Observe, plan, commit, execute. It has no timers of its own, so a simulation can drive it. */
export class Engine {
  config: Config;
  readonly outcomes = new EffectOutcomes();
  readonly #options: EngineOptions;
  #timers: World['timers'] = new Map();
  #reachableCount = 0;
  #configuredAt: number;
  /** When planning each subject last threw, by subject key. */
  readonly #lastErrorAt = new Map<string, number>();

  constructor(options: EngineOptions) {
    this.#options = options;
    this.config = options.config;
    this.#configuredAt = options.clock();
  }

  world(): World {
    const { store, ports, self, clock, random } = this.#options;
    return {
      config: this.config,
      configuredAt: this.#configuredAt,
      records: store.records,
      hosts: new Map([...ports.hosts].map(([name, host]) => [name, host.view()])),
      cluster: explainOutage(ports.cluster.view(), this.config, store.records),
      outcomes: this.outcomes,
      timers: this.#timers,
      self,
      now: clock(),
      random,
    };
  }

  /** Plans until there is nothing more to record, then starts that plan's effects without waiting for them. */
  step(): Plan {
    this.#retryIfServiceReturned();
    for (let passes = 1; ; passes++) {
      const next = planIsolatingErrors(this.world());
      const { pass } = next;
      this.#timers = pass.timers;
      this.#logErrors(next);
      if (pass.fatal) return next;
      const failure = this.#commit(next);
      if (pass.writes.length > 0 && !failure && passes < MAX_PASSES) continue;
      if (pass.writes.length > 0) pass.reached(pass.now + COMMIT_RETRY);
      if (failure) pass.setActivity(systemSubject('state'), failure.reason, failure.message, true);
      for (const action of pass.actions) void this.#execute(action);
      return next;
    }
  }

  /** `digests` holds what each image file with no checksum has in it now, by path. */
  reconfigure(config: Config, digests: ReadonlyMap<string, string>): void {
    this.config = config;
    this.#configuredAt = this.#options.clock();
    recordDigests(this.outcomes, config, digests, this.#options.clock());
    this.outcomes.expire(systemSubject('dns').key, 'checkDns');
    this.outcomes.retryNow();
  }

  /** Runs an effect that changes nothing, for a config that is only being considered. */
  probe<K extends 'checkNeeds' | 'digestImage'>(effect: EffectOf<K>): Promise<EffectResult<K>> {
    return perform(effect, this.#options.ports, () => {}) as Promise<EffectResult<K>>;
  }

  #logErrors({ errors, pass: { now } }: Plan): void {
    for (const [key, at] of this.#lastErrorAt) if (now - at > ERROR_MEMORY) this.#lastErrorAt.delete(key);
    for (const { subject, error } of errors) {
      if (!this.#lastErrorAt.has(subject.key))
        this.#options.log.error(
          { [subject.kind]: subject.name, err: error },
          'planning failed; this is a bug in drover',
        );
      this.#lastErrorAt.set(subject.key, now);
    }
  }

  #retryIfServiceReturned(): void {
    const { hosts, cluster } = this.#options.ports;
    const reachableCount = [...hosts.values(), cluster].filter((port) => port.view().known).length;
    if (reachableCount > this.#reachableCount) this.outcomes.retryNow();
    this.#reachableCount = reachableCount;
  }

  #commit({ pass: { writes, events } }: Plan): FailureInfo | undefined {
    if (writes.length === 0) return undefined;
    try {
      this.#options.store.commit(writes, events);
    } catch (error) {
      return toFailureInfo(error);
    }
    for (const write of writes)
      if (write.kind === 'dropWorker' || write.kind === 'dropMember') this.outcomes.forget(write.id);
    return undefined;
  }

  async #execute(action: PlannedAction): Promise<void> {
    const { ports, log, clock, wake, callFailed } = this.#options;
    const { subject, effect } = action;
    const outcome = this.outcomes.begin(action, clock());
    const fields = { [subject.kind]: subject.name, effect: effect.kind };
    let [shownAt, asBefore] = [0, false];
    try {
      const result = await perform(effect, ports, (progress) => {
        outcome.progress = progress;
        if (clock() - shownAt < PROGRESS_EVERY) return;
        shownAt = clock();
        wake();
      });
      if (!READ_ONLY_EFFECTS.has(effect.kind))
        log.debug({ ...fields, ms: clock() - outcome.endedAt }, 'effect done');
      this.#reportEvents(action, outcome, result);
      asBefore = action.routine === true && isDeepStrictEqual(result, outcome.result);
      recordSuccess(outcome, result, clock());
    } catch (error) {
      recordFailure(outcome, toFailureInfo(error), clock());
      log.debug({ ...fields, ...outcome.failure }, 'effect failed');
      const service = serviceOf(effect, this.config.machines);
      // A conflict on a Node patch is routine.
      if (service && outcome.failure?.reason !== 'NodeChanged') callFailed?.(service);
      // Recheck DNS at once, or the status would show it healthy for up to a minute while workers cannot reach it.
      const check = this.outcomes.get(systemSubject('dns').key, 'checkDns');
      if (service === 'dns' && outcome.failures === 1 && check && !check.failure) check.endedAt = 0;
    }
    wake(asBefore ? 'soon' : undefined);
  }

  #reportEvents({ subject, effect, why }: PlannedAction, before: EffectOutcome, result: unknown): void {
    const { store } = this.#options;
    const [, reason, done] = textsFor(effect, this.config.machines);
    if (effect.kind === 'publishDns' || effect.kind === 'pointName') {
      const { changed, warnings } = result as EffectResult<'publishDns'>;
      const reported = (before.result as EffectResult<'publishDns'> | undefined)?.warnings.map(
        ({ message }) => message,
      );
      for (const warning of warnings.filter(({ message }) => !reported?.includes(message))) {
        store.report(eventFor(subject, warning.reason, warning.message, 'Warning'));
      }
      if (!changed) return;
    }
    if (effect.kind === 'fetchBundle' && !(result as EffectResult<'fetchBundle'>).built) return;
    // etcd put the change off.
    if (result === false) return;
    if (reason && done) store.report(eventFor(subject, reason, withReason(done, why)));
  }
}

export function recordDigests(
  outcomes: EffectOutcomes,
  config: Config,
  digests: ReadonlyMap<string, string>,
  now: number,
): void {
  for (const image of config.images.values()) {
    const [subject, digest] = [digestSubject(image), digests.get(image.source)];
    if (digest === undefined) continue;
    recordSuccess(
      outcomes.begin({ subject, effect: { kind: 'digestImage', path: image.source }, variant: '' }, now),
      digest,
      now,
    );
  }
}
