import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Phase } from '../../src/model/formats/api-resources.ts';
import { useLive } from '../data/live.ts';
import { changeView, useRoute } from '../data/route.ts';
import { problemOf } from '../logic/attention.ts';
import { BY_URGENCY, TONES } from '../logic/phases.ts';
import { matchesSearch } from '../logic/search.ts';
import { Card } from '../ui/card.tsx';
import { Icon } from '../ui/icon.tsx';
import { WorkerTable } from './worker-table.tsx';

const PAGE = 15;

export function Workers() {
  const { workers, readOnly, status } = useLive();
  const { view } = useRoute();
  const phase = BY_URGENCY.find((name) => name === view.get('phase')) ?? null;
  const typed = view.get('find') ?? '';
  const wantedPage = (Number.parseInt(view.get('page') ?? '', 10) || 1) - 1;
  const chips = useRef<HTMLFieldSetElement>(null);
  const turned = useRef(false);
  useLayoutEffect(() => {
    // The pager is below the rows, so the first rows of the new page may be above the window.
    if (turned.current) chips.current?.scrollIntoView({ block: 'nearest' });
    turned.current = false;
  }, [wantedPage]);
  if (workers.length === 0)
    return (
      <Card title="Workers">
        <p class="empty">
          <b>No workers yet</b>
          {readOnly
            ? 'They appear here once a pool has a size.'
            : 'Give a pool a size above, and watch them boot here.'}
        </p>
      </Card>
    );

  const found = workers.filter((worker) => matchesSearch(worker, typed));
  const groups = BY_URGENCY.map((name) => ({ name, inPhase: found.filter((each) => each.phase === name) }));
  const listed = groups
    .flatMap(({ name, inPhase }) => (phase === null || phase === name ? inPhase : []))
    .sort((a, b) => Number(!problemOf(status, a)) - Number(!problemOf(status, b)));
  const pages = Math.ceil(listed.length / PAGE);
  const page = Math.max(0, Math.min(wantedPage, pages - 1));
  const shown = listed.slice(page * PAGE, (page + 1) * PAGE);
  const filter = (nextPhase: Phase | null, nextTyped: string): void =>
    changeView({ phase: nextPhase, find: nextTyped, page: null });
  const turnTo = (next: number): void => {
    if (next < 0 || next >= pages) return;
    turned.current = true;
    changeView({ page: next > 0 ? `${next + 1}` : null });
  };

  const search = (
    <input
      class="end"
      type="search"
      aria-label="Find workers"
      placeholder="Name, address or phase"
      value={typed}
      onInput={({ currentTarget }) => filter(phase, currentTarget.value)}
    />
  );
  return (
    <Card title="Workers" aside={search}>
      <fieldset ref={chips} class="chips" aria-label="Phase">
        <button type="button" aria-pressed={phase === null} onClick={() => filter(null, typed)}>
          All <b>{found.length}</b>
        </button>
        {groups
          .filter(({ name, inPhase }) => inPhase.length > 0 || name === phase)
          .map(({ name, inPhase }) => (
            <button
              key={name}
              type="button"
              aria-pressed={phase === name}
              onClick={() => filter(name, typed)}
            >
              <Icon name={TONES[name]} />
              {name} <b>{inPhase.length}</b>
            </button>
          ))}
      </fieldset>
      {shown.length > 0 ? <WorkerTable workers={shown} /> : <p class="empty">No worker matches.</p>}
      {pages > 1 && (
        <nav class="pager" aria-label="Pages of workers">
          <span class="muted" role="status">
            {page * PAGE + 1}–{page * PAGE + shown.length} of {listed.length}
          </span>
          <button type="button" class="end" aria-disabled={page === 0} onClick={() => turnTo(page - 1)}>
            Previous
          </button>
          <button type="button" aria-disabled={page === pages - 1} onClick={() => turnTo(page + 1)}>
            Next
          </button>
        </nav>
      )}
    </Card>
  );
}
