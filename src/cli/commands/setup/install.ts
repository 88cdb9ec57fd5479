import { type Command, Option } from 'commander';
import { DaemonClient } from '../../../api-client/client.ts';
import { socketTarget } from '../../../api-client/target.ts';
import { MINUTE } from '../../../common/units.ts';
import { parseTimeout } from '../../arguments.ts';
import { type CommandContext, configPathOf } from '../../context.ts';
import { waitForControlPlane } from '../../wait/control-plane.ts';

export function addInstall(program: Command, context: CommandContext): void {
  const timeout = new Option('--timeout <duration>', 'how long to wait for a controlPlane')
    .argParser(parseTimeout)
    .default(30 * MINUTE, '30m');
  program
    .command('install')
    .description('run the daemon as a sandboxed systemd service; run this again after an upgrade')
    .option('--dry-run', 'show what it would do, and change nothing')
    .option('--no-wait', 'do not wait for a controlPlane to be ready')
    .addOption(timeout)
    .action(async (options: { dryRun?: boolean; wait: boolean; timeout: number }) => {
      const { output } = context;
      const { install } = await context.load.install();
      const wait = (socket: string): ReturnType<typeof waitForControlPlane> =>
        waitForControlPlane({
          client: new DaemonClient(socketTarget(socket)),
          output,
          timeout: options.timeout,
        });
      await install(
        await configPathOf(context),
        { dryRun: options.dryRun, wait: options.wait ? wait : undefined },
        output,
      );
    });
}
