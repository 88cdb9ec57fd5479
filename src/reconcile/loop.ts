import { type FailureInfo, messageOf } from '../common/fault.ts';
import type { Log } from '../common/log.ts';
import { MINUTE, SECOND } from '../common/units.ts';
import type { Plan } from './plan/plan.ts';

export interface ReconcileLoopOptions {
  step(): Plan;
  /** Called after each step. */
  stepped(plan: Plan): void;
  /** How long a step took, `stepped` included. */
  timed?(ms: number): void;
  /** A step threw, so the last plan is out of date. */
  failed?(failure: FailureInfo): void;
  fatal(failure: FailureInfo): void;
  log: Log;
}

/** The longest time between steps, in case a wake-up is missed. */
export const RESYNC = MINUTE;
const RETRY_AFTER_ERROR = 5 * SECOND;
const MAX_PAUSE = 250;
/** Long enough for the routine checks that began together to end. */
const SOON = 200;

/**
 * The minimum pause between steps. A step's cost and the rate of events both grow with the number of workers, so the
 * pause grows with its square.
 */
function pauseAfter({ observedWorkers }: Plan): number {
  return Math.min(MAX_PAUSE, (observedWorkers.length / 50) ** 2);
}

/** Runs a step whenever something may have changed, or a deadline of the last plan comes. */
export class ReconcileLoop {
  readonly #options: ReconcileLoopOptions;
  #immediate: NodeJS.Immediate | undefined;
  #timer: NodeJS.Timeout | undefined;
  #soon: NodeJS.Timeout | undefined;
  #stopped = false;
  #pauseUntil = 0;

  constructor(options: ReconcileLoopOptions) {
    this.#options = options;
  }

  /** Many calls in one turn of the event loop make one step. With `soon`, it waits a moment for other calls. */
  wake(when?: 'soon'): void {
    if (this.#stopped || this.#immediate) return;
    if (when) {
      this.#soon ??= setTimeout(() => this.wake(), SOON);
      return;
    }
    this.#immediate = setImmediate(() => {
      const pause = this.#pauseUntil - performance.now();
      if (pause < 1) return this.stepNow();
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.stepNow(), pause);
    });
  }

  /** Steps synchronously, so that the reply to an API request can show its result. */
  stepNow(): void {
    if (this.#stopped) return;
    const { step, stepped, timed, failed, fatal, log } = this.#options;
    this.#cancel();
    let wait = RETRY_AFTER_ERROR;
    try {
      const began = performance.now();
      const plan = step();
      if (plan.pass.fatal) {
        this.stop();
        fatal(plan.pass.fatal);
        return;
      }
      stepped(plan);
      timed?.(performance.now() - began);
      const pause = pauseAfter(plan);
      this.#pauseUntil = performance.now() + pause;
      wait = Math.min(RESYNC, Math.max(pause, plan.pass.wakeAt - Date.now()));
    } catch (error) {
      log.error({ err: error }, 'planning failed; this is a bug in drover');
      failed?.({ reason: 'PlanningFailed', message: `this is a bug in drover: ${messageOf(error)}` });
    }
    this.#timer = setTimeout(() => this.stepNow(), Math.max(1, wait));
  }

  stop(): void {
    this.#stopped = true;
    this.#cancel();
  }

  #cancel(): void {
    clearImmediate(this.#immediate);
    clearTimeout(this.#timer);
    clearTimeout(this.#soon);
    this.#immediate = undefined;
    this.#soon = undefined;
  }
}
