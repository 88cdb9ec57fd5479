import type { Command } from 'commander';
import { type DaemonClient, pathOf } from '../../../api-client/client.ts';
import { Fault } from '../../../common/fault.ts';
import { formatDuration } from '../../../common/units.ts';
import type { WorkerResource } from '../../../model/formats/api-resources.ts';
import { DELETABLE, kindOf, nonEmpty, targetOf, timeoutOption } from '../../arguments.ts';
import { requireConfirmation, yesOption } from '../../confirm.ts';
import { type CommandContext, connect } from '../../context.ts';
import { unlessControlPlane } from '../../members.ts';
import type { Output } from '../../output/output.ts';
import { pollDaemonUntil } from '../../wait/poll.ts';
import { ProgressReporter } from '../../wait/progress.ts';
import { deleteComponent } from './components.ts';
import { type DiskOptions, deleteDisk } from './delete-disk.ts';

interface Options extends DiskOptions {
  shrink?: boolean;
  wait?: boolean;
  timeout: number;
}

export function addDelete(program: Command, context: CommandContext): void {
  program
    .command('delete')
    .description('drain and remove a worker; its pool makes another')
    .usage('[options] [worker] <worker> | disk <disk> | component <component>')
    .argument('<worker>', 'the worker; or the word "worker", "disk" or "component"; or KIND/NAME', nonEmpty)
    .argument(
      '[name]',
      'the worker; a retained disk, as "drover get disks" names it; or a disabled component to uninstall',
      nonEmpty,
    )
    .option('--shrink', 'make the pool one smaller, instead of replacing the worker')
    .option('--force', 'go on whatever blocks the drain; data on the worker is lost')
    .option('--wait', 'show its steps until it is gone')
    .addOption(timeoutOption())
    .addOption(yesOption())
    .option('--host <host>', "the disk's host, if two have one of that name", nonEmpty)
    .action(async (first: string, second: string | undefined, options: Options, command: Command) => {
      const { shrink, force, wait, timeout, host } = options;
      const target = targetOf(first, second, DELETABLE);
      if (!target) command.error('error: too many arguments; name one worker, disk or component');
      const { kind, name } = target;
      // No worker can have one of these names. `worker` alone may be a pool's, which the daemon explains.
      const bare = kind ? undefined : kindOf(name, ['disk', 'component']);
      if (bare) command.error(`error: name the ${bare}, as "drover get ${bare}s" does`);
      if (kind === 'component') {
        if (shrink || force || host) command.error('error: a component takes only --yes');
        return deleteComponent(context, name, options.yes);
      }
      if (kind === 'disk') {
        if (shrink) command.error('error: --shrink is for a worker');
        return deleteDisk(context, name, options);
      }
      if (host !== undefined) command.error('error: --host is for a disk');
      const { output } = context;
      const client = await connect(context);
      const { id: ifMatch } = await unlessControlPlane(
        client,
        'delete',
        name,
        client.call<WorkerResource>(pathOf('workers', name)),
      );
      const question = force ? `Delete ${name} undrained, with any data on it?` : `Drain and delete ${name}?`;
      await requireConfirmation(context, question, {
        ...options,
        consequence: force ? `data on ${name} would be lost` : undefined,
      });
      const query = { shrink, force };
      const worker = await client.call<WorkerResource>(pathOf('workers', name), {
        method: 'DELETE',
        query,
        ifMatch,
      });
      const accepted = `Deleting ${name}${shrink ? ` and shrinking ${worker.pool}` : ''}.`;
      if (!wait) return output.result(accepted);
      output.note(accepted);
      await waitUntilGone({ client, output }, worker, timeout);
      output.result(`${name} is deleted.`);
    });
}

async function waitUntilGone(
  { client, output }: { client: DaemonClient; output: Output },
  { id, name }: WorkerResource,
  timeout: number,
): Promise<void> {
  const signal = AbortSignal.timeout(timeout);
  const progress = new ProgressReporter(output, []);
  const gone = await pollDaemonUntil({ client, output, signal }, async () => {
    // Match by id: a replacement may already have the name.
    const left = (await client.list<WorkerResource>('/v1/workers', {}, signal)).filter((w) => w.id === id);
    progress.workers(left);
    return left.length === 0;
  });
  if (gone) return;
  throw new Fault(
    'TimedOut',
    `timed out after ${formatDuration(timeout)}: ${name} was still there\nThe request still stands. Next: drover describe ${name}`,
  );
}
