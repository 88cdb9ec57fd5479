/** One line of the table in docs/reference/performance.md. */
export interface Row {
  measure: string;
  result: string;
  beside: string;
  target: string;
  met: boolean;
}

export const ROW_PREFIX = 'row: ';

/** A benchmark runs in a sandbox of its own, so it hands its rows to bench/run.ts on stdout. */
export function report(row: Row): void {
  console.log(ROW_PREFIX + JSON.stringify(row));
}

export function median(values: readonly number[]): number {
  const sorted = [...values].sort((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** The median of each trial's milliseconds. They take turns, so that a busy spell falls on all alike. */
export async function medians<Name extends string>(
  repeats: number,
  trials: Record<Name, () => Promise<number>>,
): Promise<Record<Name, number>> {
  const entries = Object.entries<() => Promise<number>>(trials).map(([name, trial]) => ({
    name,
    trial,
    times: [] as number[],
  }));
  for (let round = 0; round < repeats; round++)
    for (const { trial, times } of entries) times.push(await trial());
  return Object.fromEntries(entries.map(({ name, times }) => [name, median(times)])) as Record<Name, number>;
}

export function formatTime(ms: number): string {
  return ms < 2000 ? `${ms.toFixed(ms < 20 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export function formatRatio(a: number, b: number): string {
  return `${(a / b).toFixed(2)}×`;
}
