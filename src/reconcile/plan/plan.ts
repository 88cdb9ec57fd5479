import { type FailureInfo, messageOf } from '../../common/fault.ts';
import { pluralize } from '../../common/text.ts';
import { isVmId, vmsIn } from '../../model/formats/records.ts';
import { isStandby } from '../../model/formats/worker.ts';
import { planAutoscale } from '../autoscale/autoscale.ts';
import { AUTOSCALER_SUBJECT, TIMER_PREFIX } from '../autoscale/snapshot.ts';
import { CONTROL_PLANE_SUBJECT, type ObservedControlPlane } from '../control-plane/observe.ts';
import { planControlPlane } from '../control-plane/plan.ts';
import { Pass, type PlanningError } from '../pass.ts';
import type { World } from '../world.ts';
import { marksOnHosts, planAdoption } from './adoption.ts';
import { planFirewalls } from './firewall/filters.ts';
import { planImages } from './host/images.ts';
import { planNatNetworks } from './host/nat-networks.ts';
import { planOrphanedDomains } from './host/orphaned-domains.ts';
import { rememberDisks } from './host/remembered-disks.ts';
import { planClaim, planInstallation } from './installation.ts';
import { planSharedAndStrayTokens } from './join-tokens.ts';
import { planStrayNodes } from './physical-machines.ts';
import { HostCapacity } from './placement/capacity.ts';
import { rememberFixedNames } from './placement/fixed-slots.ts';
import { SlotAllocator } from './placement/names-and-addresses.ts';
import { strandedDisks, strandedVolumes } from './placement/retained-disks.ts';
import { planAbsence } from './pool/absent-workers.ts';
import { planPoolDnsNames } from './pool/dns-names.ts';
import { planDnsProvider } from './pool/dns-provider.ts';
import { repairPause } from './pool/repair.ts';
import { planSchedules } from './pool/schedule.ts';
import { type PoolStalls, planSize } from './pool/size.ts';
import { planStandbys } from './pool/standbys.ts';
import { planPoolRecords, poolSubject } from './pool/sync-with-config.ts';
import { planHostChecks } from './preflight/host-needs.ts';
import { planUpdates } from './update/queue.ts';
import { recordMilestones } from './worker/join.ts';
import { planWorker } from './worker/lifecycle.ts';
import { type ObservedWorker, observeWorkers } from './worker/observed-worker.ts';
import { wakingHosts } from './worker/park-and-wake.ts';
import { warnOfSshKeys } from './worker/ssh-keys.ts';

/** The records to write and the effects to run, with what the planner observed on the way. */
export interface Plan {
  pass: Pass;
  observedWorkers: ObservedWorker[];
  capacities: Map<string, HostCapacity>;
  /** By pool. */
  stalls: Map<string, PoolStalls>;
  repairPause: string | undefined;
  /** Undefined unless drover runs a control plane that has keys. */
  controlPlane?: ObservedControlPlane;
  /** The subjects that were left out because planning them threw. */
  errors: PlanningError[];
}

/**
 * Like `plan`, but an exception costs only the worker or pool whose step threw it. The pass that it interrupted is
 * discarded and made again without that subject's steps, so nothing half-planned is kept.
 */
export function planIsolatingErrors(world: World): Plan {
  const errors = new Map<string, PlanningError>();
  const timers = new Map<string, number>();
  for (;;) {
    const known = errors.size;
    const result = plan(world, errors);
    if (errors.size === known) {
      for (const [key, since] of timers) result.pass.timers.set(key, since);
      for (const error of errors.values()) showError(result, error);
      return result;
    }
    // A failed subject's timers run on, or an error that follows a timeout would come and go.
    for (const [key, since] of result.pass.timers) {
      const owner = key.startsWith(TIMER_PREFIX) ? AUTOSCALER_SUBJECT.key : key.slice(0, key.indexOf('/'));
      if (errors.has(owner)) timers.set(key, since);
    }
  }
}

export function describeError({ error }: PlanningError): string {
  return `planning failed, which is a bug in drover: ${messageOf(error)}`;
}

function showError(result: Plan, failed: PlanningError): void {
  const { subject } = failed;
  const [reason, message] = ['PlanningFailed', describeError(failed)];
  result.errors.push(failed);
  if (subject.kind === 'pool') result.stalls.set(subject.name, { size: { reason, message } });
  else result.pass.setActivity(subject, reason, message, true);
}

/**
 * Makes every decision, and has no side effects. A worker whose record the plan rewrites gets no effect in it, so a
 * decision is always durable before it is acted on; the caller commits the writes and plans again. Exceptions reach
 * the caller, unless `errors` is given to collect them.
 */
export function plan(world: World, errors?: Map<string, PlanningError>): Plan {
  const pass = new Pass(world, errors);
  const observedWorkers = observeWorkers(pass);
  const result: Plan = {
    pass,
    observedWorkers,
    capacities: capacitiesOf(pass),
    stalls: new Map(),
    repairPause: repairPause(pass, observedWorkers),
    errors: [],
  };
  planClaim(pass);
  if (pass.fatal) return result;
  planInstallation(pass);
  planImages(pass);
  planNatNetworks(pass);

  planPoolRecords(pass, observedWorkers);
  planSchedules(pass);
  planDnsProvider(pass, observedWorkers);
  const marks = marksOnHosts(pass);
  const adopting = planAdoption(pass, marks, observedWorkers);
  const allHostsReachable = [...world.hosts.values()].every(({ known }) => known);
  planSharedAndStrayTokens(pass, allHostsReachable && adopting.size === 0);

  if (adopting.size === 0) planStrayNodes(pass);
  planOrphanedDomains(pass);

  const allocator = new SlotAllocator(pass, result.capacities);
  allocator.planProbes();
  // Before the workers, so that members get room first.
  result.controlPlane = pass.isolate(CONTROL_PLANE_SUBJECT, () =>
    planControlPlane(pass, { allocator, capacities: result.capacities, marks }),
  );
  const context = {
    allocator,
    capacities: result.capacities,
    repairPause: result.repairPause,
    waking: wakingHosts(pass, observedWorkers),
  };
  const byPool = new Map<string, ObservedWorker[]>([...world.records.pools.keys()].map((name) => [name, []]));
  const standbys = observedWorkers.filter(({ worker }) => isStandby(worker));
  const standbysOf = (pool: string): ObservedWorker[] =>
    standbys.filter(({ worker }) => worker.slot.pool === pool);
  for (const observed of observedWorkers) {
    if (!isStandby(observed.worker)) byPool.get(observed.worker.slot.pool)?.push(observed);
    pass.isolate(observed.subject, () => {
      // While a hypervisor is unreachable, the mark there may be newer than the record.
      const isCurrent = observed.host || pass.config.machines.has(observed.worker.slot.host);
      if (!observed.changed && isCurrent && observed.worker.spec) recordMilestones(pass, observed);
      if (!observed.changed) planAbsence(pass, observed, result.repairPause);
    });
  }

  pass.isolate(AUTOSCALER_SUBJECT, () => planAutoscale(pass, byPool, result.capacities));
  // A pool that cannot tell which of its workers are up to date might remove the wrong one.
  const held = new Set(
    observedWorkers.flatMap(({ incomplete, worker }) => (incomplete ? worker.slot.pool : [])),
  );
  for (const name of held) {
    const message = 'it is not resized or rolled while one of its workers cannot be planned';
    result.stalls.set(name, { size: { reason: 'PlanningFailed', message } });
  }
  // Sizes come before the workers' own steps, so that one which is not wanted takes no further step.
  const unchangedPools = [...world.records.pools.values()].filter(
    (record) =>
      record === pass.poolRecord(record.name) &&
      !adopting.has(record.name) &&
      !held.has(record.name) &&
      !standbysOf(record.name).some(({ changed }) => changed) &&
      !byPool.get(record.name)?.some(({ changed }) => changed),
  );
  for (const record of unchangedPools) {
    const poolStandbys = standbysOf(record.name);
    const stalls = pass.isolate(poolSubject(record.name), () =>
      planSize(pass, context, record, byPool.get(record.name) ?? [], poolStandbys),
    );
    if (stalls) result.stalls.set(record.name, stalls);
    const own = byPool.get(record.name) ?? [];
    if (own.some(({ changed }) => changed)) continue;
    const roll = pass.isolate(poolSubject(record.name), () => planUpdates(pass, context, record, own));
    if (roll && (roll.reason !== 'Rolling' || !stalls?.roll || stalls.roll.reason === 'KeptBack'))
      result.stalls.set(record.name, { ...stalls, roll });
  }
  // Standbys come after every pool's workers, so that workers get addresses (here) and memory (below) first.
  for (const record of unchangedPools) {
    const standby = pass.isolate(poolSubject(record.name), () =>
      planStandbys(pass, context, record, standbysOf(record.name)),
    );
    if (standby) result.stalls.set(record.name, { ...result.stalls.get(record.name), standby });
  }
  if (adopting.size === 0) planPoolDnsNames(pass, observedWorkers);
  planFirewalls(pass, observedWorkers);
  const workers = observedWorkers.filter(({ worker }) => !isStandby(worker));
  for (const observed of [...workers, ...standbys]) {
    if (observed.changed) continue;
    pass.isolate(observed.subject, () => {
      if (isDrainOnHold(pass, observed, held))
        pass.setActivity(
          observed.subject,
          'DrainOnHold',
          'its drain waits until its pool can be planned again',
        );
      else planWorker(pass, context, observed);
    });
  }

  warnOfSshKeys(pass, [...workers, ...(result.controlPlane?.members ?? [])]);
  planHostChecks(pass);
  rememberDisks(pass);
  rememberFixedNames(pass);

  const rewritten = new Set(
    observedWorkers.flatMap(({ changed, subject }) => (changed ? [subject.key] : [])),
  );
  pass.cancelActions(rewritten);
  for (const host of world.hosts.keys()) pass.warnings.push(...(pass.host(host)?.warnings ?? []));
  pass.warnings.push(
    ...leftoverWarnings(pass, byPool),
    ...strandedVolumes(pass, allocator.diskIndex),
    ...strandedDisks(pass),
  );
  return result;
}

/** Its pool or the autoscaler might have cancelled this drain, had an error not stopped them. */
function isDrainOnHold(pass: Pass, { worker }: ObservedWorker, held: ReadonlySet<string>): boolean {
  const { removal, slot } = worker;
  if (removal?.stage !== 'draining' || removal.force) return false;
  if (removal.cause !== 'roll' && removal.cause !== 'scaleDown') return false;
  if (removal.unneeded && pass.hasFailed(AUTOSCALER_SUBJECT)) return true;
  return held.has(slot.pool) || pass.hasFailed(poolSubject(slot.pool));
}

function capacitiesOf(pass: Pass): Map<string, HostCapacity> {
  const workers = vmsIn(pass.world.records);
  const capacities = new Map<string, HostCapacity>();
  for (const config of pass.config.hosts.values()) {
    const view = pass.hypervisor(config.name);
    if (view) capacities.set(config.name, new HostCapacity(config, view, workers));
  }
  return capacities;
}

/** Warns of pools and volumes that the config and the records do not account for. They are never removed. */
function leftoverWarnings(pass: Pass, byPool: ReadonlyMap<string, ObservedWorker[]>): FailureInfo[] {
  const pools = [...byPool].flatMap(([name, { length }]) => {
    const message =
      `the pool ${name} has left the config, and its ${pluralize(length, 'worker')} keep running. Put it back, ` +
      `or remove them with \`drover scale ${name} 0\``;
    return pass.config.pools.has(name) || length === 0 ? [] : [{ reason: 'PoolNotConfigured', message }];
  });
  const volumes = [...pass.world.hosts.keys()].flatMap((host) => {
    const { storage, domains = [] } = pass.host(host) ?? {};
    const owned = (id: string): boolean =>
      isVmId(pass.world.records, id) || domains.some(({ uuid }) => uuid === id);
    const disks = (storage?.dataDisks ?? []).flatMap(({ retained, owner }) => (retained ? [] : owner));
    const ids = [...new Set([...(storage?.volumes.keys() ?? []), ...disks])].filter((id) => !owned(id));
    const pool = pass.config.hosts.get(host)?.storagePool;
    const message =
      `${host} has volumes of VMs that are gone. Their names in \`virsh vol-list ${pool}\` contain ${ids.join(', ')}; ` +
      `once nothing needs them, remove each with \`virsh vol-delete --pool ${pool} NAME\``;
    return ids.length > 0 ? [{ reason: 'VolumesLeft', message }] : [];
  });
  return [...pools, ...volumes];
}
