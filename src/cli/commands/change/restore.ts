import type { Command } from 'commander';
import { type DaemonClient, NO_TIMEOUT } from '../../../api-client/client.ts';
import { Fault } from '../../../common/fault.ts';
import type { RestoreResource, StatusResource } from '../../../model/formats/api-resources.ts';
import { CONTROL_PLANE } from '../../../model/formats/control-plane-name.ts';
import { nonEmpty, timeoutOption } from '../../arguments.ts';
import { requireConfirmation, yesOption } from '../../confirm.ts';
import { type CommandContext, connect } from '../../context.ts';
import { formatTime, table } from '../../output/format.ts';
import { restoreChoices } from '../../restore-choices.ts';
import { waitForControlPlane } from '../../wait/control-plane.ts';

interface Options {
  dryRun?: boolean;
  yes?: boolean;
  wait?: boolean;
  timeout: number;
}

export function addRestore(program: Command, context: CommandContext): void {
  program
    .command('restore')
    .description("bring the cluster back from a snapshot or a member's own data, or list the choices")
    .argument('[source]', 'a snapshot, a member, or an etcd disk that an earlier restore kept', nonEmpty)
    .option('--dry-run', 'only verify it, and show what would be replaced')
    .option('--wait', 'show the steps until the control plane is Ready')
    .addOption(timeoutOption())
    .addOption(yesOption())
    .action(async (source: string | undefined, options: Options, command: Command) => {
      // A script whose variable was unset must not take a list for a restore.
      if (source === undefined && (options.yes || options.wait || options.dryRun))
        command.error('error: name what to restore from; "drover restore" alone lists the choices');
      const client = await connect(context);
      await (source === undefined ? list(context, client) : restore(context, client, source, options));
    });
}

async function list({ output }: CommandContext, client: DaemonClient): Promise<void> {
  const { choices, warnings } = await restoreChoices(client);
  for (const warning of warnings) output.note(`warning: ${warning}`);
  if (choices.length === 0)
    throw new Fault(
      'NothingToRestore',
      "there is no snapshot, and no member with data. Copy a snapshot into the state directory's snapshots folder, or set controlPlane.snapshots.s3",
    );
  output.result(
    table([['SOURCE', 'KIND', 'DATA'], ...choices.map(({ name, kind, data }) => [name, kind, data])]),
  );
  output.note('Nothing was changed. Next: drover restore SOURCE, which verifies it and asks first.');
}

async function restore(
  context: CommandContext,
  client: DaemonClient,
  from: string,
  { dryRun, yes, wait, timeout }: Options,
): Promise<void> {
  const { output } = context;
  const request = (only: boolean): Promise<RestoreResource> =>
    client.call('/v1/restore', { method: 'POST', body: { from, dryRun: only }, idleTimeout: NO_TIMEOUT });
  output.note(`Verifying ${from}.`);
  const planned = await request(true);
  output[dryRun ? 'result' : 'note'](render(planned));
  for (const warning of planned.warnings) output.note(`warning: ${warning}`);
  if (dryRun) return output.note('Nothing was changed.');
  const lost = planned.time ? 'what has changed in the cluster since then' : 'whatever that disk lacks';
  await requireConfirmation(context, `Restore the cluster from ${from}, and lose ${lost}?`, {
    yes,
    consequence: `${lost} would be lost`,
  });
  const before = wait ? await client.call<StatusResource>('/v1/status') : undefined;
  await request(false);
  if (!wait)
    return output.result(`Restoring from ${from}; \`drover describe ${CONTROL_PLANE}\` shows how far it is.`);
  output.note(`Restoring from ${from}.`);
  const old = new Set(before?.controlPlane?.members.map(({ id }) => id));
  const { members, phase, message } = await waitForControlPlane({
    client,
    output,
    timeout,
    before,
    components: false,
    // A cluster that comes back at an older version is held there until its owner decides.
    until: ({ phase, version, ready, replicas }) =>
      phase === 'Ready' || (phase === 'Upgrading' && version === planned.version && ready >= replicas),
  });
  // drover gives up a restore that cannot begin, if the cluster has recovered meanwhile.
  if (members.some(({ id }) => old.has(id)))
    throw new Fault(
      'RestoreAbandoned',
      `the restore was given up, and the cluster runs on as it was\nNext: drover get events ${CONTROL_PLANE}`,
    );
  output.result(`The cluster is restored from ${from}.`);
  if (phase !== 'Ready' && message) output.note(`warning: ${message}`);
}

function render({ from, time, version, replaces }: RestoreResource): string {
  return table([
    ['Source:', from],
    ...(time ? [['Taken:', formatTime(time)]] : []),
    ['Version:', version],
    ['Replaces:', replaces.length > 0 ? `${replaces.join(', ')}; no etcd disk is deleted` : 'no member'],
  ]);
}
