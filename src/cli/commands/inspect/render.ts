import type { Command } from 'commander';
import { nonEmpty } from '../../arguments.ts';
import { type CommandContext, configPathOf, type RenderRequest } from '../../context.ts';

export function addRender(program: Command, context: CommandContext): void {
  program
    .command('render')
    .description("write a pool's first-boot files, with placeholders for secrets; needs no daemon")
    .argument('<pool>', 'the pool', nonEmpty)
    .requiredOption('--out <dir>', 'the folder to write them in', nonEmpty)
    .option('--worker <name>', 'the worker, for its own snippets (default: the first)', nonEmpty)
    .option(
      '--kubernetes-version <version>',
      "the version to render for (default: the pool's, or a recent one)",
      nonEmpty,
    )
    .action(async (pool: string, options: Omit<RenderRequest, 'pool'>) => {
      const { render } = await context.load.render();
      context.output.result(render(await configPathOf(context), { pool, ...options }).join('\n'));
    });
}
