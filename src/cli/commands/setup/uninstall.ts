import { type Command, Option } from 'commander';
import type { UninstallRequest } from '../../../setup/uninstall/uninstall.ts';
import { nonEmpty, timeoutOption } from '../../arguments.ts';
import { requireConfirmation, yesOption } from '../../confirm.ts';
import { type CommandContext, configPathOf } from '../../context.ts';

type Options = UninstallRequest & { keepWorkers?: boolean; yes?: boolean };

export function addUninstall(program: Command, context: CommandContext): void {
  const timeout = timeoutOption();
  timeout.description = 'how long to wait for the workers to go';
  const keep = new Option(
    '--keep-workers',
    'remove only the service; config, state, workers and members stay',
  );
  program
    .command('uninstall')
    .description('remove the service, or everything that drover has made')
    .addOption(keep.conflicts(['purge', 'force', 'takeOver', 'adminKubeconfig']))
    .option(
      '--purge',
      'drain and delete every worker, and remove all else that drover made, its own cluster included',
    )
    .option('--force', 'skip draining, and delete protected workers, pinned volumes and retained disks too')
    .option(
      '--admin-kubeconfig <file>',
      "an administrator's kubeconfig, to remove drover's service account (default: the one that init would use)",
      nonEmpty,
    )
    .option('--take-over', 'purge even if another daemon, which is gone for good, still holds the claim')
    .addOption(timeout)
    .option('--dry-run', 'show what would go, and change nothing')
    .addOption(yesOption())
    .action(async (options: Options, command: Command) => {
      if (!options.purge && !options.keepWorkers) command.error('error: choose --keep-workers or --purge');
      const { uninstall } = await context.load.uninstall();
      await uninstall(await configPathOf(context), options, {
        result: (text) => context.output.result(text),
        note: (text) => context.output.note(text),
        confirm: (question, consequence) =>
          requireConfirmation(context, question, { yes: options.yes, consequence }),
      });
    });
}
