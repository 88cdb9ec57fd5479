import type { EventResource, WorkerResource } from '../../src/model/formats/api-resources.ts';
import { useLive } from '../data/live.ts';
import { useQuery } from '../data/query.ts';
import { trueConditionOf } from '../logic/phases.ts';
import { predecessorIn } from '../logic/predecessor.ts';
import { ownEvents } from '../logic/timeline.ts';
import { Events } from '../ui/events.tsx';
import { Icon } from '../ui/icon.tsx';
import { PageTitle } from '../ui/page-title.tsx';
import { PhaseBadge } from '../ui/phase-badge.tsx';
import { Actions } from './actions.tsx';
import { Console } from './console.tsx';
import { Details } from './details.tsx';
import { Gone, PastFailure } from './predecessor.tsx';
import { StatusSummary } from './status-summary.tsx';
import { Timeline } from './timeline.tsx';

export function WorkerPage({ name }: { name: string }) {
  const { workers, readOnly } = useLive();
  const worker = workers.find((each) => each.name === name);
  const { value: events } = useQuery(worker?.id ?? '', (client) =>
    client.list<EventResource>(`v1/events?limit=1000&name=${encodeURIComponent(name)}`),
  );
  return (
    <>
      <PageTitle text={name}>
        {worker && <PhaseBadge worker={worker} />}
        {worker?.protected && (
          <span class="badge idle">
            <Icon name="lock" />
            Protected
          </span>
        )}
        {worker && !readOnly && <Actions key={worker.id} worker={worker} />}
      </PageTitle>
      {worker ? (
        <Instance key={worker.id} worker={worker} events={events} />
      ) : (
        events && <Vacant events={events} />
      )}
    </>
  );
}

function Instance({ worker, events }: { worker: WorkerResource; events: EventResource[] | undefined }) {
  const { readOnly } = useLive();
  const own = events && ownEvents(events);
  const failure = events && predecessorIn(events)?.failure;
  return (
    <>
      <StatusSummary worker={worker} />
      {failure && (
        <PastFailure
          title="The worker before this one failed"
          failure={failure}
          isLast={!trueConditionOf(worker, 'Failed')}
        />
      )}
      <div class="columns">
        <div class="wide">
          {own && <Timeline worker={worker} events={own} />}
          {!readOnly && <Console name={worker.name} />}
        </div>
        <div class="narrow">
          <Details worker={worker} />
          {own && <Events events={own} />}
        </div>
      </div>
    </>
  );
}

function Vacant({ events }: { events: EventResource[] }) {
  const predecessor = predecessorIn(events);
  if (!predecessor)
    return (
      <p class="card empty" role="status">
        <b>There is no worker of this name</b>
        drover's events tell of no earlier one either. If a worker takes the name, it appears here.
      </p>
    );
  return (
    <>
      <Gone predecessor={predecessor} />
      {predecessor.failure && <PastFailure title="Why it failed" failure={predecessor.failure} isLast />}
      <Events events={predecessor.events} />
    </>
  );
}
