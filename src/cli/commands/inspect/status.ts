import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import type { DaemonClient } from '../../../api-client/client.ts';
import { Fault } from '../../../common/fault.ts';
import { pluralize } from '../../../common/text.ts';
import { SECOND } from '../../../common/units.ts';
import type { StatusResource } from '../../../model/formats/api-resources.ts';
import { adviceOf, type Verdict } from '../../../model/formats/verdict.ts';
import { formatOption } from '../../arguments.ts';
import { connect, type QueryContext } from '../../context.ts';
import {
  attentionSection,
  COMPONENT_COLUMNS,
  controlPlaneFields,
  listSection,
  MEMBER_COLUMNS,
  POOL_COLUMNS,
} from '../../output/columns.ts';
import { age, type DataFormat, formatTime, section, serialise } from '../../output/format.ts';
import type { Output } from '../../output/output.ts';

/** How long `--check` waits for the verdict of a daemon that has just started. */
const CONNECT_WAIT = 15 * SECOND;
const POLL_EVERY = 250;

const VERDICTS = {
  healthy: ['good', 'is healthy'],
  attention: ['bad', 'needs attention'],
  unknown: ['warn', 'is still connecting'],
} as const;

export function addStatus(program: Command, context: QueryContext): void {
  program
    .command('status')
    .description('show what needs attention, and services, the control plane, pools, components and warnings')
    .addOption(formatOption())
    .option('--check', 'exit with 1 unless all is healthy')
    .action(async ({ output: format, check }: { output?: DataFormat; check?: boolean }) => {
      const client = await connect(context);
      const deadline = Date.now() + CONNECT_WAIT;
      let status = await fetchStatus(client);
      while (check && status.services.some(({ connecting }) => connecting) && Date.now() < deadline) {
        await sleep(POLL_EVERY);
        status = await fetchStatus(client);
      }
      context.output.result(format ? await serialise(status, format) : render(context.output, status));
      if (!check || status.healthy) return;
      const found = status.verdict === 'unknown' ? '' : `: ${pluralize(status.attention.length, 'problem')}`;
      throw new Fault('NotHealthy', `${status.name} ${VERDICTS[status.verdict][1]}${found}`);
    });
}

/** A daemon that has not been restarted since an upgrade may give no verdict. */
async function fetchStatus(client: DaemonClient): Promise<StatusResource> {
  const status = await client.call<Omit<StatusResource, keyof Verdict>>('/v1/status');
  return { verdict: status.healthy ? 'healthy' : 'attention', attention: [], ...status };
}

function render(output: Output, status: StatusResource): string {
  const [tone, verdict] = VERDICTS[status.verdict];
  const { earliestCertificateExpiry: expiry, controlPlane: plane } = status;
  return [
    `${status.name} ${output.colour(tone, verdict)} (drover ${status.version}, up ${age(status.startedAt)})`,
    ...attentionSection(status.attention),
    ...section(
      'Services',
      status.services.map(({ kind, name, ok, connecting, message }) =>
        connecting
          ? [kind, name, output.colour('warn', 'connecting'), '']
          : [kind, name, ok ? output.colour('good', 'ok') : output.colour('bad', 'failing'), message],
      ),
    ),
    ...section(
      'Control plane',
      Object.entries(plane ? controlPlaneFields(plane) : {}).map(([label, value]) => [`${label}:`, value]),
    ),
    ...listSection('Members', MEMBER_COLUMNS, plane?.members ?? []),
    ...listSection('Pools', POOL_COLUMNS, status.pools),
    // Their messages are among the problems and warnings.
    ...listSection('Components', COMPONENT_COLUMNS.slice(0, -1), status.components ?? []),
    ...section(
      'Warnings',
      adviceOf(status).map(({ reason, message }) => [output.colour('warn', reason), message]),
    ),
    ...(expiry ? [`Earliest certificate expiry: ${expiry.node}, ${formatTime(expiry.time)}`] : []),
  ].join('\n\n');
}
