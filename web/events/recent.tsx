import type { EventResource } from '../../src/model/formats/api-resources.ts';
import { useQuery } from '../data/query.ts';
import { Events } from '../ui/events.tsx';

/** The latest events about one thing, or about a kind of thing. */
export function RecentEvents({ about }: { about: { kind: EventResource['kind']; name?: string } }) {
  const query = `${new URLSearchParams({ ...about, limit: '8' })}`;
  const { value } = useQuery(query, (client) => client.list<EventResource>(`v1/events?${query}`));
  return value ? <Events events={value} named={!about.name} filter={about} /> : null;
}
