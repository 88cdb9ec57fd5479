export type Finding =
  { status: 'pass'; message: string } | { status: 'warn' | 'fail'; message: string; remedy: string };

/** One line of the report. `skip`: it was not run, because a check that it needs failed. */
export type Result = { name: string } & (Finding | { status: 'skip'; message: string });

export interface Check {
  /** Users' scripts depend on it: a kind, then `/subject` if there can be several. */
  name: string;
  /** Checks, earlier in the list, that must not have failed. */
  needs?: string[];
  /** For an error that brings no remedy of its own, and for no answer in time. */
  remedy: string;
  /** It makes something and removes it again, so it is waited for past its deadline, and must end by itself. */
  tidies?: boolean;
  /** What it throws is a failure. `signal` aborts at the deadline. */
  run(signal: AbortSignal): Promise<Finding>;
}

export function pass(message: string): Finding {
  return { status: 'pass', message };
}

export function warn(message: string, remedy: string): Finding {
  return { status: 'warn', message, remedy };
}

export function fail(message: string, remedy: string): Finding {
  return { status: 'fail', message, remedy };
}
