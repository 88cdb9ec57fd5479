import { formatDuration, SECOND } from '../../common/units.ts';
import type { PoolResource, WorkerResource } from '../../model/formats/api-resources.ts';
import { poolProblems } from '../output/columns.ts';
import { type Output, oneLine } from '../output/output.ts';

/** The end of a transfer's message, such as an import's ": 34% of 1.2GiB" or ": 400MiB". */
const AMOUNT = /: (\d+% of )?[\d.]+([KMGT]i)?B$/;
/** How often a transfer is printed when stderr is not a terminal. */
const REPRINT_INTERVAL = 30 * SECOND;

/** A worker, or anything else that has steps. */
export type Progressing = Pick<WorkerResource, 'id' | 'name' | 'message' | 'blockers'> & { phase: string };

/** Prints what changes while a command waits, a line for each step. */
export class ProgressReporter {
  readonly #output: Output;
  readonly #start: number;
  #workers: Map<string, Progressing>;
  #problems: string[] = [];
  /** When each transfer was last printed, keyed by its message without the amount. */
  readonly #printedAt = new Map<string, number>();

  /** Of the workers there `before`, those that are Ready are not mentioned until they change. */
  constructor(output: Output, before: Progressing[]) {
    this.#output = output;
    this.#start = output.waitingSince ??= Date.now();
    this.#workers = byId(before.filter(({ phase }) => phase === 'Ready'));
  }

  workers(workers: Progressing[]): void {
    const now = byId(workers);
    for (const [id, { name }] of this.#workers) if (!now.has(id)) this.#print(name, 'Deleted');
    for (const worker of workers) {
      const last = this.#workers.get(worker.id);
      const printed = last ? stepsOf(last) : [];
      const steps = stepsOf(worker).filter((step) => !printed.includes(step) && !AMOUNT.test(step));
      for (const step of steps) this.#print(worker.name, step);
    }
    this.#workers = now;
    this.#showTransfers(workers.filter(({ message }) => AMOUNT.test(message)));
  }

  pool(pool: PoolResource): void {
    const problems = poolProblems(pool);
    for (const problem of problems) if (!this.#problems.includes(problem)) this.#print(pool.name, problem);
    this.#problems = problems;
  }

  /** Workers waiting for one image all report the same transfer, so it is shown once. */
  #showTransfers(workers: Progressing[]): void {
    const [first] = workers;
    if (this.#output.canRedraw)
      return this.#output.statusLine(first ? this.#line(first.name, stateOf(first)) : '');
    for (const worker of workers) {
      const words = worker.message.replace(AMOUNT, '');
      if (Date.now() < (this.#printedAt.get(words) ?? 0) + REPRINT_INTERVAL) continue;
      this.#printedAt.set(words, Date.now());
      this.#print(worker.name, stateOf(worker));
    }
  }

  #print(name: string, text: string): void {
    this.#output.note(this.#line(name, text));
  }

  #line(name: string, text: string): string {
    return oneLine(`${formatDuration(Date.now() - this.#start).padStart(6)}  ${name}  ${text}`);
  }
}

function byId(workers: Progressing[]): Map<string, Progressing> {
  return new Map(workers.map((worker) => [worker.id, worker]));
}

function stateOf({ phase, message }: Progressing): string {
  return message ? `${phase}: ${message}` : phase;
}

function stepsOf(worker: Progressing): string[] {
  return [
    stateOf(worker),
    ...worker.blockers.map(({ kind, name, message }) => `Blocked by ${kind} ${name}: ${message}`),
  ];
}
