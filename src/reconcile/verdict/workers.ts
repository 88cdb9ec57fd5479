import { formatDuration, SECOND } from '../../common/units.ts';
import type { Condition } from '../../model/formats/api-resources.ts';
import type { Pass } from '../pass.ts';
import { isSettling } from '../plan/pool/repair.ts';
import type { ObservedWorker } from '../plan/worker/observed-worker.ts';
import type { Ages } from '../status/ages.ts';
import type { WorkerStatus } from '../status/workers.ts';
import type { Finding } from './finding.ts';

/** The causes of removal which mean that drover has given the worker up. */
const GIVEN_UP = new Set(['failed', 'repair', 'lost', 'nameTaken']);
/** A Pending worker may wait for these as long as they take, since each has a deadline of its own. */
const QUEUES = new Set(['BootQueue', 'Importing', 'Fetching']);
/** The planner fails a worker at the same deadline, after a live read, and that says more than "overdue". */
const FAILING_TAKES = 5 * SECOND;

/** What is wrong with a worker, if anything is. */
export function workerFinding(
  pass: Pass,
  ages: Ages,
  observed: ObservedWorker,
  status: WorkerStatus,
): Finding | undefined {
  const { worker, node, hostStopped } = observed;
  const { id, name, phase } = status;
  const condition = (type: string): Condition | undefined =>
    status.conditions.find((each) => each.type === type);
  const finding = (state: Finding['state'], cause: Condition, message: string): Finding => {
    const began = Date.parse(cause.since);
    return {
      kind: 'worker',
      name,
      id,
      state,
      reason: cause.reason,
      message: message || cause.message,
      began,
    };
  };
  const [failed, stalled, ready] = [condition('Failed'), condition('Stalled'), condition('Ready')];
  const removal =
    GIVEN_UP.has(worker.removal?.cause ?? '') && (condition('Draining') ?? condition('Deleting'));

  const givenUp = failed ?? removal;
  if (givenUp && worker.removal)
    return finding('failed', givenUp, [givenUp.message, stalled?.message].filter(Boolean).join('; '));
  if (failed) return finding('failed', failed, status.message);
  // On a stopped host, off is what was asked for.
  const registered = phase === 'Joining' && node !== undefined && !isSettling(pass, observed);
  if (ready && (phase === 'NotReady' || registered) && !hostStopped) {
    const reason = stalled?.reason ?? (registered ? 'NodeNotReady' : ready.reason);
    return finding('notReady', { ...ready, reason }, status.message);
  }
  if (stalled) return finding('stuck', stalled, status.message);
  const retried = (phase === 'Updating' || worker.removal) && condition('UpdateFailed');
  if (retried) return finding('failing', retried, status.message);
  return overdue(pass, ages, observed, status);
}

/** The catch-all for a wait that has no reason of its own to be called stuck. */
function overdue(
  pass: Pass,
  ages: Ages,
  observed: ObservedWorker,
  { id, name, phase, message }: WorkerStatus,
): Finding | undefined {
  const limit = timeLimitOf(pass, observed, phase);
  if (limit === undefined) return undefined;
  const { update } = observed.worker;
  const began = phase === 'Updating' && update ? update.since : ages.since(`${id}/waiting`, phase);
  if (!pass.reached(began + limit)) return undefined;
  const text = `it has been ${phase} for over ${formatDuration(limit)}${message && `: ${message}`}`;
  return { kind: 'worker', name, id, state: 'overdue', reason: 'Overdue', message: text, began };
}

function timeLimitOf(
  pass: Pass,
  { worker, policy, hostStopped }: ObservedWorker,
  phase: WorkerStatus['phase'],
): number | undefined {
  switch (phase) {
    case 'Pending':
      return QUEUES.has(pass.activities.get(worker.id)?.reason ?? '') ? undefined : policy.joinTimeout;
    case 'Provisioning':
    case 'Joining':
      return hostStopped ? undefined : policy.joinTimeout + FAILING_TAKES;
    case 'Draining':
      return policy.drain.timeout + policy.drain.detachTimeout;
    case 'Updating':
      if (hostStopped) return undefined;
      if (worker.update?.stage === 'draining') return policy.drain.timeout + policy.drain.detachTimeout;
      return (
        policy.joinTimeout +
        FAILING_TAKES +
        (worker.update?.stage === 'stopping' ? policy.shutdownTimeout : policy.rollout.minReady)
      );
    case 'Deleting':
      return policy.shutdownTimeout + policy.joinTimeout;
    default:
      return undefined;
  }
}
