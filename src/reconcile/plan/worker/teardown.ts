import {
  type AdmittedWorker,
  providerIdOf,
  type Removal,
  staticNics,
} from '../../../model/formats/worker.ts';
import type { Effect } from '../../effects.ts';
import type { Pass } from '../../pass.ts';
import { forgetNodePassword } from '../join-tokens.ts';
import { hasNoSuccessor, hasRetainedDisks } from '../placement/retained-disks.ts';
import { isDrainTimeoutForced } from './drain.ts';
import { dnsEntryOf, ensureDomain } from './ensure-vm.ts';
import { podsToWaitFor } from './evict-once.ts';
import type { LiveWorkerState } from './live-read.ts';
import { dropWorker, eventFor, isActive, type ObservedWorker, updateWorker } from './observed-worker.ts';
import { passesFinalCheck, stopWorker } from './shutdown.ts';

/** The variant of a teardown's effects. */
export const REMOVAL = 'removal';

/**
 * Deletes everything that belongs to a worker. Each deletion is made whether or not the object is visible, and only
 * its success counts as proof. The domain goes last, since its mark is what would let a lost record be rebuilt.
 */
export function planTeardown(
  pass: Pass,
  observed: ObservedWorker,
  worker: AdmittedWorker,
  removal: Removal,
): void {
  const { subject, domain, host } = observed;
  const { id, slot } = worker;
  // A full disk can refuse the mark, and deleting is what frees it.
  const unmarkable = (pass.world.outcomes.get(subject.key, 'updateDomain')?.failures ?? 0) >= 3;
  if (domain && !unmarkable && !ensureDomain(pass, observed, worker)) return;
  const isInUse = (found: LiveWorkerState): boolean => drainAgain(pass, observed, removal, found);
  if (!removal.force && !passesFinalCheck(pass, observed, REMOVAL, isInUse)) return;
  if (!stopWorker(pass, observed, REMOVAL)) return;
  if (!host?.storage)
    return pass.setActivity(subject, 'NoStorage', `waiting for the storage pool on ${slot.host}`, true);

  const removed = (effect: Effect, invisible = true): boolean =>
    pass.ensure(subject, effect, invisible, { variant: REMOVAL });
  const parks =
    hasRetainedDisks(worker) &&
    hasNoSuccessor(removal) &&
    host.storage.dataDisks?.some(({ owner }) => owner === slot.name);
  const gone = [
    removeOffHostResources(pass, observed),
    !host.reservations || removed({ kind: 'release', host: slot.host, nics: staticNics(slot) }),
    removed({ kind: 'deleteVolumes', host: slot.host, id, hasRetainedDisks: hasRetainedDisks(worker) }),
    !parks || removed({ kind: 'parkDisks', host: slot.host, worker: slot.name }),
  ];
  // Dropping the record while the domain is still listed would get it adopted again.
  if (gone.every(Boolean) && removed({ kind: 'undefine', host: slot.host, id }, !domain))
    finish(pass, observed);
}

/** Deletes its Node, token and DNS records. Returns whether they have gone. */
function removeOffHostResources(pass: Pass, observed: ObservedWorker): boolean {
  const { worker, subject, node } = observed;
  const removed = (effect: Effect, invisible = true): boolean =>
    pass.ensure(subject, effect, invisible, { variant: REMOVAL });
  const entry = dnsEntryOf(pass, worker);
  return [
    removed({ kind: 'deleteNode', name: worker.slot.name, providerID: providerIdOf(worker.id) }, !node) &&
      forgetNodePassword(pass, observed, REMOVAL),
    removed({ kind: 'deleteToken', id: worker.tokenId }),
    !entry || removed({ kind: 'withdrawDns', entry }),
  ].every(Boolean);
}

/** Removes a worker whose host was forgotten. Whatever is on that host stays there. */
export function planForgottenWorker(pass: Pass, observed: ObservedWorker): void {
  const { id, slot } = observed.worker;
  // This needs no power controller. An install job left in place would erase the disk at the machine's next network
  // boot.
  const withdrawn =
    !pass.config.machines.has(slot.host) ||
    pass.once(observed.subject, { kind: 'deleteVolumes', host: slot.host, id });
  if (removeOffHostResources(pass, observed) && withdrawn)
    dropWorker(pass, observed, 'forgotten with its host; its name and addresses are free');
}

/** Sends it back to draining if it has come into use since it was found empty. */
function drainAgain(
  pass: Pass,
  observed: ObservedWorker,
  removal: Removal,
  { node, pods, pinned }: LiveWorkerState,
): boolean {
  const left = podsToWaitFor(observed.worker, removal.at, pods);
  const serving = node?.ready && isActive(observed.domain) && left.length > 0;
  if (pinned.length === 0 && (!serving || isDrainTimeoutForced(pass, observed, removal))) return false;
  const event = eventFor(
    observed.subject,
    'InUseAgain',
    'it has come into use, so it is drained first',
    'Warning',
  );
  updateWorker(pass, observed, { removal: { ...removal, stage: 'draining' } }, event);
  return true;
}

function finish(pass: Pass, observed: ObservedWorker): void {
  const { subject, worker } = observed;
  const kept = pass.world.outcomes.get(subject.key, 'deleteVolumes')?.result ?? [];
  const warn = (reason: string, message: string): number =>
    pass.events.push(eventFor(subject, reason, message, 'Warning'));
  if (kept.length > 0) warn('VolumesKept', `kept ${kept.join(', ')}, which something else uses`);
  if (worker.slot.fqdn !== null && !pass.config.dns)
    warn('DnsKept', `the config no longer has dns, so remove ${worker.slot.fqdn} by hand`);
  dropWorker(
    pass,
    observed,
    hasRetainedDisks(worker) ? 'removed; its retained disks stay' : 'removed, with its disks',
  );
}
