import type { Trouble } from '../common/fault.ts';
import type { Log } from '../common/log.ts';
import { MINUTE, SECOND } from '../common/units.ts';
import type { Plan } from './plan/plan.ts';

export interface LoopOptions {
  step(): Plan;
  /** Called after each step. */
  stepped(plan: Plan): void;
  /** How long a step took, `stepped` included. */
  timed?(ms: number): void;
  fatal(trouble: Trouble): void;
  log: Log;
}

/** Steps this often at least, whatever fails to wake it. */
const RESYNC = MINUTE;
const AFTER_BUG = 5 * SECOND;
const LONGEST_REST = 250;

/** A step's cost and the events that call for one both grow with the workers, so the rest grows with their square. */
function restAfter({ members }: Plan): number {
  return Math.min(LONGEST_REST, (members.length / 50) ** 2);
}

/** Runs a step whenever something may have changed, or a deadline of the last plan comes. */
export class Loop {
  private readonly options: LoopOptions;
  private soon: NodeJS.Immediate | undefined;
  private later: NodeJS.Timeout | undefined;
  private stopped = false;
  private restUntil = 0;

  constructor(options: LoopOptions) {
    this.options = options;
  }

  /** Many calls in one turn of the event loop make one step. */
  wake(): void {
    if (this.stopped || this.soon) return;
    this.soon = setImmediate(() => {
      const rest = this.restUntil - performance.now();
      if (rest < 1) return this.stepNow();
      clearTimeout(this.later);
      this.later = setTimeout(() => this.stepNow(), rest);
    });
  }

  /** For a request, whose answer should show what came of it. */
  stepNow(): void {
    if (this.stopped) return;
    const { step, stepped, timed, fatal, log } = this.options;
    this.cancel();
    let wait = AFTER_BUG;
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
      const rest = restAfter(plan);
      this.restUntil = performance.now() + rest;
      wait = Math.min(RESYNC, Math.max(rest, plan.pass.wakeAt - Date.now()));
    } catch (error) {
      log.error({ err: error }, 'planning failed; this is a bug in drover');
    }
    this.later = setTimeout(() => this.stepNow(), Math.max(1, wait));
  }

  stop(): void {
    this.stopped = true;
    this.cancel();
  }

  private cancel(): void {
    clearImmediate(this.soon);
    clearTimeout(this.later);
    this.soon = undefined;
  }
}
