// Says what a request would do, by making it on a copy of the records and running the planner there.
import type { ActionPreview, ActionRequest } from '../../model/formats/action-preview.ts';
import { isStandby, type Worker } from '../../model/formats/worker.ts';
import { hasNoSuccessor } from '../plan/placement/retained-disks.ts';
import type { Plan } from '../plan/plan.ts';
import { wantsReplacing } from '../plan/pool/rolling-update.ts';
import { stallsIn } from '../plan/pool/size.ts';
import { dueSettings, whyHalted } from '../plan/update/queue.ts';
import { isActive, type ObservedWorker } from '../plan/worker/observed-worker.ts';
import type { World } from '../world.ts';
import { cancelRoll, keepWorker } from './call-off.ts';
import { changeHost } from './hosts.ts';
import { isRolled, planOnCopy } from './plan-on-copy.ts';
import {
  combine,
  deleteWorker,
  pause,
  protect,
  type RecordChanges,
  replaceWorker,
  roll,
  scale,
  workerNamed,
} from './pools-and-workers.ts';
import { reboot } from './reboot.ts';

type Fate = 'removes' | 'replaces' | 'restarts' | 'stops' | { why: string };

interface Trial {
  changes: RecordChanges;
  /** What becomes of a worker that the request is about. */
  fateOf(observed: ObservedWorker, plan: Plan): Fate | undefined;
  /** Whether it is about a worker or member, going by its record from before. */
  concerns(vm: Worker): boolean;
}

/** Refuses what the request itself would refuse. */
export function previewAction(world: World, request: ActionRequest): ActionPreview {
  const { changes, concerns, fateOf } = trialOf(world, request);
  const { last } = planOnCopy(world, changes.writes);
  const after = new Map(last.observedWorkers.map((observed) => [observed.worker.id, observed]));
  const fates = new Map<Worker, Fate | undefined>();
  for (const worker of world.records.workers.values()) {
    const observed = after.get(worker.id);
    // A request can also cost a worker that it is not about, such as a successor that is no longer needed.
    const isSurplus = !worker.removal && (!observed || observed.worker.removal?.cause === 'scaleDown');
    if (isSurplus) fates.set(worker, 'removes');
    else if (observed && concerns(worker)) fates.set(worker, fateOf(observed, last));
  }
  for (const member of last.controlPlane?.members ?? [])
    if (world.records.members.has(member.worker.id) && concerns(member.worker))
      fates.set(member.worker, memberFate(member, last));

  const preview: ActionPreview = {
    removes: [],
    replaces: [],
    restarts: [],
    stops: [],
    keeps: [],
    warnings: [],
  };
  const affected = [...fates]
    .flatMap(([{ slot }, fate]) => (fate ? { ...slot, fate } : []))
    .sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }));
  for (const { name, fate } of affected) {
    if (typeof fate === 'string') preview[fate].push(name);
    else preview.keeps.push({ name, ...fate });
  }
  const moved = affected.filter(({ fate }) => typeof fate === 'string');
  const hosts = new Set([...fates.keys()].map(({ slot }) => slot.host));
  const unseen = [...hosts].filter((host) => !last.pass.host(host));
  if (!world.cluster.known) unseen.push('the cluster');
  preview.warnings = [
    ...changes.events.flatMap(({ type, message }) => (type === 'Warning' ? message : [])),
    ...[...new Set(moved.map(({ pool }) => pool))].flatMap((pool) => holdUps(last, pool)),
    ...unseen.map((name) => `${name} cannot be seen, so more may change than is listed`),
  ];
  return preview;
}

function trialOf(world: World, request: ActionRequest): Trial {
  const { name } = request;
  const inPool = ({ slot }: Worker): boolean => slot.pool === name;
  const onHost = ({ slot }: Worker): boolean => slot.host === name;
  const itself = ({ slot }: Worker): boolean => slot.name === name;
  const plain = { force: false, cancel: false };
  const ofWorker = (changes: RecordChanges): Trial => ({
    changes: asIfResumed(world, workerNamed(world, name).slot.pool, changes),
    concerns: itself,
    fateOf: removalFate,
  });
  switch (request.action) {
    case 'rollPool':
      return request.cancel
        ? { changes: cancelRoll(world, name), concerns: inPool, fateOf: rollFate }
        : {
            changes: roll(world, name, request.all),
            concerns: (worker) => inPool(worker) && !worker.removal,
            fateOf: rollFate,
          };
    case 'resumePool':
      return { changes: pause(world, name, false), concerns: inPool, fateOf: resumeFate };
    case 'rebootPool':
      return { changes: reboot(world, 'pool', name, plain), concerns: inPool, fateOf: rebootFate };
    case 'rebootWorker':
      return { changes: reboot(world, 'worker', name, plain), concerns: itself, fateOf: rebootFate };
    case 'keepWorker':
      return { changes: keepWorker(world, name), concerns: itself, fateOf: () => undefined };
    case 'scalePool': {
      const changes = asIfResumed(world, name, scale(world, name, request.replicas));
      return { changes, concerns: inPool, fateOf: scaleFate };
    }
    case 'deleteWorker':
      return ofWorker(deleteWorker(world, name, { shrink: request.shrink, force: false }));
    case 'replaceWorker':
      return ofWorker(replaceWorker(world, name));
    case 'protectWorker':
    case 'unprotectWorker':
      return ofWorker(protect(world, name, request.action === 'protectWorker'));
    case 'stopHost':
      return { changes: changeHost(world, name, 'stop', request.force), concerns: onHost, fateOf: stopFate };
    case 'startHost':
      return { changes: changeHost(world, name, 'start'), concerns: onHost, fateOf: replacementFate };
    case 'evacuateHost':
      return { changes: changeHost(world, name, 'evacuate'), concerns: onHost, fateOf: evacuationFate };
  }
}

/** The planner chooses nobody in a paused pool, so the request is tried as if that were resumed now. */
function asIfResumed(world: World, name: string, changes: RecordChanges): RecordChanges {
  const pool =
    changes.writes.findLast((write) => write.kind === 'putPool')?.pool ?? world.records.pools.get(name);
  if (!pool?.paused) return changes;
  const message = `${name} is paused, so this is what would happen if it were resumed now`;
  return combine(changes, {
    writes: [{ kind: 'putPool', pool: { ...pool, paused: false } }],
    events: [{ type: 'Warning', kind: 'pool', name, reason: 'Paused', message }],
  });
}

function scaleFate({ worker }: ObservedWorker, { stalls }: Plan): Fate | undefined {
  const isTooMany = stalls.get(worker.slot.pool)?.size?.reason === 'Protected';
  return isTooMany && worker.protected ? { why: 'it is protected' } : undefined;
}

function removalFate(observed: ObservedWorker): Fate | undefined {
  const { removal } = observed.worker;
  if (removal) return hasNoSuccessor(removal) ? 'removes' : 'replaces';
  return replacementFate(observed);
}

function replacementFate(observed: ObservedWorker): Fate | undefined {
  const { worker, pinned, hostStopped } = observed;
  if (isRolled(observed)) return 'replaces';
  if (worker.removal || !wantsReplacing(observed)) return undefined;
  if (worker.protected) return { why: 'it is protected' };
  if (pinned.length > 0) return { why: 'a volume has its data there' };
  if (hostStopped) return { why: `${worker.slot.host} is stopped` };
  // It is still being made, or has failed, and the roll takes it after that.
  return 'replaces';
}

function rollFate(observed: ObservedWorker, { pass }: Plan): Fate | undefined {
  const isChanged = dueSettings(observed).length > 0 && !whyHalted(pass, observed.worker.slot.pool);
  return replacementFate(observed) ?? (isChanged ? 'restarts' : undefined);
}

function evacuationFate(observed: ObservedWorker): Fate | undefined {
  if (!observed.pool) return { why: 'its pool has left the config' };
  return isStandby(observed.worker) ? 'replaces' : replacementFate(observed);
}

function resumeFate(observed: ObservedWorker, plan: Plan): Fate | undefined {
  const { removal, rebootRequest } = observed.worker;
  if (removal) return removal.cause === 'scaleDown' || removal.shrinks ? 'removes' : 'replaces';
  return rollFate(observed, plan) ?? (rebootRequest ? 'restarts' : undefined);
}

function rebootFate({ worker, hostStopped }: ObservedWorker): Fate | undefined {
  if (worker.removal || isStandby(worker)) return undefined;
  if (hostStopped) return { why: `${worker.slot.host} is stopped` };
  if (worker.joinedAt === null) return { why: 'it has not joined' };
  return worker.rebootRequest || worker.update ? 'restarts' : undefined;
}

function stopFate({ worker, domain, host }: ObservedWorker): Fate | undefined {
  const mayRun = host ? isActive(domain) : worker.poweredOnAt !== null && !isStandby(worker);
  if (!mayRun) return undefined;
  return isStandby(worker) && worker.removal ? 'replaces' : 'stops';
}

function memberFate(member: ObservedWorker, { pass }: Plan): Fate | undefined {
  if (member.hostEvacuated) return 'replaces';
  if (!member.hostStopped) return undefined;
  const isNeeded = pass.activities.get(member.subject.key)?.reason === 'NeededForQuorum';
  return isNeeded ? { why: 'etcd needs it for its quorum' } : stopFate(member);
}

function holdUps({ pass, stalls }: Plan, pool: string): string[] {
  if (pass.poolRecord(pool)?.paused) return [`${pool} is paused, so its workers wait until it is resumed`];
  // The workers that a roll or a scale-down leaves out are among `keeps`.
  return stallsIn(stalls.get(pool)).flatMap(({ reason, message }) =>
    reason === 'KeptBack' || reason === 'Protected' ? [] : `pool ${pool}: ${message}`,
  );
}
