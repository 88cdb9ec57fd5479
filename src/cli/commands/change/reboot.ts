import type { Command } from 'commander';
import { type DaemonClient, pathOf } from '../../../api-client/client.ts';
import { Fault } from '../../../common/fault.ts';
import { pluralize } from '../../../common/text.ts';
import type { PoolResource, WorkerResource } from '../../../model/formats/api-resources.ts';
import { CONTROL_PLANE } from '../../../model/formats/control-plane-name.ts';
import { nonEmpty, timeoutOption } from '../../arguments.ts';
import { requireConfirmation, yesOption } from '../../confirm.ts';
import { type CommandContext, connect } from '../../context.ts';
import { controlPlaneOf, isNotFound } from '../../members.ts';
import { asRequested, waitOnPool } from '../../wait/pool.ts';

interface Options {
  force?: boolean;
  cancel?: boolean;
  yes?: boolean;
  wait?: boolean;
  timeout: number;
}

export function addReboot(program: Command, context: CommandContext): void {
  program
    .command('reboot')
    .description("drain and restart a worker, or a pool's workers one at a time")
    .argument('<name>', 'the worker or pool', nonEmpty)
    .option('--force', "skip a worker's drain")
    .option('--cancel', 'call off the reboots that have not yet stopped their worker')
    .option('--wait', 'show the steps until each is ready again')
    .addOption(timeoutOption())
    .addOption(yesOption())
    .action((name: string, options: Options, command: Command) => reboot(context, name, options, command));
}

async function reboot(
  context: CommandContext,
  name: string,
  options: Options,
  command: Command,
): Promise<void> {
  const { force, cancel, wait, timeout, yes } = options;
  const { output } = context;
  const client = await connect(context);
  const workers = await client.list<WorkerResource>('/v1/workers');
  const worker = workers.find((each) => each.name === name);
  if (!worker) await requirePool(client, name);
  if (force && !worker) command.error('error: --force is for a single worker');
  const question = worker
    ? `Reboot ${name}${force ? ' with its pods still on it' : ', after draining it'}?`
    : `Drain and reboot each worker of ${name}, one at a time?`;
  if (!cancel) await requireConfirmation(context, question, { yes });
  const { items } = await client.call<{ items: WorkerResource[] }>(
    `${pathOf(worker ? 'workers' : 'pools', name)}/reboot`,
    { method: 'POST', query: { force, cancel }, ifMatch: worker?.id },
  );
  const names = items.map((each) => each.name).join(', ');
  if (cancel) return output.result(names ? `Called off the reboot of ${names}.` : 'No reboot was waiting.');
  if (!names) return output.result(`${name} has no running worker to reboot.`);
  if (!wait) return output.result(`Rebooting ${names}.`);
  output.note(`Rebooting ${names}.`);
  const pool = worker?.pool ?? name;
  const before = asRequested(workers, items).filter((each) => each.pool === pool);
  await waitOnPool({ client, output, name: pool, before, timeout }, (_, now) => {
    const asked = now.filter((each) => items.some(({ id }) => id === each.id));
    const left = asked.filter(isRebooting);
    if (left.length > 0) return `${pluralize(left.length, 'worker')} still to reboot`;
    const missed = items.filter(
      (old) => !asked.some((each) => each.id === old.id && readySince(each) !== readySince(old)),
    );
    if (missed.length === 0) return undefined;
    const which = missed.map((each) => each.name).join(', ');
    throw new Fault(
      'RebootCancelled',
      `the reboot of ${which} was called off\nNext: drover get events ${missed[0]?.name}`,
    );
  });
  output.result(`${names} ${items.length > 1 ? 'are' : 'is'} back.`);
}

/** A restart ends with a new time here. */
function readySince({ conditions }: WorkerResource): string | undefined {
  return conditions.find(({ type }) => type === 'Ready')?.since;
}

function isRebooting({ conditions }: WorkerResource): boolean {
  return conditions.some(({ type }) => type === 'RebootPending' || type === 'Updating');
}

async function requirePool(client: DaemonClient, name: string): Promise<void> {
  try {
    await client.call<PoolResource>(pathOf('pools', name));
  } catch (error) {
    if (!isNotFound(error)) throw error;
    if (name.startsWith(CONTROL_PLANE) && (await controlPlaneOf(client)))
      throw new Fault(
        'NotAWorker',
        'a member is not rebooted; "drover replace" gives it a new VM on the same etcd disk',
      );
    throw new Fault('NotFound', `there is no worker or pool named ${name}`);
  }
}
