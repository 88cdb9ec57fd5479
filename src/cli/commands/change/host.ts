import type { Command } from 'commander';
import { type DaemonClient, pathOf, RequestRejected } from '../../../api-client/client.ts';
import { Fault } from '../../../common/fault.ts';
import { formatDuration } from '../../../common/units.ts';
import type {
  MemberResource,
  StatusResource,
  StopBlocker,
  WorkerResource,
} from '../../../model/formats/api-resources.ts';
import { nonEmpty, timeoutOption } from '../../arguments.ts';
import { requireConfirmation, yesOption } from '../../confirm.ts';
import { type CommandContext, connect } from '../../context.ts';
import { controlPlaneOf } from '../../members.ts';
import type { Output } from '../../output/output.ts';
import { stepsOf, throwIfStuck } from '../../wait/control-plane.ts';
import { pollDaemonUntil } from '../../wait/poll.ts';
import { ProgressReporter } from '../../wait/progress.ts';

interface Options {
  wait?: boolean;
  yes?: boolean;
  force?: boolean;
  timeout: number;
}

interface Verb {
  description: string;
  /** Completes "NAME is". */
  state: string;
  question?(name: string): string;
  /** What is said of the members that are on the host, before the question. */
  warning?(members: string): string;
  /** Whether a worker or member that is on the host is as it should be. */
  done(vm: Pick<WorkerResource, 'phase' | 'standby' | 'conditions'>): boolean;
}

function runsOn({ conditions }: Pick<MemberResource, 'conditions'>): boolean {
  return conditions.some(({ type }) => type === 'NeededForQuorum');
}

const VERBS: Record<string, Verb> = {
  stop: {
    description:
      "drain and power off a host's workers, and the members that etcd can spare, keeping their disks",
    state: 'stopped',
    question: (name) => `Drain and power off the workers of ${name}?`,
    warning: (members) => `${members} will be shut down too, but only if the members elsewhere have a quorum`,
    done: (vm) =>
      runsOn(vm) || vm.conditions.some(({ type, status }) => type === 'Running' && status === 'False'),
  },
  start: {
    description: 'put a host back in service, and start its workers',
    state: 'active',
    done: ({ phase, standby }) => phase === 'Ready' || standby === true,
  },
  evacuate: {
    description: "replace a host's workers and members on other hosts, and place no new ones on it",
    state: 'evacuated',
    question: (name) => `Replace the workers of ${name} elsewhere?`,
    warning: (members) => `${members} will be replaced on another host too`,
    done: () => false,
  },
  forget: {
    description: "give up a dead host's workers and members, and free their names and addresses",
    state: 'forgotten',
    question: (name) => `Is ${name} powered off, and are its workers to be given up for good?`,
    warning: (members) => `this gives up ${members} of the control plane too, with the etcd data there`,
    done: () => false,
  },
};

export function addHost(program: Command, context: CommandContext): void {
  const host = program
    .command('host')
    .description('take a hypervisor or machine out of service, or back into it');
  for (const [action, verb] of Object.entries(VERBS)) {
    const command = host
      .command(action)
      .description(verb.description)
      .argument('<host>', 'the host', nonEmpty)
      .option('--wait', "show its workers' and members' steps until it is done")
      .addOption(timeoutOption())
      .action((name: string, options: Options) => change(context, name, action, verb, options));
    if (action === 'stop')
      command.option('--force', 'shut the workers down without a drain, whatever disruption budgets say');
    if (verb.question) command.addOption(yesOption());
  }
}

/** Returns whether anything would keep the stop from finishing. */
async function warnOfBlockers(
  { output }: CommandContext,
  client: DaemonClient,
  name: string,
): Promise<boolean> {
  const blockers = await client.list<StopBlocker>(`${pathOf('hosts', name)}/stop-blockers`).catch((error) => {
    // An older daemon lacks the route. If it is the host that is unknown, the stop says so.
    if (error instanceof RequestRejected && error.status === 404) return [];
    throw error;
  });
  if (blockers.length === 0) return false;
  for (const { message } of blockers) output.note(`warning: ${message}`);
  output.note(
    `Some workers of ${name} would keep running until that changes. \`drover host stop ${name} --force\` stops them all.`,
  );
  return true;
}

function noteRunningOn(output: Output, members: MemberResource[]): void {
  for (const { name, host } of members.filter(runsOn))
    output.note(
      `${name} runs on, since etcd needs it. It stops when ${host} shuts down, and starts with it.`,
    );
}

async function change(
  context: CommandContext,
  name: string,
  action: string,
  verb: Verb,
  options: Options,
): Promise<void> {
  const { output } = context;
  const client = await connect(context);
  const forgets = action === 'forget';
  const { yes, force } = options;
  const blocked = action === 'stop' && !force && (await warnOfBlockers(context, client, name));
  const before = await client.call<StatusResource>('/v1/status');
  const onHost = ({ host }: { host: string }): boolean => host === name;
  const members = before.controlPlane?.members.filter(onHost).map((member) => member.name) ?? [];
  if (members.length > 0 && verb.warning) output.note(`warning: ${verb.warning(members.join(', '))}`);
  let consequence: string | undefined;
  if (forgets) consequence = `you must confirm that ${name} is powered off`;
  if (blocked) consequence = 'the stop would not finish';
  const question = force ? `Power off the workers of ${name} undrained?` : verb.question?.(name);
  if (question) await requireConfirmation(context, question, { yes, consequence });
  const body = forgets ? { poweredOff: true } : undefined;
  await client.call(`${pathOf('hosts', name)}/${action}`, { method: 'POST', body, query: { force } });
  if (!options.wait) {
    output.result(`${name} is to be ${verb.state}; \`drover describe ${name}\` shows how far it is.`);
    if (members.length > 0)
      noteRunningOn(output, (await controlPlaneOf(client))?.members.filter(onHost) ?? []);
    return;
  }

  const signal = AbortSignal.timeout(options.timeout);
  const progress = new ProgressReporter(output, []);
  let left: MemberResource[] = [];
  const done = await pollDaemonUntil({ client, output, signal }, async () => {
    const workers = (await client.list<WorkerResource>('/v1/workers', {}, signal)).filter(onHost);
    const status =
      members.length > 0 ? await client.call<StatusResource>('/v1/status', { signal }) : undefined;
    const plane = status?.controlPlane;
    // A daemon that has only just started shows no control plane yet.
    if (status && !plane) return false;
    left = plane?.members.filter(onHost) ?? [];
    // A member leaves a host only once its successor on another has joined.
    const moving = plane && (action === 'evacuate' || forgets);
    progress.workers([...(moving ? stepsOf(plane) : left), ...workers]);
    if (status && moving && left.length > 0) throwIfStuck(status, before);
    return [...workers, ...left].every(verb.done);
  });
  if (done) {
    output.result(`${name} is ${verb.state}.`);
    return noteRunningOn(output, left);
  }
  const late = `timed out after ${formatDuration(options.timeout)}`;
  throw new Fault('TimedOut', `${late}\nThe request still stands. Next: drover describe ${name}`);
}
