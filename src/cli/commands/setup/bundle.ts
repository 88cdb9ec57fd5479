import { type Command, Option } from 'commander';
import type { BundleOptions } from '../../../setup/downloads/fill-mirror.ts';
import { nonEmpty } from '../../arguments.ts';
import { type CommandContext, configPathOf } from '../../context.ts';

export function addBundle(program: Command, context: CommandContext): void {
  program
    .command('bundle')
    .summary("fetch the release files of the config's bundles into a folder")
    .description(
      "fetch the release files of the config's bundles, etcd's tools and Helm into a folder, which can then serve as site.bundle.mirror; needs no daemon",
    )
    .requiredOption(
      '--out <dir>',
      'the folder to fill; files that are already there are checked and kept',
      nonEmpty,
    )
    .addOption(
      new Option('--arch <arch...>', "the hosts' architectures (default: as the hosts say)").choices([
        'x86_64',
        'aarch64',
      ]),
    )
    .option(
      '--kubernetes-version <version>',
      "the version for pools that name none (default: the cluster's)",
      nonEmpty,
    )
    .option('--direct', "fetch from the makers' sites, without site.bundle.mirror or site.proxy")
    .action(async (options: BundleOptions) => {
      const { fillMirror } = await context.load.fillMirror();
      await fillMirror(await configPathOf(context), options, context.output);
    });
}
