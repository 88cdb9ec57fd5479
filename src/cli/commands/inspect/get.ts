import type { Command } from 'commander';
import type { DaemonClient } from '../../../api-client/client.ts';
import { formatOption, KINDS, kindOf, nonEmpty, parseCount, parseSince, targetOf } from '../../arguments.ts';
import { connect, type QueryContext } from '../../context.ts';
import {
  type Column,
  colouredRows,
  headerOf,
  narrowColumns,
  relevantColumns,
  rowsOf,
} from '../../output/columns.ts';
import { type DataFormat, serialise, table } from '../../output/format.ts';
import type { Output } from '../../output/output.ts';
import { pollDaemonUntil } from '../../wait/poll.ts';
import { DEFAULT_EVENTS, events } from './event-listing.ts';
import {
  components,
  disks,
  hosts,
  images,
  type Listing,
  members,
  pools,
  snapshots,
  workers,
} from './listings.ts';

interface Options {
  output?: DataFormat | 'wide';
  watch?: boolean;
  pool?: string;
  since?: string;
  limit?: number;
}

const CHOICES = 'pools, workers, members, hosts, images, disks, snapshots, components or events';

type Item = { name: string; id?: string | number };

/** A listing, and how the user wants it. */
interface View {
  client: DaemonClient;
  output: Output;
  listing: Listing<Item>;
  columns: Column<Item>[];
  format: DataFormat | undefined;
  name: string | undefined;
}

export function addGet(program: Command, context: QueryContext): void {
  program
    .command('get')
    .description(`list ${CHOICES}`)
    .showHelpAfterError(`Add --help for usage. The kinds are ${CHOICES}.`)
    .argument('<kind>', `${CHOICES}; or KIND/NAME`)
    .argument('[name]', 'only this one; for events, only those about it', nonEmpty)
    .addOption(formatOption('wide'))
    .option('-w, --watch', 'go on printing changes')
    .option('--pool <pool>', "only this pool's workers", nonEmpty)
    .option('--since <time>', 'only events since then: a duration such as 2h, or a time', parseSince)
    .option(
      '--limit <count>',
      `only this many of the newest events (default: ${DEFAULT_EVENTS}, or all with --since)`,
      parseCount,
    )
    .action(async (first: string, second: string | undefined, options: Options, command: Command) => {
      const target = targetOf(first, second, KINDS);
      const kind = target?.kind ?? kindOf(first, KINDS);
      if (!kind) command.error(`error: cannot get "${first}"`);
      const name = target?.kind && target.name;
      const { since, limit } = options;
      if ((since ?? limit) !== undefined && kind !== 'event')
        command.error('error: --since and --limit are for events');
      if (options.pool && (kind !== 'worker' || name)) command.error('error: --pool is for listing workers');
      // Each look lists the bucket.
      if (options.watch && kind === 'snapshot')
        command.error('error: snapshots cannot be watched; try "drover get events snapshots --watch"');
      const client = await connect(context);
      const listing: Listing<Item> = {
        pool: pools(client),
        worker: workers(client, options.pool),
        member: members(client),
        snapshot: snapshots(client, context.output),
        host: hosts(client),
        image: images(client),
        disk: disks(client),
        component: components(client),
        event: events(client, context.output, { name, since, limit }),
      }[kind];
      const columns = options.output === 'wide' ? listing.columns : narrowColumns(listing.columns);
      const format = options.output === 'wide' ? undefined : options.output;
      await (options.watch ? watch : show)({
        client,
        output: context.output,
        listing,
        columns,
        format,
        name,
      });
    });
}

async function show({ output, listing, columns, format, name }: View): Promise<void> {
  const one = name === undefined ? undefined : await listing.one?.(name);
  const items = one ? [one] : await listing.list();
  const shown = relevantColumns(columns, items);
  if (format) output.result(await serialise(one ?? { items }, format));
  else if (items.length === 0) output.note(listing.empty);
  else output.result(table([headerOf(shown), ...colouredRows(output, shown, items)]));
}

async function watch(view: View): Promise<void> {
  const { client, output, listing, name } = view;
  const list = async (): Promise<Item[]> =>
    (await listing.list()).filter((item) => name === undefined || item.name === name);
  // Outside pollUntil(), so that a wrong name or a daemon that is down fails at once.
  if (name !== undefined) await listing.one?.(name);
  const first = await list();
  if (first.length === 0) output.note('Nothing yet; watching.');
  const print = changePrinter({ ...view, columns: relevantColumns(view.columns, first) });
  await print(first);
  await pollDaemonUntil({ client, output, signal: output.closed }, async () => {
    await print(await list());
    return false;
  });
}

/** Returns a function that prints the items which look different from the last time that it was called. */
function changePrinter({ output, listing, columns, format }: View): (items: Item[]) => Promise<void> {
  const widths: number[] = [];
  const keyOf = (item: Item): string | number => item.id ?? item.name;
  // Rendered at a fixed time, so that a growing AGE does not count as a change.
  const signatureOf = (item: Item): string => JSON.stringify(format ? item : rowsOf(columns, [item], 0));
  let last = new Map<string | number, Item>();

  return async (items) => {
    const now = new Map(items.map((item) => [keyOf(item), item]));
    const changed = items.filter((item) => {
      const before = last.get(keyOf(item));
      return !before || signatureOf(before) !== signatureOf(item);
    });
    // Events have no `one`, and are never reported as gone.
    if (listing.one) for (const [key, { name }] of last) if (!now.has(key)) output.note(`${name} is gone.`);
    last = now;
    if (format) {
      for (const item of changed) output.result(await documentOf(item, format));
    } else if (changed.length > 0) {
      const header = widths.length === 0 ? [headerOf(columns)] : [];
      output.result(table([...header, ...colouredRows(output, columns, changed)], widths));
    }
  };
}

async function documentOf(item: Item, format: DataFormat): Promise<string> {
  return format === 'json' ? JSON.stringify(item) : `---\n${await serialise(item, format)}`;
}
