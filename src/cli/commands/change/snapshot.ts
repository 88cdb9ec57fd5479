import type { Command } from 'commander';
import { NO_TIMEOUT } from '../../../api-client/client.ts';
import { formatSize } from '../../../common/units.ts';
import type { TakenSnapshot } from '../../../model/formats/api-resources.ts';
import { formatOption } from '../../arguments.ts';
import { type CommandContext, connect } from '../../context.ts';
import { type DataFormat, serialise } from '../../output/format.ts';

export function addSnapshot(program: Command, context: CommandContext): void {
  program
    .command('snapshot')
    .description("take a snapshot of the control plane's etcd now, and print its name")
    .addOption(formatOption())
    .action(async ({ output: format }: { output?: DataFormat }) => {
      const { output } = context;
      const client = await connect(context);
      if (output.canRedraw) output.statusLine('Taking a snapshot; a large one takes minutes.');
      const taken = await client.call<TakenSnapshot>('/v1/snapshots', {
        method: 'POST',
        idleTimeout: NO_TIMEOUT,
      });
      // Only the name goes to stdout, for the sake of `$(drover snapshot)`.
      output.result(format ? await serialise(taken, format) : taken.name);
      const where = taken.locations.includes('s3') ? 'on the host and in S3' : 'on the host';
      if (!format) output.note(`The snapshot is verified, and stored ${where} (${formatSize(taken.size)}).`);
      for (const warning of taken.warnings) output.note(`warning: ${warning}`);
    });
}
