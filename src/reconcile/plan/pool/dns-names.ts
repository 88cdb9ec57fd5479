import { isDeepStrictEqual } from 'node:util';
import { sharedLabel } from '../../../config/config.ts';
import type { PoolRecord } from '../../../model/formats/records.ts';
import { nodeAddresses } from '../../../model/formats/worker.ts';
import type { PlanSubject } from '../../effects.ts';
import type { Pass } from '../../pass.ts';
import { isConnecting } from '../host/state.ts';
import { DNS_CHECK_EVERY } from '../worker/ensure-vm.ts';
import type { ObservedWorker } from '../worker/observed-worker.ts';

// A pool's `dnsNames`. Its record lists them before they are published and until they are withdrawn.

function subjectOf(fqdn: string): PlanSubject {
  return { key: `name/${fqdn}`, kind: 'system', name: fqdn };
}

/** Points each name at the serving workers of every pool that has it. */
export function planPoolDnsNames(pass: Pass, observedWorkers: readonly ObservedWorker[]): void {
  const records = [...pass.world.records.pools.values()];
  const wanted = new Map(records.map((record) => [record.name, wantedBy(pass, record, observedWorkers)]));
  const inSync = new Set<string>();
  for (const fqdn of new Set(records.flatMap(({ dnsNames = [] }) => dnsNames))) {
    const serving = observedWorkers.filter(
      (observed) => isServing(observed) && wanted.get(observed.worker.slot.pool)?.includes(fqdn),
    );
    if (pointName(pass, fqdn, serving)) inSync.add(fqdn);
  }
  for (const { name, dnsNames = [], dnsWorkers } of records) {
    const unfinished = dnsNames.filter((fqdn) => !inSync.has(fqdn));
    const listed = [...new Set([...(wanted.get(name) ?? []), ...unfinished])].sort();
    if (!isDeepStrictEqual(listed, dnsNames)) pass.changePool(name, () => ({ dnsNames: listed }));
    const served = pass.config.dns?.serve && listed.length > 0;
    const ids = served ? (servingIds(pass, name, observedWorkers) ?? dnsWorkers) : undefined;
    if (!isDeepStrictEqual(ids, dnsWorkers)) pass.changePool(name, () => ({ dnsWorkers: ids }));
    else if (unfinished.length === 0) pass.poolsWithDnsInSync.add(name);
  }
}

function knowsWhoServes(pass: Pass): boolean {
  // Every host is asked, since that keeps its timer running.
  const connecting = [...pass.world.hosts.keys()].filter((host) => isConnecting(pass, host));
  return pass.cluster !== undefined && connecting.length === 0;
}

function servingIds(
  pass: Pass,
  pool: string,
  observedWorkers: readonly ObservedWorker[],
): string[] | undefined {
  if (!knowsWhoServes(pass)) return undefined;
  return observedWorkers
    .filter((observed) => observed.worker.slot.pool === pool && isServing(observed))
    .map(({ worker }) => worker.id)
    .sort();
}

/** A pool that has left the config keeps its names for as long as it has workers. */
function wantedBy(
  { config }: Pass,
  { name, dnsNames = [] }: PoolRecord,
  observedWorkers: readonly ObservedWorker[],
): string[] {
  const pool = config.pools.get(name);
  const zone = config.dns?.zone ?? '';
  if (pool) return pool.dnsNames.map((each) => `${sharedLabel(each, zone)}.${zone}`);
  return observedWorkers.some(({ worker }) => worker.slot.pool === name) ? dnsNames : [];
}

/** A worker whose drain is blocked by a volume is still serving. */
function isServing({
  worker: { removal, update },
  readySince,
  pinned,
  hostStopped,
}: ObservedWorker): boolean {
  return (
    readySince !== null &&
    !hostStopped &&
    !update &&
    (!removal || (removal.stage === 'draining' && !removal.force && pinned.length > 0))
  );
}

/** Points the name at the serving workers. Returns whether it resolves to no other worker. */
function pointName(pass: Pass, fqdn: string, serving: readonly ObservedWorker[]): boolean {
  if (!pass.config.dns) return true;
  const subject = subjectOf(fqdn);
  if (!knowsWhoServes(pass)) return false;
  // A worker with no lease adds nothing, and a lease that passes between two workers counts once.
  const addresses = [...new Set(serving.flatMap(({ worker }) => nodeAddresses(worker.slot)))].sort();
  const entry = { id: 'shared', fqdn, addresses, published: false, shared: true };
  const { fresh } = pass.poll(subject, { kind: 'pointName', entry }, DNS_CHECK_EVERY, addresses.join());
  return fresh || pass.world.outcomes.get(subject.key, 'pointName')?.failure?.reason === 'NameTaken';
}

/** Whether clients have stopped being sent to a worker that is to be drained, cached answers included. */
export function hasLeftPoolDnsNames(pass: Pass, { worker, subject, readySince }: ObservedWorker): boolean {
  const names = pass.poolRecord(worker.slot.pool)?.dnsNames ?? [];
  if (names.length === 0 || readySince === null) return true;
  const timer = `${worker.id}/unnamed`;
  const left = pass.poolsWithDnsInSync.has(worker.slot.pool) || pass.world.timers.has(timer);
  if (left && pass.reached(pass.since(timer) + (pass.config.dns?.ttl ?? 0))) return true;
  const failed = names
    .map((fqdn) => pass.activities.get(subjectOf(fqdn).key))
    .find((activity) => activity?.stuck);
  if (left)
    pass.setActivity(subject, 'LeavingDns', `waiting for cached answers for ${names.join(', ')} to expire`);
  else
    pass.setActivity(
      subject,
      'LeavingDns',
      failed?.message ?? `taking it out of ${names.join(', ')}`,
      Boolean(failed),
    );
  return false;
}
