import { type Command, Option } from 'commander';
import { pathOf } from '../../../api-client/client.ts';
import type { PoolResource, WorkerResource } from '../../../model/formats/api-resources.ts';
import { nonEmpty, timeoutOption } from '../../arguments.ts';
import { requireConfirmation, yesOption } from '../../confirm.ts';
import { type CommandContext, connect } from '../../context.ts';
import { findVm, unlessControlPlane } from '../../members.ts';
import { asRequested } from '../../wait/pool.ts';
import { waitUntilReplaced } from '../../wait/roll.ts';
import { type ReplaceOptions, replaceMember } from './replace-member.ts';

interface Options {
  all?: boolean;
  cancel?: boolean;
  yes?: boolean;
  wait?: boolean;
  timeout: number;
}

export function addRoll(program: Command, context: CommandContext): void {
  program
    .command('replace')
    .description("replace a worker, within its pool's rollout limits, or give a member a new VM")
    .argument('<node>', 'the worker or member', nonEmpty)
    .showHelpAfterError(`Add --help for usage. "drover keep" calls off a worker's replacement.`)
    .option('--force', "skip a member's drain")
    .option('--wait', 'show the steps until it is gone and its successor is ready')
    .addOption(timeoutOption())
    .addOption(yesOption())
    .action((name: string, options: ReplaceOptions, command: Command) =>
      replace(context, name, options, command),
    );

  program
    .command('roll')
    .description(
      "replace or change in place a pool's workers that are out of date, within its rollout limits",
    )
    .argument('<pool>', 'the pool', nonEmpty)
    .option('--all', 'also replace the workers that are up to date')
    .addOption(
      new Option('--cancel', 'call off the replacements that were asked for').conflicts(['all', 'wait']),
    )
    .option('--wait', 'show the steps until they are gone and their successors are ready')
    .addOption(timeoutOption())
    .addOption(yesOption())
    .action((pool: string, options: Options) =>
      options.cancel ? cancelRoll(context, pool) : roll(context, pool, options),
    );
}

async function replace(
  context: CommandContext,
  name: string,
  options: ReplaceOptions,
  command: Command,
): Promise<void> {
  const { force, wait, timeout, yes } = options;
  const { output } = context;
  const client = await connect(context);
  const vm = await findVm(client, name);
  if ('member' in vm) return replaceMember(context, client, vm, options);
  if (force)
    command.error(`error: --force is for a member; "drover delete ${name} --force" skips a worker's drain`);
  const { id: ifMatch } = vm.worker;
  await requireConfirmation(context, `Replace ${name}? Its root disk goes with it.`, { yes });
  const allWorkers = wait ? await client.list<WorkerResource>('/v1/workers') : [];
  const old = await client.call<WorkerResource>(`${pathOf('workers', name)}/replace`, {
    method: 'POST',
    ifMatch,
  });
  const accepted = `Replacing ${name}.`;
  if (!wait) return output.result(accepted);
  output.note(accepted);
  const before = allWorkers.filter(({ pool }) => pool === old.pool);
  await waitUntilReplaced({ client, output, name: old.pool, before, timeout }, ({ id }) => id === old.id);
  output.result(`${name} is replaced.`);
}

async function roll(
  context: CommandContext,
  pool: string,
  { all, wait, timeout, yes }: Options,
): Promise<void> {
  const { output } = context;
  const client = await connect(context);
  const { strategy } = await unlessControlPlane(
    client,
    'roll',
    pool,
    client.call<PoolResource>(pathOf('pools', pool)),
  );
  const inPlace = strategy === 'inPlace' && !all;
  await requireConfirmation(
    context,
    inPlace
      ? `Change the out-of-date workers of ${pool} in place, and replace those that need a new VM?`
      : `Replace ${all ? 'every worker' : 'the out-of-date workers'} of ${pool}?`,
    { yes },
  );
  const earlier = wait ? await client.list<WorkerResource>('/v1/workers', { pool }) : [];
  const path = `${pathOf('pools', pool)}/roll`;
  const { items } = await client.call<{ items: WorkerResource[] }>(path, { method: 'POST', query: { all } });
  const accepted =
    items.length > 0
      ? `${inPlace ? 'Updating' : 'Replacing'} ${items.map(({ name }) => name).join(', ')}.`
      : `${pool} has no further worker to replace.`;
  if (!wait) return output.result(accepted);
  output.note(accepted);
  const before = asRequested(earlier, items);
  // Without --all, go by `outOfDate` and not by this list: reverting the config lets a worker stay.
  const marked = new Set(all ? items.map(({ id }) => id) : []);
  await waitUntilReplaced(
    { client, output, name: pool, before, timeout },
    ({ id, outOfDate }) => marked.has(id) || outOfDate.length > 0,
  );
  output.result(`${pool} is up to date.`);
}

async function cancelRoll(context: CommandContext, pool: string): Promise<void> {
  const client = await connect(context);
  const request = client.call<{ items: WorkerResource[] }>(`${pathOf('pools', pool)}/roll`, {
    method: 'POST',
    query: { cancel: true },
  });
  const names = (await unlessControlPlane(client, 'roll', pool, request)).items.map(({ name }) => name);
  context.output.result(
    names.length > 0 ? `Called off the replacement of ${names.join(', ')}.` : 'No replacement was waiting.',
  );
}
