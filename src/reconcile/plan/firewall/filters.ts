import { isDeepStrictEqual } from 'node:util';
import { fingerprint } from '../../../config/fingerprint.ts';
import type { FirewallRecord } from '../../../model/formats/firewall.ts';
import { vmsIn } from '../../../model/formats/records.ts';
import type { Opening } from '../../../model/ports/firewall.ts';
import type { PlanSubject } from '../../effects.ts';
import type { Pass } from '../../pass.ts';
import type { ObservedWorker } from '../worker/observed-worker.ts';
import { knownProblems, type PoolOnHost, provenLeak } from './enforcement.ts';
import { openingsOf } from './openings.ts';
import { planFirewallRecords } from './peers.ts';

// A pool with a firewall has one filter on each host where it has workers, and their NICs refer to it.

const WAITING = { reason: 'Working', message: 'waiting for its firewall', stuck: false };
const WAITING_FOR_PEERS = { ...WAITING, message: "waiting for other workers' firewalls to let it in" };
const PEERS_UNKNOWN = {
  reason: 'FirewallWaiting',
  message: 'its firewall waits until the cluster can be read, so that it shuts out no Node',
};

/** Also sets `bootHold` of the workers that must not be started yet. */
export function planFirewalls(pass: Pass, observedWorkers: readonly ObservedWorker[]): void {
  planFirewallRecords(pass);
  const groups = new Map<string, PoolOnHost>();
  for (const observed of observedWorkers) {
    const { pool, host } = observed.worker.slot;
    if (!observed.host || observed.host.shuttingDown || observed.worker.removal?.stage === 'deleting')
      continue;
    if (observed.pool?.firewall ?? pass.poolRecord(pool)?.firewall) {
      const subject = filterSubject(host, pool);
      const group = groups.get(subject.key) ?? { pool, host, subject, workers: [] };
      groups.set(subject.key, group);
      group.workers.push(observed);
    } else if (observed.pool && observed.domain?.filter) {
      pass.act(observed.subject, { kind: 'detachFilter', host, id: observed.worker.id });
    }
  }
  const wanted = new Map<string, Opening[]>();
  for (const { pool } of groups.values()) {
    const firewall = pass.poolRecord(pool)?.firewall;
    if (firewall && !wanted.has(pool)) wanted.set(pool, cachedOpenings(pass, pool, firewall));
  }
  const changing = [...groups.values()].filter(
    (group) => planPoolOnHost(pass, group, wanted.get(group.pool)) === 'changing',
  );
  for (const observed of changing.length > 0 ? observedWorkers : []) {
    if (observed.worker.poweredOnAt === null) observed.bootHold ??= WAITING_FOR_PEERS;
  }
  deleteUnusedFilters(pass, groups);
}

/** A cache: every pass needs these for every pool, and they take parsing the addresses of the whole fleet. */
const openingsCache = new WeakMap<FirewallRecord, { from: unknown[]; openings: Opening[] }>();

function cachedOpenings({ config, world }: Pass, pool: string, firewall: FirewallRecord): Opening[] {
  const vms = vmsIn(world.records);
  const from = [config, pool, ...vms.map(({ slot }) => slot), ...vms.map(({ spec }) => spec)];
  const known = openingsCache.get(firewall);
  if (known?.from.length === from.length && known.from.every((each, at) => each === from[at]))
    return known.openings;
  const openings = openingsOf(config, vms, pool, firewall);
  openingsCache.set(firewall, { from, openings });
  return openings;
}

function filterSubject(host: string, pool: string): PlanSubject {
  return { key: `firewall/${host}/${pool}`, kind: 'pool', name: pool };
}

/** A filter that cannot be changed is flagged, and does not count as changing, so it holds up no other pool. */
function planPoolOnHost(
  pass: Pass,
  group: PoolOnHost,
  openings: Opening[] | undefined,
): 'changing' | undefined {
  const { pool, host, subject, workers } = group;
  const filters = pass.host(host)?.filters;
  const problems = knownProblems(pass, group);
  for (const { reason, message } of problems ?? []) pass.setActivity(subject, reason, message, true);
  const enforceable = problems?.length === 0;

  let current = false;
  if (!openings) {
    const { cluster } = pass.world;
    const down = !cluster.known && cluster.failure.reason !== 'Connecting';
    const open = !filters?.has(pool) || workers.some(({ domain }) => domain && !domain.filter?.complete);
    pass.setActivity(subject, PEERS_UNKNOWN.reason, PEERS_UNKNOWN.message, down && open);
  } else if (enforceable || workers.some(({ domain }) => domain?.filter)) {
    // A domain that names a filter does not start without it, enforced or not.
    current = isDeepStrictEqual(filters?.get(pool), openings);
    if (!current)
      pass.act(
        subject,
        { kind: 'putFilter', host, pool, openings },
        { variant: fingerprint(openings), why: `on ${host}` },
      );
  }
  const changing = openings && filters?.has(pool) && !current && !pass.activities.get(subject.key)?.stuck;
  const leak = filters?.get(pool) && provenLeak(pass, group);
  if (leak) pass.setActivity(subject, leak.reason, leak.message, true);

  const activity = pass.activities.get(subject.key);
  const failure = activity?.stuck ? activity : undefined;
  for (const observed of workers) {
    const { worker, domain } = observed;
    const attached = domain?.filter?.complete === true && domain.filter.pools[0] === pool;
    // On a host that is not ready, attaching would load br_netfilter unasked, or leave a domain that cannot start.
    if (domain && !attached && current && enforceable)
      pass.act(observed.subject, { kind: 'attachFilter', host, id: worker.id, pool });
    // One that has served is started again even if it cannot be filtered, which its pool is flagged for.
    const mayStart =
      worker.joinedAt === null
        ? attached && current && enforceable && !failure
        : (attached && filters?.has(pool)) ||
          failure ||
          pass.world.outcomes.get(observed.subject.key, 'attachFilter')?.failure;
    if (!mayStart) observed.bootHold = failure ?? WAITING;
  }
  return changing ? 'changing' : undefined;
}

function deleteUnusedFilters(pass: Pass, needed: ReadonlyMap<string, PoolOnHost>): void {
  for (const host of pass.world.hosts.keys()) {
    const { filters, domains = [], shuttingDown } = pass.host(host) ?? {};
    for (const pool of filters?.keys() ?? []) {
      const subject = filterSubject(host, pool);
      if (shuttingDown || needed.has(subject.key)) continue;
      if (!domains.some(({ filter }) => filter?.pools.includes(pool)))
        pass.act(subject, { kind: 'deleteFilter', host, pool }, { why: `on ${host}` });
    }
  }
}
