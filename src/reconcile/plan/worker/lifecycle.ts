import { type AdmittedWorker, isAdmitted, isStandby, type Removal } from '../../../model/formats/worker.ts';
import type { Pass } from '../../pass.ts';
import type { PlanContext } from '../context.ts';
import { isForgotten, isStoppedByForce } from '../host/state.ts';
import { planStopped } from '../host/stopped-host.ts';
import { ensureToken, revokeToken } from '../join-tokens.ts';
import { planOnMachine, planOnUnreachableMachine } from '../physical-machines.ts';
import { planReboot, planRepair } from '../pool/repair.ts';
import { keepForSuccessor } from '../preflight/keep-worker.ts';
import { planUpdate } from '../update/steps.ts';
import { planAdmission } from './admit-to-host.ts';
import { planDrain } from './drain.ts';
import { ensureDns, ensureDomain, ensureReservations, ensureRunning } from './ensure-vm.ts';
import { planFailed, planJoining } from './join.ts';
import { planLease } from './lease.ts';
import { planNode } from './node.ts';
import {
  dropWorker,
  isActive,
  lacksRootDisk,
  type ObservedWorker,
  reportUnreachable,
  startRemoval,
} from './observed-worker.ts';
import { planParking, planWaking } from './park-and-wake.ts';
import { planProvisioning } from './provision.ts';
import { ensureSshKeys } from './ssh-keys.ts';
import { planForgottenWorker, planTeardown } from './teardown.ts';

/** Plans the next step in one worker's lifecycle. */
export function planWorker(pass: Pass, context: PlanContext, observed: ObservedWorker): void {
  const { worker, subject, host } = observed;
  if (!isAdmitted(worker)) {
    if (worker.removal) dropWorker(pass, observed, 'removed before it was started');
    else if (isStandby(worker) && context.waking.has(worker.slot.host))
      pass.setActivity(subject, 'BootQueue', 'waiting for a woken worker to settle');
    else planAdmission(pass, context.allocator, observed, context.capacities.get(worker.slot.host));
    return;
  }
  if (isForgotten(pass, worker.slot.host, worker.id)) return planForgottenWorker(pass, observed);
  if (worker.provisionedAt !== null && worker.removal?.stage !== 'deleting') planToken(pass, observed);
  if (!host || host.shuttingDown) {
    if (!worker.removal) planNode(pass, observed, observed.hostStopped || worker.update !== undefined);
    if (observed.hostStopped)
      pass.setActivity(subject, 'HostStopped', `${worker.slot.host} is stopped, and cannot be reached`);
    else reportUnreachable(pass, subject, worker.slot.host);
    return planOnUnreachableMachine(pass, observed, worker);
  }
  if (worker.removal?.stage !== 'deleting') planLease(pass, context.allocator, observed);
  if (observed.changed) return;
  // Even a removal waits for a change that is under way: its drain may be blocked, and leave the worker half changed.
  const { update, removal } = worker;
  const overruled =
    removal?.force || removal?.stage === 'deleting' || (observed.hostStopped && update?.stage !== 'draining');
  if (update && !overruled) return planUpdate(pass, context, observed, worker, update);
  if (keepForSuccessor(pass, context.allocator, observed)) return;
  if (worker.removal?.stage === 'deleting') return planTeardown(pass, observed, worker, worker.removal);
  // It was found running on a physical machine whose entry in the machine store does not have it yet.
  if (host.machine && worker.joinedAt !== null && !observed.domain)
    return void ensureDomain(pass, observed, worker);
  const inService = worker.provisionedAt !== null && !worker.removal && !worker.failure && !isStandby(worker);
  // A forced stop does not wait for the drain of a removal either, which goes on once the worker is off.
  const cutShort = worker.removal && isActive(observed.domain) && isStoppedByForce(pass, worker.slot.host);
  if (observed.hostStopped && (inService || cutShort)) return planStopped(pass, observed, worker);
  const idle = observed.paused || worker.removal || worker.failure;
  if (idle && observed.domain) ensureDomain(pass, observed, worker);
  if (observed.paused) {
    ensureSshKeys(pass, observed);
    if (!worker.removal) planNode(pass, observed, false);
    if (worker.removal || observed.readySince === null)
      pass.setActivity(subject, 'Paused', 'its pool is paused');
    return;
  }
  if (worker.removal) return planRemoval(pass, context, observed, worker, worker.removal);
  if (worker.provisionedAt === null) return planProvisioning(pass, context.allocator, observed, worker);
  if (worker.failure) return planFailed(pass, observed, worker, worker.failure.at);
  if (isStandby(worker)) return planParking(pass, context.allocator, observed, worker);
  planActive(pass, context, observed, worker);
}

/** The token lives from provisioning, or from waking, until the worker has joined, failed or been told to go. */
function planToken(pass: Pass, observed: ObservedWorker): void {
  const { joinedAt, failure, removal } = observed.worker;
  if (
    joinedAt !== null ||
    observed.node ||
    failure ||
    removal ||
    observed.hostStopped ||
    isStandby(observed.worker)
  )
    revokeToken(pass, observed);
  else ensureToken(pass, observed);
}

function planRemoval(
  pass: Pass,
  context: PlanContext,
  observed: ObservedWorker,
  worker: AdmittedWorker,
  removal: Removal,
): void {
  planDrain(pass, observed, removal);
  if (worker.joinedAt === null || lacksRootDisk(observed) || observed.hostStopped) return;
  // A drain can be blocked for days, and the worker serves meanwhile. One that is off stays off, if that lets the
  // drain finish.
  const { blockers, domain } = observed;
  if (!pass.cluster || domain?.state === 'saved' || blockers.some(({ kind }) => kind === 'volume')) {
    if (!domain) ensureDomain(pass, observed, worker);
    ensureRunning(pass, observed, worker);
  }
  if (blockers.length > 0) {
    ensureReservations(pass, context.allocator, observed);
    ensureDns(pass, observed);
    ensureSshKeys(pass, observed);
  }
}

function planActive(
  pass: Pass,
  context: PlanContext,
  observed: ObservedWorker,
  worker: AdmittedWorker,
): void {
  const { domain, host, subject } = observed;
  if (!domain && !host?.storage) return ensureRunning(pass, observed, worker);
  if (lacksRootDisk(observed) && (!domain || worker.poweredOnAt === null)) {
    if (!worker.protected) return startRemoval(pass, observed, 'lost', 'its disk is gone');
    return pass.setActivity(subject, 'Lost', 'its disk is gone, and it is protected from removal', true);
  }
  if (worker.reboot?.stage === 'stopping') return planReboot(pass, observed, worker.reboot.at);
  if (worker.joinedAt === null && worker.spec.standby) planWaking(pass, observed, worker);
  if (host?.machine) planOnMachine(pass, observed, worker, host.machine);
  if (observed.changed) return;
  if (worker.joinedAt === null) planJoining(pass, observed);
  else planRepair(pass, context, observed);
  ensureSshKeys(pass, observed);
  if (observed.changed) return;

  ensureDomain(pass, observed, worker);
  ensureRunning(pass, observed, worker);
  ensureReservations(pass, context.allocator, observed);
  ensureDns(pass, observed);
  planNode(pass, observed, false);
  if (!pass.cluster) reportUnreachable(pass, subject, worker.slot.host);
}
