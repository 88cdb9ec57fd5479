import type { WorkerResource } from '../../src/model/formats/api-resources.ts';
import { Card } from '../ui/card.tsx';
import { useShowMore } from '../ui/show-more.tsx';
import { WorkerTable } from './worker-table.tsx';

/** The workers of one pool or host. */
export function WorkersCard({ workers }: { workers: readonly WorkerResource[] }) {
  const [shown, more] = useShowMore(workers, 15);
  return (
    <Card title="Workers">
      {workers.length > 0 ? <WorkerTable workers={shown} /> : <p class="empty">It has no workers.</p>}
      {more}
    </Card>
  );
}
