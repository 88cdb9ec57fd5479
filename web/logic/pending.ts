import type { HostResource, WorkerResource } from '../../src/model/formats/api-resources.ts';
import { conditionOf, trueConditionOf } from './phases.ts';

// What is still to be done to a worker, and so can be called off.

/** Once the drain has ended, the restart goes through. */
function isDrainingFor(worker: WorkerResource, reason: 'Reboot' | 'InPlace'): boolean {
  return (
    trueConditionOf(worker, 'Updating')?.reason === reason &&
    conditionOf(worker, 'Ready')?.reason !== 'Restarting'
  );
}

export function awaitsReboot(worker: WorkerResource): boolean {
  return Boolean(trueConditionOf(worker, 'RebootPending')) || isDrainingFor(worker, 'Reboot');
}

export function awaitsRoll(worker: WorkerResource): boolean {
  return (
    Boolean(trueConditionOf(worker, 'ReplacementPending') ?? trueConditionOf(worker, 'UpdatePending')) ||
    trueConditionOf(worker, 'Draining')?.reason === 'Roll' ||
    isDrainingFor(worker, 'InPlace')
  );
}

export function isLeaving({ phase }: WorkerResource): boolean {
  return phase === 'Draining' || phase === 'Deleting';
}

/** Why it cannot be rebooted, if it cannot. */
export function rebootObstacle(worker: WorkerResource, stoppedHosts: readonly string[]): string | false {
  const { name, host } = worker;
  if (isLeaving(worker)) return `${name} is being removed`;
  if (worker.standby) return `${name} is a standby, and is not running`;
  if (!trueConditionOf(worker, 'Joined')) return `${name} has not joined`;
  if (stoppedHosts.includes(host)) return `${name} is off until ${host} is started`;
  return worker.phase === 'Updating' && `${name} is already being restarted`;
}

export function stoppedAmong(hosts: readonly HostResource[]): string[] {
  return hosts.flatMap(({ name, state }) => (state === 'stopped' ? name : []));
}
