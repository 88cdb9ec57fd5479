import type { Config } from '../../../config/config.ts';
import type { Pass } from '../../pass.ts';
import { hostStateOf } from '../host/state.ts';
import { eventFor, type ObservedWorker } from '../worker/observed-worker.ts';
import { poolSubject } from './sync-with-config.ts';

/** Undefined if it keeps no records outside drover. */
function providerOf({ dns }: Config): string | undefined {
  if (!dns || dns.serve) return undefined;
  return dns.rfc2136 ? `the DNS server ${dns.rfc2136.server.host}` : `the file ${dns.hostsFile?.path}`;
}

/** Warns once of records that stay with a provider which has left the config, since drover can no longer reach it. */
export function planDnsProvider(pass: Pass, observedWorkers: readonly ObservedWorker[]): void {
  const dnsProvider = providerOf(pass.config);
  for (const { name, dnsProvider: before, dnsNames = [] } of pass.world.records.pools.values()) {
    if (before === dnsProvider || !pass.config.pools.has(name)) continue;
    const published = observedWorkers.flatMap(
      ({ worker: { slot, spec } }) => (slot.pool === name && spec && slot.fqdn) || [],
    );
    const left = [...published, ...dnsNames];
    const message = `the config no longer names ${before}, which keeps the records of ${left.join(', ')}; remove them there by hand`;
    const event =
      before && left.length > 0
        ? eventFor(poolSubject(name), 'DnsRecordsLeft', message, 'Warning')
        : undefined;
    pass.changePool(name, () => ({ dnsProvider }), event);
  }
}

/** Whether every worker that exists has a record, which lost or restored state does not show until the hosts answer. */
export function hasAdoptedAll(pass: Pass): boolean {
  return (
    pass.writes.length === 0 &&
    [...pass.world.hosts].every(([name, { known }]) => known || hostStateOf(pass, name) !== 'active')
  );
}
