import { isAdmitted } from '../../model/formats/worker.ts';
import { hostStateOf, isForgotten, isStoppedByForce } from '../plan/host/state.ts';
import { drainNode } from '../plan/worker/drain.ts';
import { ensureDns, ensureDomain, ensureReservations, ensureRunning } from '../plan/worker/ensure-vm.ts';
import { keepJournal } from '../plan/worker/journal.ts';
import { planNode } from '../plan/worker/node.ts';
import { isActive, reportUnreachable } from '../plan/worker/observed-worker.ts';
import { ensureSshKeys } from '../plan/worker/ssh-keys.ts';
import { planFirstBoot } from './first-boot.ts';
import { type ObservedControlPlane, type ObservedMember, updateMember } from './observe.ts';
import { type AdmittedMember, ensureKeyVolume, planAdmission, planProvisioning } from './provision.ts';
import { canStop, changeMembership, quorumOf, reliablePeers, votersOf } from './quorum.ts';
import { planRemoval } from './removal.ts';
import { isStopping, stopMember } from './stop.ts';

/** Plans the next step in one member's lifecycle. */
export function planMember(plane: ObservedControlPlane, observed: ObservedMember): void {
  const { pass } = plane;
  const { worker, subject, host, listed, name } = observed;
  if (worker.removal) planRemoval(plane, observed, worker.removal);
  // A drain can be blocked for days, and the member serves meanwhile.
  if (observed.changed || worker.removal?.stage === 'deleting' || worker.removal?.cause === 'lost') return;
  if (isForgotten(pass, worker.slot.host, worker.id)) return;
  if (listed?.learner && observed.etcd && !worker.removal)
    changeMembership(plane, { kind: 'promote', id: listed.id }, name);
  if (!host || host.shuttingDown) {
    if (observed.hostStopped)
      pass.setActivity(subject, 'HostStopped', `${worker.slot.host} is stopped, and cannot be reached`);
    else reportUnreachable(pass, subject, worker.slot.host);
  } else if (!isAdmitted(worker)) {
    if (!worker.removal) planAdmission(plane, observed);
  } else if (worker.provisionedAt === null) {
    if (!worker.removal) planProvisioning(plane, observed, worker);
  } else if (worker.reboot?.stage === 'stopping') planStopping(plane, observed, worker, worker.reboot.at);
  else if (!observed.hostStopped || !planOnStoppedHost(plane, observed, worker))
    keepRunning(plane, observed, worker);
}

export function keepRunning(
  plane: ObservedControlPlane,
  observed: ObservedMember,
  worker: AdmittedMember,
): void {
  const { pass, context } = plane;
  if (worker.joinedAt === null) planFirstBoot(plane, observed);
  if (worker.failure && !observed.changed) keepJournal(pass, observed);
  if (observed.serving || worker.failure) ensureSshKeys(pass, observed);
  if (observed.changed) return;
  // At its first start, its mark must already say that its disk may hold data.
  const marked = ensureDomain(pass, observed, worker);
  if (!observed.diskLost && (marked || worker.poweredOnAt !== null)) ensureRunning(pass, observed, worker);
  ensureKeyVolume(plane, observed);
  ensureReservations(pass, context.allocator, observed);
  // A DNS server that is slow or down must not keep a member from starting.
  if (isActive(observed.domain))
    ensureDns(pass, { ...observed, subject: { ...observed.subject, key: `${worker.id}/dns` } });
  const draining = worker.removal || (observed.hostStopped && isSpare(plane, observed));
  // While no API server serves, a patch could only fail.
  if (!draining && plane.members.some(({ serving }) => serving)) planNode(pass, observed, false);
}

/** The first half of a reboot, or the end of a host's stop. `keepRunning` starts the member again. */
function planStopping(
  plane: ObservedControlPlane,
  observed: ObservedMember,
  worker: AdmittedMember,
  at: number,
): void {
  const { pass } = plane;
  const variant = `reboot/${at}`;
  const recovered = !observed.hostStopped && observed.serving && observed.node?.ready;
  if (!isStopping(plane, observed, variant) && plane.current && (recovered || !canStop(plane, observed)))
    return updateMember(pass, observed, { reboot: undefined });
  ensureDomain(pass, observed, worker);
  if (stopMember(plane, observed, variant))
    updateMember(pass, observed, {
      reboot: observed.hostStopped ? undefined : { at: pass.now, stage: 'done' },
    });
}

/** Whether the members on hosts that are not stopped have a quorum. */
function isSpare(plane: ObservedControlPlane, observed: ObservedMember): boolean {
  const elsewhere = reliablePeers(plane, observed).filter(
    ({ worker }) => hostStateOf(plane.pass, worker.slot.host) !== 'stopped',
  );
  return elsewhere.length >= quorumOf(votersOf(plane).length) && elsewhere.some(({ serving }) => serving);
}

/** A member stops with its host's workers only if etcd can spare it. Returns whether it is to be left off. */
function planOnStoppedHost(
  plane: ObservedControlPlane,
  observed: ObservedMember,
  worker: AdmittedMember,
): boolean {
  const { pass } = plane;
  const { subject, domain } = observed;
  const { host } = worker.slot;
  if (!isActive(domain) && !domain?.autostart && worker.poweredOnAt !== null) {
    ensureDomain(pass, observed, worker);
    pass.setActivity(subject, 'HostStopped', `it is off until \`drover host start ${host}\``);
    return true;
  }
  if (worker.removal) return false;
  if (!isSpare(plane, observed)) {
    pass.setActivity(
      subject,
      'NeededForQuorum',
      `it runs on, since etcd needs it. It stops when ${host} shuts down, and starts with it`,
    );
    return false;
  }
  const since = pass.world.records.hosts.get(host)?.since ?? pass.now;
  const drained = isStoppedByForce(pass, host) || !observed.serving || drainNode(pass, observed, since);
  if (drained && !observed.changed && plane.confirmed())
    updateMember(pass, observed, { reboot: { at: pass.now, stage: 'stopping' } }, [
      'Stopping',
      `stopping it, since ${host} is stopped`,
    ]);
  return observed.changed;
}
