import { DAY, SECOND } from '../../common/units.ts';
import type { PoolResource } from '../../model/formats/api-resources.ts';
import type {
  HistoryStore,
  PoolHistory,
  PoolSize,
  SizePoint,
  StoredHistory,
} from '../../model/formats/history.ts';
import { RESYNC } from '../loop.ts';
import { JoinWatcher } from './join-watcher.ts';

const KEPT_FOR = 7 * DAY;
/** Of all pools together. */
export const KEPT_SIZES = 5000;
/** Of each pool. */
export const KEPT_JOINS = 20;
/** Changes that come closer together than this count as one. */
const RESOLUTION = SECOND;
/** A longer pause between steps means that the daemon or its machine was suspended. */
const LONGEST_PAUSE = 3 * RESYNC;

type Counts = Pick<PoolResource, 'name' | 'replicas' | 'ready' | 'unknown'>;

/**
 * Records each pool's size and its last joins. It writes only when one of them changes and at a stop, so after a crash
 * the time since the last change is unknown.
 */
export class HistoryRecorder {
  readonly #store: HistoryStore;
  readonly #history: StoredHistory;
  readonly #joins = new JoinWatcher();

  constructor(store: HistoryStore) {
    this.#store = store;
    this.#history = store.load() ?? { seenAt: 0, pools: [] };
    this.loseSight();
  }

  list(now: number): PoolHistory[] {
    return this.#history.pools.map(({ pool, sizes, joins }) => ({
      pool,
      sizes: sizes.slice(countExpired(sizes, now)).map(sizeOf),
      joins,
    }));
  }

  observe(pools: readonly Counts[], workers: Parameters<JoinWatcher['collect']>[0], now: number): void {
    const history = this.#history;
    if (now - history.seenAt > LONGEST_PAUSE) this.loseSight();
    history.seenAt = now;
    const before = new Map(history.pools.map((each) => [each.pool, each]));
    let changed = before.size !== pools.length;
    history.pools = pools.map(({ name, replicas, ready, unknown = 0 }) => {
      const kept = before.get(name) ?? { pool: name, sizes: [], joins: [] };
      if (append(kept.sizes, [now, replicas, ready, unknown])) changed = true;
      return kept;
    });
    for (const { pool, join } of this.#joins.collect(workers, now)) {
      const kept = history.pools.find((each) => each.pool === pool);
      if (kept) kept.joins = [...kept.joins.filter(({ id }) => id !== join.id), join].slice(-KEPT_JOINS);
      changed = true;
    }
    if (!changed) return;
    this.#prune(now);
    this.#store.save(() => history);
  }

  /** Nothing is known from the last step until the next. */
  loseSight(): void {
    for (const { sizes } of this.#history.pools) append(sizes, [this.#history.seenAt]);
    this.#joins.loseSight();
  }

  stop(now: number): void {
    if (now - this.#history.seenAt <= LONGEST_PAUSE) this.#history.seenAt = now;
    this.#store.save(() => this.#history);
  }

  #prune(now: number): void {
    const all = this.#history.pools.map(({ sizes }) => sizes);
    for (const sizes of all) sizes.splice(0, countExpired(sizes, now));
    // The busiest pool gives way, so that one which flaps does not cost the others their week.
    for (
      let total = all.reduce((sum, { length }) => sum + length, 0);
      total > Math.max(KEPT_SIZES, all.length);
      total--
    )
      all.reduce((longest, each) => (each.length > longest.length ? each : longest)).shift();
  }
}

/** Returns whether anything has changed. */
function append(sizes: SizePoint[], point: SizePoint): boolean {
  const [time, replicas, ready, unknown] = point;
  const isRepeat = (last?: SizePoint): boolean =>
    last !== undefined && last[1] === replicas && last[2] === ready && last[3] === unknown;
  // The clock has been set back.
  while ((sizes.at(-1)?.[0] ?? time) > time) sizes.pop();
  const last = sizes.at(-1);
  if (isRepeat(last)) return false;
  if (last && last.length === point.length && time - last[0] < RESOLUTION) {
    sizes.pop();
    point[0] = last[0];
  }
  if (!isRepeat(sizes.at(-1))) sizes.push(point);
  return true;
}

/** The last point before the week is kept, since it says how the week began. */
function countExpired(sizes: readonly SizePoint[], now: number): number {
  const first = sizes.findLastIndex(([time]) => time <= now - KEPT_FOR);
  return Math.max(0, first);
}

function sizeOf(point: SizePoint): PoolSize {
  const counts = point.length === 1 ? null : { replicas: point[1], ready: point[2], unknown: point[3] };
  return { time: new Date(point[0]).toISOString(), counts };
}
