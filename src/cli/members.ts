import { type DaemonClient, pathOf, RequestRejected } from '../api-client/client.ts';
import { Fault } from '../common/fault.ts';
import type {
  ControlPlaneResource,
  MemberResource,
  StatusResource,
  WorkerResource,
} from '../model/formats/api-resources.ts';
import { CONTROL_PLANE } from '../model/formats/control-plane-name.ts';

// A name is a worker's or a pool's first, so an installation with no control plane of its own sees none of this.

/** Undefined unless drover runs it. Every version of the daemon has this route. */
export async function controlPlaneOf(
  client: DaemonClient,
  signal?: AbortSignal,
): Promise<ControlPlaneResource | undefined> {
  return (await client.call<StatusResource>('/v1/status', { signal })).controlPlane;
}

export function isNotFound(error: unknown): error is RequestRejected {
  return error instanceof RequestRejected && error.status === 404;
}

export type Vm = { worker: WorkerResource } | { member: MemberResource; plane: ControlPlaneResource };

/** The worker of that name, or else the member. */
export async function findVm(client: DaemonClient, name: string): Promise<Vm> {
  try {
    return { worker: await client.call<WorkerResource>(pathOf('workers', name)) };
  } catch (error) {
    const plane = isNotFound(error) && name.startsWith(CONTROL_PLANE) && (await controlPlaneOf(client));
    if (!plane) throw error;
    if (name === CONTROL_PLANE)
      throw new Fault(
        'MemberNeeded',
        'name one member of the control plane; "drover get members" lists them',
      );
    return { member: await client.call<MemberResource>(pathOf('members', name)), plane };
  }
}

const RESIZE = 'set controlPlane.replicas to 1, 3 or 5 in the config, and run "drover reload"';
const NO_HOLD = 'it cannot be paused, and changes only for an edit of the config, a repair or a renewal';
const NO_PROTECTION =
  'it takes no protection: drover removes no member that etcd needs, and "drover snapshot" saves its data';

const ADVICE = {
  scale: () => `to change the number of members, ${RESIZE}`,
  delete: (member) =>
    member
      ? `"drover replace ${member}" gives it a new VM. For fewer members, ${RESIZE}`
      : `only "drover uninstall --purge" removes it, with the cluster's data. For fewer members, ${RESIZE}`,
  keep: () => 'its replacement cannot be called off',
  protect: () => NO_PROTECTION,
  unprotect: () => NO_PROTECTION,
  pause: () => NO_HOLD,
  resume: () => NO_HOLD,
  roll: (member) =>
    `members that are out of date are replaced by themselves, and "drover replace ${member ?? 'MEMBER'}" gives one a new VM`,
  get: (member) => `see "drover get members${member ? ` ${member}` : ''}"`,
} satisfies Record<string, (member: string | undefined) => string>;

export type WorkerVerb = keyof typeof ADVICE;

/** Awaits a request about a worker or pool. If the name is the control plane's or a member's, says what to do instead. */
export async function unlessControlPlane<Result>(
  client: DaemonClient,
  verb: WorkerVerb,
  name: string,
  request: Promise<Result>,
): Promise<Result> {
  try {
    return await request;
  } catch (error) {
    const plane = isNotFound(error) && name.startsWith(CONTROL_PLANE) && (await controlPlaneOf(client));
    if (!plane) throw error;
    const member = plane.members.find((each) => each.name === name)?.name;
    if (!member && name !== CONTROL_PLANE) throw error;
    const what = member ? `${name} is a member of the control plane` : `${name} is the control plane`;
    throw new Fault('NotAWorker', `${what}, not a worker or pool; ${ADVICE[verb](member)}`);
  }
}
