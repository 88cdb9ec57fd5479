import type { EventResource } from '../../src/model/formats/api-resources.ts';
import { type Live, useLive } from '../data/live.ts';
import { linkTo, type ViewChanges } from '../data/route.ts';
import { sentenceOf } from '../logic/event-text.ts';
import { Card } from './card.tsx';
import { Icon } from './icon.tsx';
import { Message } from './message.tsx';
import { useShowMore } from './show-more.tsx';
import { Time } from './time.tsx';

interface Props {
  /** Oldest first. */
  events: readonly EventResource[];
  /** For a list that is about more than one thing. */
  named?: boolean;
}

/** `filter` is the view in which the page of all events goes on. By default it follows what these are about. */
export function Events({ events, named = false, filter }: Props & { filter?: ViewChanges }) {
  const [shown, more] = useShowMore(events.toReversed(), 8);
  const all = (
    <a class="end" href={linkTo(['events'], filter ?? { name: named ? null : (events[0]?.name ?? null) })}>
      All events
    </a>
  );
  return (
    <Card title="Recent events" aside={all}>
      {events.length === 0 && <p class="empty">Nothing has happened yet.</p>}
      <EventList events={shown.toReversed()} named={named} />
      {more}
    </Card>
  );
}

/** Shows the newest first. */
export function EventList({ events, named }: Props) {
  const live = useLive();
  const names = [...live.status.pools, ...live.hosts].map(({ name }) => name);
  return (
    <ol class="rows events">
      {events.toReversed().map((event) => {
        const link = named && linkOf(event, live);
        return (
          <li key={event.id}>
            <span>
              {event.type === 'Warning' && <Icon name="warn" />}
              {event.type === 'Warning' && <span class="unseen">Warning: </span>}
              {named && (link ? <a href={link}>{event.name}</a> : <b>{event.name}</b>)}{' '}
              <Message text={sentenceOf(event, live.takenAt, names)} />
            </span>
            <Time of={event.time} />
          </li>
        );
      })}
    </ol>
  );
}

function linkOf({ kind, name }: EventResource, { workers, hosts, status }: Live): string | undefined {
  const lists: Partial<Record<typeof kind, { name: string }[]>> = {
    worker: workers,
    pool: status.pools,
    host: hosts,
  };
  return lists[kind]?.some((each) => each.name === name) ? linkTo([`${kind}s`, name]) : undefined;
}
