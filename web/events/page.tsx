import { DAY, HOUR } from '../../src/common/units.ts';
import type { EventResource, EventList as Listed } from '../../src/model/formats/api-resources.ts';
import { useLive } from '../data/live.ts';
import { useQuery } from '../data/query.ts';
import { changeView, useRoute, type ViewChanges } from '../data/route.ts';
import { EventList } from '../ui/events.tsx';
import { Refusal } from '../ui/message.tsx';
import { PageTitle } from '../ui/page-title.tsx';

const PAGE = 25;

const KINDS: Record<EventResource['kind'], string> = {
  worker: 'Workers',
  pool: 'Pools',
  host: 'Hosts',
  member: 'Members',
  image: 'Images',
  component: 'Components',
  system: 'drover itself',
};
const CHOICES = {
  kind: { label: 'About', any: 'Anything', options: KINDS },
  type: { label: 'Type', any: 'Any type', options: { Warning: 'Warnings', Normal: 'Normal events' } },
  last: {
    label: 'Time',
    any: 'Any time',
    options: { hour: 'Last hour', day: 'Last day', week: 'Last week' },
  },
};
const SPANS = new Map([
  ['hour', HOUR],
  ['day', DAY],
  ['week', 7 * DAY],
]);

const NEWEST = { before: null, after: null };
const filter = (changes: ViewChanges): void => changeView({ ...changes, ...NEWEST });

/** A page is held by an event's id, so that it stands still while new events arrive. */
export function EventsPage() {
  const { view } = useRoute();
  const { value, problem } = useQuery(`${view}`, (client) => {
    const query = new URLSearchParams({ limit: `${PAGE}` });
    for (const key of ['name', 'kind', 'type', 'before', 'after']) {
      const given = view.get(key)?.trim();
      if (given) query.set(key, given);
    }
    const span = SPANS.get(view.get('last') ?? '');
    if (span) query.set('since', new Date(client.now() - span).toISOString());
    return client.call<Listed>('GET', `v1/events?${query}`);
  });
  const { items = [], more = false } = value ?? {};
  const [oldest, newest] = [items[0], items.at(-1)];
  const older = oldest && (view.has('after') || more) && { after: null, before: `${oldest.id}` };
  const newer = newest &&
    (view.has('after') ? more : view.has('before')) && { before: null, after: `${newest.id}` };
  const turn = (label: string, to: ViewChanges | false | undefined) => (
    <button type="button" aria-disabled={!to} onClick={() => to && changeView(to)}>
      {label}
    </button>
  );

  return (
    <>
      <PageTitle text="Events" />
      <section class="card" aria-label="Events">
        <Filters view={view} />
        {/* Above the list, where it stays put however long a page is. */}
        <nav class="pager" aria-label="Pages of events">
          {turn('Newest', (view.has('before') || view.has('after')) && NEWEST)}
          <span class="end" />
          {turn('Newer', newer)}
          {turn('Older', older)}
        </nav>
        <Refusal text={problem} />
        {value && items.length === 0 && (
          <p class="empty" role="status">
            <b>No event matches</b>
            {view.has('name') && 'A name has to be given in full.'}
          </p>
        )}
        <EventList events={items} named />
      </section>
    </>
  );
}

function Filters({ view }: { view: URLSearchParams }) {
  const { workers, hosts, status } = useLive();
  const known = [...status.pools, ...hosts, ...(status.controlPlane?.members ?? []), ...workers];
  return (
    <fieldset class="filters" aria-label="Filters">
      <label>
        Name
        <input
          type="search"
          list="event-names"
          autocapitalize="off"
          value={view.get('name') ?? ''}
          onInput={({ currentTarget }) => filter({ name: currentTarget.value })}
        />
      </label>
      <datalist id="event-names">
        {[...new Set(known.map(({ name }) => name))].map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      {Object.entries(CHOICES).map(([key, { label, any, options }]) => (
        <label key={key}>
          {label}
          <select
            value={view.get(key) ?? ''}
            onChange={({ currentTarget }) => filter({ [key]: currentTarget.value })}
          >
            <option value="">{any}</option>
            {Object.entries(options).map(([value, text]) => (
              <option key={value} value={value}>
                {text}
              </option>
            ))}
          </select>
        </label>
      ))}
    </fieldset>
  );
}
