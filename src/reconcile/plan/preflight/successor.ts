import type { FailureInfo } from '../../../common/fault.ts';
import { MAX_SKEW } from '../../../common/kubernetes/version.ts';
import type { PoolConfig } from '../../../config/config.ts';
import { hasRetainedDisk } from '../../../config/validate/hardware.ts';
import { isStandby, type Worker } from '../../../model/formats/worker.ts';
import type { Activity, Pass } from '../../pass.ts';
import { availableHosts, hostStateOf, isConnecting, unavailableReason } from '../host/state.ts';
import { systemSubject } from '../installation.ts';
import type { SlotAllocator } from '../placement/names-and-addresses.ts';
import { hasRetainedDisks } from '../placement/retained-disks.ts';
import type { ObservedWorker } from '../worker/observed-worker.ts';
import { deletionObstacle, hostObstacle, isFreshlyChecked } from './host-needs.ts';
import { type RoomQuery, roomWithout } from './room.ts';

// Prove the new before touching the old: no worker is removed for a change until its successor can be made.

export const waiting = (message: string): Activity => ({ reason: 'Checking', message, stuck: false });
const stuck = (failure: FailureInfo): Activity => ({ ...failure, stuck: true });

/**
 * Why this worker's successor could not be made if the worker went now. With `final`, for a step that cannot be
 * undone, what was polled must also be fresh. `repair` is final too.
 */
export function preflight(
  pass: Pass,
  allocator: SlotAllocator,
  { worker, pool }: ObservedWorker,
  when?: 'final' | 'repair',
): Activity | undefined {
  if (!pool) return undefined;
  const peers = [...pass.world.records.workers.values()].filter(
    (each) =>
      each.slot.pool === pool.name && each.role === worker.role && each.id !== worker.id && !each.absent,
  );
  const size = isStandby(worker) ? pool.standby : (pass.poolRecord(pool.name)?.replicas ?? 0);
  const staying = peers.filter(({ spec, removal, failure }) => spec && !removal && !failure);
  if (size === 0 || staying.filter(({ joinedAt }) => joinedAt !== null).length >= size) return undefined;

  const bound = hasRetainedDisks(worker) && hasRetainedDisk(pool) && pool.hosts.includes(worker.slot.host);
  const candidates = bound ? [worker.slot.host] : pool.hosts;
  const open = availableHosts(pass, pool).filter((host) => candidates.includes(host));
  const obstacles = open.map((host) => hostObstacle(pass, pool, host));
  const hosts = open.filter((_, index) => !obstacles[index]);
  const connecting = pool.hosts.find((host) => isConnecting(pass, host));
  if (connecting) return waiting(`connecting to ${connecting}`);
  const shared = sharedObstacle(pass, pool, worker);
  if (shared) return shared;
  // A successor that takes over retained disks has no need to look for others.
  const hidden = !bound && allocator.diskIndex.unknownReason(pool);
  if (hidden) return stuck(hidden);
  // Room is asked only for a worker that may be serving. Any other gives room back and loses nothing by a wait.
  const serves = worker.joinedAt !== null && when !== 'repair';
  const limit = serves ? size - staying.length : 0;
  const obstacle =
    hosts.length === 0
      ? (obstacles[0] ?? noHost(pass, candidates))
      : roomObstacle(pass, allocator, { pool, hosts, predecessor: worker, limit }, peers);
  // A host that is still getting its image may turn out to do.
  if (obstacle) return obstacles.find((each) => each?.stuck === false) ?? obstacle;
  const inherits = bound || (worker.spec?.devices !== undefined && pool.devices.length > 0);
  const undeletable = inherits ? deletionObstacle(pass, worker.slot.host, when && 'final') : undefined;
  if (undeletable || !when) return undeletable;
  const fresh = [...hosts.map((host) => isFreshlyChecked(pass, pool, host)), isDnsFresh(pass)];
  return fresh.every(Boolean) ? undefined : waiting('checking that its successor can be made');
}

/** What would stop a successor on every host. */
function sharedObstacle(pass: Pass, pool: PoolConfig, { spec }: Worker): Activity | undefined {
  if (!pass.cluster) return waiting('waiting for the cluster');
  const tooOld = skewObstacle(pool, spec, pass.cluster.facts.version);
  if (tooOld) return tooOld;
  const dns = needsDns(pass) && pass.world.outcomes.get(systemSubject('dns').key, 'checkDns')?.failure;
  if (dns)
    return stuck({ reason: dns.reason, message: `its DNS records could not be published: ${dns.message}` });
  return pass.cluster.rbacIntact ? undefined : waiting('binding the roles of join tokens');
}

export function skewObstacle(
  { version }: PoolConfig,
  spec: Worker['spec'],
  server: string,
): Activity | undefined {
  const minor = (each: string): number => Number(each.split('.')[1]);
  if (!version || version === spec?.version || minor(server) - minor(version) <= MAX_SKEW) return undefined;
  const message = `its version ${version} is over ${MAX_SKEW} minor versions behind the API server's ${server}`;
  return stuck({ reason: 'VersionTooOld', message });
}

/** With `dns.serve` a successor's record is all that its name needs, even while drover cannot listen. */
function needsDns({ config }: Pass): boolean {
  return config.dns !== undefined && !config.dns.serve;
}

/** A reload expires the check, so an answer about the old server or key does not count. */
function isDnsFresh(pass: Pass): boolean {
  return !needsDns(pass) || Boolean(pass.succeeded(systemSubject('dns'), 'checkDns')?.endedAt);
}

function noHost(pass: Pass, hosts: readonly string[]): Activity {
  const reason = hosts.some((host) => hostStateOf(pass, host) === 'active')
    ? 'HostUnreachable'
    : 'NoActiveHost';
  return stuck({
    reason,
    message: hosts.map((host) => `${host} ${unavailableReason(pass, host)}`).join('; '),
  });
}

/** The worker may go if all that the pool then lacks would fit, or at least one more than fits without its going. */
function roomObstacle(
  pass: Pass,
  allocator: SlotAllocator,
  query: RoomQuery,
  peers: readonly Worker[],
): Activity | undefined {
  if (query.limit <= 0) return undefined;
  const gone = peers.filter(({ spec, removal, failure }) => !spec || removal || failure);
  const { count, shortage } = roomWithout(pass, allocator, query, [...gone, query.predecessor]);
  if (count >= query.limit || count > roomWithout(pass, allocator, query, gone).count) return undefined;
  return shortage && stuck(shortage);
}
