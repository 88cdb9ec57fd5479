import type { AttentionItem } from '../../model/formats/api-resources.ts';
import type { Notification, QueuedNotification } from '../../model/formats/monitoring.ts';
import { headlineOf } from '../../model/formats/verdict.ts';
import { conditionOf, type MonitoredWorker, type MonitoringSnapshot } from '../snapshot.ts';

/** Something that needs attention, as the webhook sends it. */
export interface Alert extends Pick<Notification, 'type' | 'name' | 'message'> {
  subject: string;
  /** It often resolves by itself, so it must last a while before it fires. */
  mayBeTransient: boolean;
}

/** The reasons which say that repair can do no more for a worker. */
const PAST_REPAIR = new Set(['RepairExhausted', 'Protected', 'VolumePinned', 'Lost']);
// QuorumLost is not among them: after a power cut, the daemon is up well before the members are.
const URGENT = new Set<Alert['type']>(['WorkerFailed', 'MemberFailed', 'DrainStuck', 'RepairPaused']);
const CLUSTER = 'cluster/kubernetes';

/** One alert for each item of the verdict, except that a pool's workers in the same lesser trouble share one. */
export function alertsOf({ attention, workers }: MonitoringSnapshot): Alert[] {
  const groups = new Map<string, { alert: Alert; names: Set<string> }>();
  const quorumLost = attention.some((item) => typeOf(item) === 'QuorumLost');
  for (const item of attention) {
    const type = typeOf(item);
    if (quorumLost && type !== 'MemberFailed' && followsFromLostQuorum(item)) continue;
    const pool = type === 'NeedsAttention' && item.id && workers.find(({ id }) => id === item.id)?.pool;
    // Each try at a member is a new VM, with a new id.
    const own = type === 'MemberFailed' ? item.name : (item.id ?? item.name);
    const subject = type !== 'NeedsAttention' ? own : `${item.kind}/${pool || item.name}/${item.state}`;
    const failed = type === 'WorkerFailed' || type === 'MemberFailed';
    const message = `${headlineOf(failed ? { ...item, state: 'failed' } : item)}: ${item.message}`;
    const alert = { type, subject, name: item.name, message, mayBeTransient: !URGENT.has(type) };
    const group = groups.get(`${type}/${subject}`) ?? { alert, names: new Set<string>() };
    group.names.add(item.name);
    groups.set(`${type}/${subject}`, group);
  }
  return [...groups.values()].map(({ alert, names }) =>
    names.size > 1
      ? { ...alert, message: `${alert.message} (and ${names.size - 1} more of its pool)` }
      : alert,
  );
}

function followsFromLostQuorum({ kind, name, state }: AttentionItem): boolean {
  return kind === 'service' ? name === CLUSTER : kind === 'member' && state === 'notReady';
}

function typeOf({ kind, state, reason }: AttentionItem): Alert['type'] {
  if (kind === 'service') return 'ServiceDown';
  if (kind === 'component' && state === 'failed') return 'ComponentFailed';
  if (kind === 'system' && reason === 'RepairPaused') return 'RepairPaused';
  if (kind === 'worker' && (state === 'failed' || PAST_REPAIR.has(reason))) return 'WorkerFailed';
  if (kind === 'system' && reason === 'QuorumLost') return 'QuorumLost';
  if (kind === 'member' && (state === 'failed' || state === 'failing' || PAST_REPAIR.has(reason)))
    return 'MemberFailed';
  return reason === 'DrainTimedOut' ? 'DrainStuck' : 'NeedsAttention';
}

/**
 * Whether an alert that has left the verdict may only be out of sight, as after a restart. It then stays open, so
 * that it is not sent twice.
 */
export function mayPersist(
  { subject, notification }: QueuedNotification,
  snapshot: MonitoringSnapshot,
): boolean {
  const { workers, hosts, services, components, controlPlane } = snapshot;
  const members = controlPlane?.members ?? [];
  const worker = [...workers, ...members].find(({ id }) => id === subject);
  const clusterUp = services.some(({ kind, ok }) => kind === 'cluster' && ok);
  switch (notification.type) {
    case 'WorkerFailed':
      return worker !== undefined && worker.phase !== 'Ready';
    case 'MemberFailed':
      return members.some(({ name, phase }) => name === subject && phase !== 'Ready');
    case 'QuorumLost':
      return controlPlane !== undefined && controlPlane.quorum !== true;
    case 'DrainStuck': {
      // `drover host stop` drains workers too, and leaves their phase as it is.
      const stopped = hosts.some(({ name, state }) => name === worker?.host && state === 'stopped');
      const stopping = worker !== undefined && stopped && conditionOf(worker, 'Running')?.status !== 'False';
      return worker?.phase === 'Draining' || worker?.phase === 'Updating' || stopping;
    }
    case 'RepairPaused':
      return !clusterUp || workers.some(isUncounted);
    case 'ServiceDown':
      // One that is still down is hidden behind a lost quorum.
      return services.some(({ kind, name, ok }) => !ok && `${kind}/${name}` === subject);
    case 'ComponentFailed':
      return components.some(
        ({ name, state }) => name === subject && ['Failed', 'Waiting', 'Installing'].includes(state),
      );
    case 'NeedsAttention':
      return !clusterUp || snapshot.warmingUp;
    case 'Requested':
      return false;
  }
}

/** Workers count towards a pause of repair only while their host is reachable. */
function isUncounted(worker: MonitoredWorker): boolean {
  return (
    worker.phase === 'NotReady' &&
    conditionOf(worker, 'Running')?.status === 'Unknown' &&
    !conditionOf(worker, 'Absent')
  );
}
