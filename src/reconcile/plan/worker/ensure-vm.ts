import { MINUTE } from '../../../common/units.ts';
import { markOf } from '../../../model/formats/ownership-mark.ts';
import {
  type AdmittedWorker,
  nodeAddresses,
  staticNics,
  type Worker,
} from '../../../model/formats/worker.ts';
import type { DnsEntry } from '../../../model/ports/dns.ts';
import type { Pass } from '../../pass.ts';
import type { SlotAllocator } from '../placement/names-and-addresses.ts';
import { isActive, isRestarting, type ObservedWorker, STOP_GRACE } from './observed-worker.ts';

// Keeps a worker's domain, DNS records, DHCP reservations and power state as desired. A boolean result says whether
// that part already is.

export const DNS_CHECK_EVERY = MINUTE;

export function ensureDomain(
  pass: Pass,
  { subject, domain }: ObservedWorker,
  worker: AdmittedWorker,
): boolean {
  const { host } = worker.slot;
  if (!domain) pass.act(subject, { kind: 'define', host, mark: markOf(worker) });
  else if (
    domain.mark?.revision !== worker.revision ||
    domain.cpus !== worker.spec.cpus ||
    domain.memory !== worker.spec.memory
  ) {
    pass.act(
      subject,
      { kind: 'updateDomain', host, mark: markOf(worker) },
      { variant: String(worker.revision) },
    );
  } else return true;
  return false;
}

export function dnsEntryOf(pass: Pass, { id, slot, provisionedAt }: Worker): DnsEntry | undefined {
  if (slot.fqdn === null || !pass.config.dns) return undefined;
  return { id, fqdn: slot.fqdn, addresses: nodeAddresses(slot), published: provisionedAt !== null };
}

export function ensureDns(pass: Pass, { worker, subject }: ObservedWorker): boolean {
  const entry = dnsEntryOf(pass, worker);
  return (
    !entry || pass.poll(subject, { kind: 'publishDns', entry }, DNS_CHECK_EVERY, entry.addresses.join()).fresh
  );
}

export function ensureReservations(
  pass: Pass,
  allocator: SlotAllocator,
  { worker, subject }: ObservedWorker,
): boolean {
  const [host, nics] = [worker.slot.host, staticNics(worker.slot)];
  const complete = nics.every((nic) => allocator.isReserved(host, nic));
  if (!complete) pass.act(subject, { kind: 'reserve', host, nics });
  return complete;
}

/**
 * Keeps a provisioned worker running. Its root disk holds data, so it is never recreated. This does not need the
 * cluster.
 */
export function ensureRunning(pass: Pass, observed: ObservedWorker, worker: AdmittedWorker): void {
  const { subject, domain, host, stoppedSince } = observed;
  const { id, slot } = worker;
  const volumes = host?.storage?.volumes.get(id);
  if (!host?.storage) {
    if (!isActive(domain))
      pass.setActivity(subject, 'NoStorage', `waiting for the storage pool on ${slot.host}`, true);
  } else if (!volumes?.has('root')) {
    pass.setActivity(
      subject,
      'DiskMissing',
      `its root disk is gone; \`drover delete ${slot.name}\` replaces it`,
      true,
    );
  } else if (!volumes.has('seed') || !volumes.has('console')) {
    pass.act(subject, { kind: 'restoreVolumes', host: slot.host, mark: markOf(worker) });
  } else if (domain?.state === 'ioError') {
    const message = `paused on an I/O error. Free space or mend the disk on ${slot.host}, then \`virsh resume ${slot.name}\``;
    pass.setActivity(subject, 'IoError', message, true);
  } else if (domain?.state === 'paused') {
    pass.setActivity(
      subject,
      'DomainPaused',
      `somebody paused it; \`virsh resume ${slot.name}\` undoes that`,
    );
  } else if (domain?.state === 'running') {
    if (!domain.autostart)
      pass.act(subject, { kind: 'powerOn', host: slot.host, id }, { why: 'autostart was off' });
  } else if (observed.bootHold) {
    pass.setActivity(subject, observed.bootHold.reason, observed.bootHold.message, observed.bootHold.stuck);
  } else if (domain && stoppedSince !== null) {
    const waking =
      worker.spec.standby && worker.role === 'active' && worker.joinedAt === null && domain.state === 'saved';
    const expected =
      waking ||
      worker.poweredOnAt === null ||
      isRestarting(worker) ||
      pass.now - (worker.reboot?.at ?? 0) < STOP_GRACE;
    const why = expected ? undefined : `it was found ${domain.state}`;
    // An update's planned starts must not count as a VM that keeps stopping.
    const variant = String(worker.update?.since ?? '');
    if (expected || pass.reached(stoppedSince + STOP_GRACE))
      pass.act(subject, { kind: 'powerOn', host: slot.host, id }, { why, variant });
    else pass.setActivity(subject, 'Stopped', `it is ${domain.state}, and will be started again`);
  }
}
