import { useLive } from '../data/live.ts';
import { RecentEvents } from '../events/recent.tsx';
import { History } from '../history/history.tsx';
import { Pool } from '../overview/pools.tsx';
import { WorkersCard } from '../overview/workers-card.tsx';
import { Card } from '../ui/card.tsx';
import { Cautions } from '../ui/fates.tsx';
import { PageTitle } from '../ui/page-title.tsx';
import { PoolActions } from './actions.tsx';

export function PoolPage({ name }: { name: string }) {
  const { status, workers } = useLive();
  const pool = status.pools.find((each) => each.name === name);
  const own = workers.filter((worker) => worker.pool === name);
  const unmet =
    pool?.conditions.flatMap(({ status, message }) => (status === 'False' && message) || []) ?? [];
  return (
    <>
      <PageTitle text={name} />
      {pool ? (
        <div class="columns">
          <div class="wide">
            <h2 class="unseen">Size</h2>
            <Pool pool={pool} />
            {unmet.length > 0 && (
              <Card title="State">
                <div class="inset">
                  <Cautions texts={unmet} />
                </div>
              </Card>
            )}
            <WorkersCard workers={own} />
          </div>
          <div class="narrow">
            <PoolActions pool={pool} workers={own} />
          </div>
          <div class="wide">
            <History pool={name} />
            <RecentEvents about={{ kind: 'pool', name }} />
          </div>
        </div>
      ) : (
        <p class="card empty" role="status">
          <b>There is no pool of this name</b>
        </p>
      )}
    </>
  );
}
