import type { ComponentChildren } from 'preact';
import { useRoute } from '../data/route.ts';
import { Overview } from '../overview/overview.tsx';
import { Heading } from '../ui/heading.tsx';
import { WorkerPage } from '../worker/page.tsx';

/** By the first part of the path. A page gets the second part, which is empty if there is none. */
const PAGES = new Map<string, (name: string) => ComponentChildren>([
  ['', () => <Overview />],
  ['workers', (name) => (name ? <WorkerPage key={name} name={name} /> : <Overview />)],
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
