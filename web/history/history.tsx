import type { PoolHistory } from '../../src/model/formats/history.ts';
import { useQuery } from '../data/query.ts';
import { Joins } from './joins.tsx';
import { Sizes } from './sizes.tsx';

/** The charts of one pool, or of all. */
export function History({ pool }: { pool?: string }) {
  const path = `v1/history${pool === undefined ? '' : `?pool=${encodeURIComponent(pool)}`}`;
  const { value, problem } = useQuery(path, async (client) => {
    const pools = await client.list<PoolHistory>(path);
    // The last size is known to hold until this answer came, however long the page then shows it.
    return { pools, until: client.now() };
  });
  if (!value) return problem ? <p class="card empty">The charts cannot be drawn: {problem}.</p> : null;
  if (value.pools.length === 0) return null;
  return (
    <>
      <Sizes {...value} named={pool === undefined} />
      <Joins joins={value.pools.flatMap(({ joins }) => joins)} />
    </>
  );
}
