import { setTimeout as sleep } from 'node:timers/promises';
import { Argument, type Command } from 'commander';
import { pathOf } from '../../../api-client/client.ts';
import { Fault } from '../../../common/fault.ts';
import { HOUR } from '../../../common/units.ts';
import type { ComponentResource, EventResource } from '../../../model/formats/api-resources.ts';
import { nonEmpty } from '../../arguments.ts';
import { requireConfirmation, yesOption } from '../../confirm.ts';
import { type CommandContext, configPathOf, connect } from '../../context.ts';

export function addComponents(program: Command, context: CommandContext): void {
  program
    .command('adopt')
    .description('take over a component that something else installed')
    .addArgument(new Argument('<what>', 'the word "component"').choices(['component']))
    .argument('<component>', 'its name', nonEmpty)
    .addOption(yesOption())
    .action((_: string, name: string, { yes }: { yes?: boolean }) => adopt(context, name, yes));

  program
    .command('grant')
    .description("as the cluster's administrator, give drover the rights that components and access need")
    .option(
      '--kubeconfig <file>',
      "an administrator's kubeconfig (default: the one that init would use)",
      nonEmpty,
    )
    .option('--revoke', 'take those rights away again')
    .action(async (options: { kubeconfig?: string; revoke?: boolean }) => {
      const { grant } = await context.load.grant();
      context.output.result(await grant(await configPathOf(context), options));
    });
}

async function adopt(context: CommandContext, typed: string, yes: boolean | undefined): Promise<void> {
  const client = await connect(context);
  const path = pathOf('components', typed);
  const { name } = await client.call<ComponentResource>(path);
  await requireConfirmation(context, `Take over ${name}? Its settings become those in drover's config.`, {
    yes,
  });
  const events = (after?: number): Promise<EventResource[]> => client.list('/v1/events', { name, after });
  const before = (await events()).at(-1)?.id ?? 0;
  let now = await client.call<ComponentResource>(`${path}/adopt`, { method: 'POST' });
  // The daemon gives each step a deadline, so this ends.
  while (now.state === 'Installing') now = await sleep(250).then(() => client.call<ComponentResource>(path));
  const newEvents = (await events(before)).filter(
    ({ kind, reason, message }) => kind === 'component' && reason !== 'Requested' && message !== now.message,
  );
  for (const { message } of newEvents) context.output.note(message);
  if (now.state !== 'Installed') throw new Fault('NotAdopted', `${name} is ${now.state}: ${now.message}`);
  context.output.result(`${name} is drover's now.`);
}

export async function deleteComponent(
  context: CommandContext,
  typed: string,
  yes: boolean | undefined,
): Promise<void> {
  const client = await connect(context);
  const path = pathOf('components', typed);
  const { name, state } = await client.call<ComponentResource>(path);
  if (state === 'Unmanaged')
    await requireConfirmation(context, `Uninstall ${name} from the cluster?`, {
      yes,
      consequence: `whatever needs ${name} would stop working`,
    });
  const { left } = await client.call<{ left: string[] }>(path, { method: 'DELETE', idleTimeout: HOUR });
  for (const each of left) context.output.note(`kept ${each}`);
  context.output.result(`${name} is uninstalled.`);
}
