import type { Command } from 'commander';
import { nonEmpty } from '../../arguments.ts';
import { type CommandContext, configPathOf } from '../../context.ts';

export function addCheck(program: Command, context: CommandContext): void {
  program
    .command('check')
    .description('validate the config and the files that it names, offline')
    .argument('[file]', 'the config to check (default: as --config says)', nonEmpty)
    .option('--skip-secrets', 'for CI: read no secret file, and allow images and values files to be missing')
    .action(async (file: string | undefined, options: { skipSecrets?: boolean }) => {
      const { check } = await context.load.check();
      const { summary, warnings, skipped = [] } = check(file ?? (await configPathOf(context)), options);
      for (const warning of warnings) context.output.note(`warning: ${warning}`);
      for (const key of skipped) context.output.note(`skipped: the file of ${key}`);
      context.output.result(summary);
    });
}
