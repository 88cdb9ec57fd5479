import { type DaemonClient, pathOf } from '../../api-client/client.ts';
import { Fault } from '../../common/fault.ts';
import { formatDuration } from '../../common/units.ts';
import type { PoolResource, WorkerResource } from '../../model/formats/api-resources.ts';
import type { Output } from '../output/output.ts';
import { pollDaemonUntil } from './poll.ts';
import { ProgressReporter } from './progress.ts';

export interface PoolWait {
  client: DaemonClient;
  output: Output;
  name: string;
  /** The pool's workers just before the request. */
  before: WorkerResource[];
  timeout: number;
}

/** For `before`. A request clears the failures of the workers that it returns, so their next one counts as new. */
export function asRequested(workers: WorkerResource[], returned: WorkerResource[]): WorkerResource[] {
  return workers.map((worker) => returned.find(({ id }) => id === worker.id) ?? worker);
}

/** Shows a pool's steps for as long as `unfinished` describes something. Fails if a worker does. */
export async function waitOnPool(
  { client, output, name, before, timeout }: PoolWait,
  unfinished: (pool: PoolResource, workers: WorkerResource[]) => string | undefined,
): Promise<void> {
  const signal = AbortSignal.timeout(timeout);
  let workers = before.filter(isNotStandby);
  const progress = new ProgressReporter(output, workers);
  let state: string | undefined = 'not been seen';

  const done = await pollDaemonUntil({ client, output, signal }, async () => {
    // The pool first: if it is settled, the workers read after it show their last steps.
    const pool = await client.call<PoolResource>(pathOf('pools', name), { signal });
    const previous = workers;
    workers = (await client.list<WorkerResource>('/v1/workers', { pool: name }, signal)).filter(isNotStandby);
    progress.workers(workers);
    progress.pool(pool);
    throwOnNewFailure(previous, workers);
    state = unfinished(pool, workers);
    return state === undefined;
  });
  if (done) return;
  throw new Fault(
    'TimedOut',
    `timed out after ${formatDuration(timeout)}: ${name} had ${state}\nThe request still stands. Next: drover describe ${name}`,
  );
}

/** Standbys are refilled in the background, so commands do not wait for them. */
function isNotStandby({ standby }: WorkerResource): boolean {
  return !standby;
}

/** A change in place that fails is waited for until it has been undone. */
function hasFailed({ phase, conditions }: WorkerResource): boolean {
  return (
    phase === 'Failed' || (phase !== 'Updating' && conditions.some(({ type }) => type === 'UpdateFailed'))
  );
}

/** A worker that had failed already does not count: scaling may be how the user gets rid of it. */
function throwOnNewFailure(previous: WorkerResource[], workers: WorkerResource[]): void {
  const known = new Set(previous.filter(hasFailed).map(({ id }) => id));
  const failed = workers.find((worker) => hasFailed(worker) && !known.has(worker.id));
  if (!failed) return;
  const { name, message } = failed;
  throw new Fault(
    'WorkerFailed',
    `${name} failed: ${message}\nNext: drover describe ${name}, and drover console ${name} for its serial log`,
  );
}
