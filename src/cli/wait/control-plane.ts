import type { DaemonClient } from '../../api-client/client.ts';
import { Fault } from '../../common/fault.ts';
import { formatDuration, SECOND } from '../../common/units.ts';
import type {
  AttentionItem,
  ControlPlaneResource,
  StatusResource,
} from '../../model/formats/api-resources.ts';
import { CONTROL_PLANE } from '../../model/formats/control-plane-name.ts';
import { headlineOf } from '../../model/formats/verdict.ts';
import type { Output } from '../output/output.ts';
import { pollDaemonUntil } from './poll.ts';
import { type Progressing, ProgressReporter } from './progress.ts';

export interface ControlPlaneWait {
  client: DaemonClient;
  output: Output;
  timeout: number;
  /** Whether the components must be installed too. By default they must if the cluster is still being made. */
  components?: boolean;
  /** The status just before the request. What ailed the members then is no reason to stop: the request may be the cure. */
  before?: StatusResource;
  /** In place of "its phase is Ready". */
  until?(plane: ControlPlaneResource): boolean;
}

/** A step that fails is tried again, and often works then. */
const PATIENCE = 30 * SECOND;

/**
 * Shows the control plane's steps until it is Ready, and fails once something is stuck or has failed. It outlasts a
 * daemon that is down or still starting.
 */
export async function waitForControlPlane(wait: ControlPlaneWait): Promise<ControlPlaneResource> {
  const { client, output, timeout, before, until = ({ phase }) => phase === 'Ready' } = wait;
  const signal = AbortSignal.timeout(timeout);
  const progress = new ProgressReporter(output, before?.controlPlane ? stepsOf(before.controlPlane) : []);
  let { components } = wait;
  let state = 'the control plane had not been seen';
  let result: ControlPlaneResource | undefined;

  await pollDaemonUntil({ client, output, signal }, async () => {
    const status = await client.call<StatusResource>('/v1/status', { signal });
    // Its own route says why there is none: it is not in the config, or the daemon has only just started.
    const plane =
      status.controlPlane ?? (await client.call<ControlPlaneResource>('/v1/control-plane', { signal }));
    components ??= plane.phase === 'Creating';
    const served = until(plane);
    // Until a member serves, they all wait for the same thing.
    const shown = components && (served || plane.ready > 0) ? componentSteps(status) : [];
    progress.workers([...stepsOf(plane), ...shown]);
    const missing = components ? missingIn(status) : undefined;
    if (served && !missing) {
      result = plane;
      return true;
    }
    state =
      (served && missing) || `the control plane was ${plane.phase}${plane.message && `: ${plane.message}`}`;
    throwIfStuck({ ...status, controlPlane: plane }, before, served);
    return false;
  });
  if (result) return result;
  throw new Fault(
    'TimedOut',
    `timed out after ${formatDuration(timeout)}: ${state}\ndrover goes on with it. Next: drover describe ${CONTROL_PLANE}`,
  );
}

/** By name, since a member outlives its VM. */
export function stepsOf({ phase, message, members }: ControlPlaneResource): Progressing[] {
  const own = members.some(({ name }) => message.startsWith(`${name}: `)) ? '' : message;
  const whole = { id: CONTROL_PLANE, name: CONTROL_PLANE, phase, message: own, blockers: [] };
  const each = members.map((member) => ({ ...member, id: member.name }));
  return phase === 'Ready' ? [...each, whole] : [whole, ...each];
}

function componentSteps({ components = [] }: StatusResource): Progressing[] {
  return components.map(({ name, state, message }) => ({
    id: `component/${name}`,
    name,
    phase: state,
    message,
    blockers: [],
  }));
}

/** What a new cluster still lacks. A foreign component is somebody else's to install. */
function missingIn({ services, components = [] }: StatusResource): string | undefined {
  if (services.some(({ kind, ok }) => kind === 'cluster' && !ok)) return 'the endpoint had not answered';
  const names = components.flatMap(({ name, state }) =>
    ['Waiting', 'Installing', 'Failed'].includes(state) ? name : [],
  );
  return names.length > 0 ? `still to be installed: ${names.join(', ')}` : undefined;
}

/** `served`: only the endpoint and the components are still awaited. */
export function throwIfStuck(status: StatusResource, before?: StatusResource, served = false): void {
  const plane = status.controlPlane;
  const problem = status.attention.find(
    (item) =>
      plane && holdsUp(item, plane, served) && hasLasted(item) && !before?.attention.some(isCured(item)),
  );
  if (!problem) return;
  const { kind, name, state, reason, message } = problem;
  const log = kind === 'member' && state !== 'stuck' ? `, and drover console ${name} for its serial log` : '';
  const next = ['member', 'component'].includes(kind) ? `describe ${name}` : 'status';
  const lost = reason === 'EarlierCluster' || (reason === 'QuorumLost' && plane?.members.length === 0);
  const advice = lost ? 'Next: drover restore' : `drover goes on trying. Next: drover ${next}${log}`;
  throw new Fault(reason, `${headlineOf(problem)}: ${message}\n${advice}`);
}

function holdsUp(
  { kind, name, reason }: AttentionItem,
  { phase, members }: ControlPlaneResource,
  served: boolean,
): boolean {
  if (kind === 'component') return served;
  // Repair has a member in hand for as long as it has this reason.
  if (kind === 'member') return reason !== 'MemberNotReady';
  if (kind === 'service')
    return name.startsWith('cluster/') ? served : members.some(({ host }) => name === `libvirt/${host}`);
  if (kind !== 'system') return false;
  // A cluster is made only once the snapshots have been listed, and upgraded only once one has been taken.
  // A restore has its snapshot on this machine before it begins.
  if (name === 's3') return members.length === 0 && phase !== 'Restoring';
  if (name === 'snapshots') return members.length === 0 || phase === 'Upgrading';
  return [CONTROL_PLANE, 'etcd', 'planning'].includes(name);
}

function hasLasted({ kind, state, since }: AttentionItem): boolean {
  return (kind === 'member' && state === 'failed') || Date.now() - Date.parse(since) >= PATIENCE;
}

/** Whether an earlier item is this one, and of the sort that a new VM or a restore ends. */
function isCured({ kind, name, id, reason }: AttentionItem): (earlier: AttentionItem) => boolean {
  const curable = kind === 'member' || kind === 'service' || reason === 'QuorumLost';
  return (earlier) =>
    curable &&
    earlier.kind === kind &&
    earlier.name === name &&
    earlier.id === id &&
    earlier.reason === reason;
}
