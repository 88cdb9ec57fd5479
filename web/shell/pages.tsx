import type { ComponentChildren } from 'preact';
import { ControlPlanePage } from '../control-plane/page.tsx';
import { useRoute } from '../data/route.ts';
import { EventsPage } from '../events/page.tsx';
import { HostPage } from '../host/page.tsx';
import { Overview } from '../overview/overview.tsx';
import { PlanPage } from '../plan/page.tsx';
import { PoolPage } from '../pool/page.tsx';
import { Heading } from '../ui/heading.tsx';
import { WorkerPage } from '../worker/page.tsx';

/** By the first part of the path. A page gets the second part, which is empty if there is none. */
const PAGES = new Map<string, (name: string) => ComponentChildren>([
  ['', () => <Overview />],
  ['workers', (name) => (name ? <WorkerPage key={name} name={name} /> : <Overview />)],
  ['pools', (name) => (name ? <PoolPage key={name} name={name} /> : <Overview />)],
  ['hosts', (name) => (name ? <HostPage key={name} name={name} /> : <Overview />)],
  ['control-plane', () => <ControlPlanePage />],
  ['plan', () => <PlanPage />],
  ['events', () => <EventsPage />],
]);

export function Page() {
  const [kind = '', name = ''] = useRoute().path;
  const page = PAGES.get(kind);
  if (page) return <>{page(name)}</>;
  return (
    <>
      <Heading text="No such page" />
      <p class="card empty">
        <b>The dashboard has no page at this address</b>
        <a href="#/">Go to the overview</a>
      </p>
    </>
  );
}
