import type { EventResource } from '../../src/model/formats/api-resources.ts';

/** Whether the planner gave up on the worker. A machine that cannot be powered on has its controller's reason. */
function isFailure({ reason, message }: EventResource): boolean {
  return (
    ['StepFailed', 'JoinTimeout', 'BootedOldDisk'].includes(reason) ||
    message.startsWith('it was not powered on')
  );
}

/** A worker that had a name, and has gone. */
export interface Predecessor {
  events: EventResource[];
  removed: EventResource;
  /** Why its removal began. Absent if the event has been pruned. */
  cause?: string;
  failure?: EventResource;
}

/** The last worker to have gone, from the events of one name, oldest first. */
export function predecessorIn(all: readonly EventResource[]): Predecessor | undefined {
  const named = all.filter(({ kind }) => kind === 'worker');
  const end = named.findLastIndex(({ reason }) => reason === 'Removed');
  const removed = named[end];
  if (!removed) return undefined;
  const events = named.slice(
    named.slice(0, end).findLastIndex(({ reason }) => reason === 'Removed') + 1,
    end + 1,
  );
  // One that joins after its time is up has not failed after all.
  const verdict = events.findLast((event) => isFailure(event) || event.reason === 'Joined');
  return {
    events,
    removed,
    cause: removed.message.startsWith('forgotten')
      ? 'its host was forgotten'
      : causeIn(events.findLast(({ reason }) => reason === 'Removing')),
    failure: verdict?.reason === 'Joined' ? undefined : verdict,
  };
}

function causeIn(removing: EventResource | undefined): string | undefined {
  return removing?.message
    .replace(/^removing it: /, '')
    .replace(/^removing it(.*), as asked$/, 'its deletion$1 was asked for');
}
