import type { Command } from 'commander';
import { nonEmpty } from '../../arguments.ts';
import { type CommandContext, configPathOf } from '../../context.ts';

export function addImage(program: Command, context: CommandContext): void {
  program
    .command('image')
    .description("manage the config's base images")
    .command('update')
    .description("print the URL and checksum of the newest build of an image's release; needs no daemon")
    .argument('<image>', "one of the config's images", nonEmpty)
    .option(
      '--write',
      'write the URL and checksum to the config; the next reload then rolls the pools that use the image',
    )
    .action(async (name: string, options: { write?: boolean }) => {
      const { updateImage } = await context.load.imageUpdate();
      await updateImage(await configPathOf(context), name, options, context.output);
    });
}
