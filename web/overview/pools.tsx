import { formatSize } from '../../src/common/units.ts';
import type { PoolResource } from '../../src/model/formats/api-resources.ts';
import { useLive } from '../data/live.ts';
import { linkTo } from '../data/route.ts';
import { counted } from '../logic/format.ts';
import { BY_URGENCY, TONES } from '../logic/phases.ts';
import { Badge } from '../ui/badge.tsx';
import { SizeControl } from './size-control.tsx';
import { SizingRules } from './sizing-rules.tsx';

export function Pools() {
  const { pools } = useLive().status;
  return (
    <section class="pools" aria-labelledby="pools">
      <h2 id="pools" class="unseen">
        Pools
      </h2>
      {pools.length === 0 && (
        <p class="card empty">
          There are no pools. Add one under <code>pools</code> in the config, and run{' '}
          <code>drover reload</code>.
        </p>
      )}
      {pools.map((pool) => (
        <Pool key={pool.name} pool={pool} />
      ))}
    </section>
  );
}

export function Pool({ pool }: { pool: PoolResource }) {
  const { workers, readOnly, scales } = useLive();
  const { name, replicas, ready, standby, image, cpus, memory } = pool;
  const own = workers.filter((worker) => worker.pool === name && !worker.standby);
  const whole = Math.max(replicas, own.length);
  const shape = [cpus && counted(cpus, 'CPU'), memory && formatSize(memory), image].filter(Boolean);
  return (
    <article class="card pool" aria-label={`Pool ${name}`}>
      <header>
        <h3>
          <a href={linkTo(['pools', name])}>{name}</a>
        </h3>
        {pool.paused && <Badge tone="idle">Paused</Badge>}
        {pool.conditions.some(({ reason }) => reason === 'Rolling') && <Badge tone="busy">Rolling</Badge>}
        <span class="muted end">{shape.join(' · ') || 'not in the config'}</span>
      </header>
      <p class="figure">
        <span>
          <b>{pool.unknown ? '?' : ready}</b> of {replicas} Ready
        </span>
        {standby && (
          <span class="end">
            {standby.parked} of {counted(standby.wanted, 'standby')} parked
          </span>
        )}
      </p>
      <div class="meter thin" aria-hidden="true">
        {BY_URGENCY.toReversed().map((phase) => {
          const { length } = own.filter((worker) => worker.phase === phase);
          return (
            length > 0 && (
              <span key={phase} class={TONES[phase]} style={{ width: `${(100 * length) / whole}%` }} />
            )
          );
        })}
      </div>
      <SizingRules pool={pool} />
      {(!readOnly || scales.includes(name)) && <SizeControl pool={pool} />}
    </article>
  );
}
