import type { FailureInfo } from '../../common/fault.ts';
import { pluralize } from '../../common/text.ts';
import { type PoolConfig, sshUserOf } from '../../config/config.ts';
import type { PoolResource } from '../../model/formats/api-resources.ts';
import type { PoolRecord } from '../../model/formats/records.ts';
import type { Plan } from '../plan/plan.ts';
import { autoscaleFloor } from '../plan/pool/schedule.ts';
import type { Ages } from './ages.ts';
import { type ConditionDraft, draftCondition, withTransitionTimes } from './conditions.ts';
import { scheduleStatus } from './schedule.ts';
import type { WorkerStatus } from './workers.ts';

export function poolStatus(
  plan: Plan,
  ages: Ages,
  record: PoolRecord,
  allWorkers: readonly WorkerStatus[],
  previous: PoolResource | undefined,
): PoolResource {
  const { name, replicas, paused, generation } = record;
  const pool = plan.pass.config.pools.get(name);
  const workers = allWorkers.filter(({ standby }) => !standby);
  const standbys = allWorkers.filter(({ standby }) => standby);
  const wanted = pool?.standby ?? 0;
  const parked = standbys.filter(({ phase }) => phase === 'Standby').length;
  const unknown = workers.filter(({ phase }) => phase === 'Unknown').length;
  const reserve = wanted + standbys.length > 0 && { standby: { wanted, current: standbys.length, parked } };
  const causes = {
    ...causesOf(plan, record, workers),
    ...(reserve && { Refillable: plan.stalls.get(name)?.standby ?? firstStall(standbys) }),
  };
  const drafts = Object.entries(causes).map(
    ([type, cause]): ConditionDraft => draftCondition(type, !cause, cause),
  );
  return {
    name,
    replicas,
    ready: workers.filter(({ phase }) => phase === 'Ready').length,
    ...(unknown > 0 && { unknown }),
    current: workers.filter(({ conditions }) => !conditions.some(({ type }) => type === 'Absent')).length,
    upToDate: workers.filter(({ outOfDate }) => outOfDate.length === 0).length,
    ...reserve,
    ...autoscaleStatus(pool, record),
    ...(record.schedule && { schedule: scheduleStatus(record.schedule) }),
    paused,
    strategy: pool?.rollout.strategy,
    image: pool?.image.name ?? null,
    cpus: pool?.cpus ?? null,
    memory: pool?.memory ?? null,
    sshUser: pool && sshUserOf(pool.image),
    generation,
    blockers: workers.flatMap(({ blockers }) => blockers),
    conditions: withTransitionTimes(ages, `pool/${name}`, drafts, previous?.conditions),
  };
}

function autoscaleStatus(pool: PoolConfig | undefined, record: PoolRecord): Pick<PoolResource, 'autoscale'> {
  if (!pool?.autoscale) return {};
  const { by, min, max } = pool.autoscale;
  return { autoscale: { by, min, max, floor: autoscaleFloor(pool, record) } };
}

function firstStall(workers: readonly WorkerStatus[]): FailureInfo | undefined {
  for (const worker of workers) {
    const cause = worker.conditions.find(({ type }) => type === 'Failed' || type === 'Stalled');
    if (cause) return { reason: cause.reason, message: `${worker.name}: ${cause.message}` };
  }
  return undefined;
}

/** For each of a pool's conditions, why it is not True. */
function causesOf(
  plan: Plan,
  { name, paused }: PoolRecord,
  workers: readonly WorkerStatus[],
): Record<string, FailureInfo | undefined> {
  const { size, roll } = plan.stalls.get(name) ?? {};
  const stalled = (...phases: string[]): FailureInfo | undefined =>
    firstStall(workers.filter(({ phase }) => phases.includes(phase)));
  const inPlace = plan.pass.config.pools.get(name)?.rollout.strategy === 'inPlace';
  const stale = workers.filter(({ outOfDate }) => outOfDate.length > 0);
  const waiting = stale.some(({ phase }) => phase !== 'Draining' && phase !== 'Deleting') && {
    reason: 'OutOfDate',
    message: `${pluralize(stale.length, 'worker')} out of date; \`drover roll ${name}\` ${inPlace ? 'brings them up to date' : 'replaces them'}`,
  };
  const pause = plan.repairPause !== undefined && workers.length > 0;
  return {
    Configured: plan.pass.config.pools.has(name)
      ? undefined
      : { reason: 'PoolNotConfigured', message: 'it has left the config, and its workers keep running' },
    Active: paused
      ? { reason: 'Paused', message: `it is paused; \`drover resume ${name}\` ends that` }
      : undefined,
    Scalable: size ?? stalled('Pending', 'Provisioning', 'Failed'),
    Drainable: stalled('Draining', 'Deleting', 'Updating'),
    UpToDate: roll ?? (waiting || undefined),
    Repairable: pause
      ? { reason: 'RepairPaused', message: `repair is paused: ${plan.repairPause}` }
      : undefined,
  };
}
