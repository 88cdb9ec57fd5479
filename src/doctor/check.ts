import type { PoolConfig } from '../config/config.ts';

export type CheckOutcome =
  | { status: 'pass'; message: string }
  | {
      status: 'warn' | 'fail';
      message: string;
      remedy: string /** Text for a shell, which is printed after the report. */;
      recipe?: string;
    };

/** One line of the report. `skip`: it was not run, because a check that it needs failed. */
export type CheckResult = { name: string } & (CheckOutcome | { status: 'skip'; message: string });

export interface DoctorCheck {
  /** Users' scripts depend on it: a kind, then `/subject` if there can be several. */
  name: string;
  /** Checks, earlier in the list, that must not have failed. */
  needs?: string[];
  /** For an error that brings no remedy of its own, and for no answer in time. */
  remedy: string;
  /** It creates something and must remove it, so it is awaited past its deadline and has to end by itself. */
  cleansUp?: boolean;
  /** What it throws is a failure. `signal` aborts at the deadline. */
  run(signal: AbortSignal): Promise<CheckOutcome>;
}

/** Where the config has the settings of a pool, or of the members. */
export function sectionOf({ name, members }: PoolConfig): string {
  return members ? 'controlPlane' : `pools.${name}`;
}

export function pass(message: string): CheckOutcome {
  return { status: 'pass', message };
}

export function warn(message: string, remedy: string): CheckOutcome {
  return { status: 'warn', message, remedy };
}

export function fail(message: string, remedy: string): CheckOutcome {
  return { status: 'fail', message, remedy };
}
