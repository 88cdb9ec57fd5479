import type { Command } from 'commander';
import type { DaemonClient } from '../../../api-client/client.ts';
import { Fault } from '../../../common/fault.ts';
import { shortDigest } from '../../../common/text.ts';
import type {
  AttentionItem,
  Blocker,
  ComponentResource,
  Condition,
  ControlPlaneResource,
  EventResource,
  HostResource,
  MemberResource,
  PoolResource,
  StatusResource,
  WorkerResource,
} from '../../../model/formats/api-resources.ts';
import { CONTROL_PLANE } from '../../../model/formats/control-plane-name.ts';
import { DESCRIBABLE, kindOf, nonEmpty, targetOf } from '../../arguments.ts';
import { connect, type QueryContext } from '../../context.ts';
import {
  attentionSection,
  controlPlaneFields,
  EVENT_COLUMNS,
  listSection,
  MEMBER_COLUMNS,
  size,
  WORKER_COLUMNS,
} from '../../output/columns.ts';
import { age, type Cell, formatTime, INDENT, section, titled, yesNo } from '../../output/format.ts';
import { scheduleFields, scheduleSection } from '../../output/schedule.ts';
import { messageTable } from '../../output/wrap.ts';
import { journalSection } from './journal.ts';

const RECENT_EVENTS = 20;
/** The names under which the daemon reports on the control plane as a whole. */
const CONTROL_PLANE_PARTS = [CONTROL_PLANE, 'etcd', 'snapshots', 's3'];

type Vm = WorkerResource | MemberResource;
type Target = { kind?: (typeof DESCRIBABLE)[number]; name: string };

/** Where the answers come from, and how wide they may be. */
interface View {
  client: DaemonClient;
  width: number | undefined;
}

export function addDescribe(program: Command, context: QueryContext): void {
  program
    .command('describe')
    .description(
      'show a worker, member, pool, host, component or control-plane, with its conditions and recent events',
    )
    .usage('[options] <name> | <kind> <name> | <kind>/<name>')
    .argument(
      '[kind]',
      'worker, member, pool, host or component; needed only if two share the name',
      nonEmpty,
    )
    .argument('[name]', 'its name', nonEmpty)
    .action(async (first: string | undefined, second: string | undefined, _: object, command: Command) => {
      if (first === undefined) command.error("error: missing required argument 'name'");
      const target = targetOf(first, second, DESCRIBABLE);
      if (!target)
        command.error(`error: cannot describe "${first}". Choose worker, member, pool, host or component.`);
      const { output } = context;
      output.result(await describe({ client: await connect(context), width: output.width }, target));
    });
}

/** Without a kind, it describes everything of that name: a pool and a host may share one. */
async function describe(view: View, target: Target): Promise<string> {
  const { client, width } = view;
  const [workers, pools, hosts, components, { attention = [], controlPlane }] = await Promise.all([
    client.list<WorkerResource>('/v1/workers'),
    client.list<PoolResource>('/v1/pools'),
    client.list<HostResource>('/v1/hosts'),
    client.list<ComponentResource>('/v1/components'),
    client.call<Partial<StatusResource>>('/v1/status'),
  ]);
  const blocks: string[] = [];
  async function add<Item extends { name: string }>(
    kind: NonNullable<Target['kind']>,
    items: Item[],
    render: (item: Item) => string[] | Promise<string[]>,
  ): Promise<void> {
    const item = items.find(({ name }) => name === target.name);
    if (!item || (target.kind ?? kind) !== kind) return;
    const events = await client.list<EventResource>('/v1/events', { name: item.name, limit: RECENT_EVENTS });
    const own = events.filter((event) => event.kind === kind);
    const problems = attention.filter((each) => each.kind === kind && each.name === item.name);
    const [summary = '', ...details] = await render(item);
    blocks.push(
      summary,
      ...attentionSection(problems),
      ...details,
      ...listSection('Events', EVENT_COLUMNS, own),
    );
  }
  await add('worker', workers, async (worker) => [
    describeWorker(worker, width),
    ...(await vmSections(view, 'workers', worker)),
  ]);
  const members = controlPlane?.members ?? [];
  await add('member', members, async (member) => [
    describeMember(member, width),
    ...(await vmSections(view, 'members', member)),
  ]);
  if (controlPlane && !target.kind && target.name === CONTROL_PLANE)
    blocks.push(...(await describeControlPlane(client, controlPlane, attention)));
  await add('pool', pools, (pool) => describePool(pool, workers, width));
  await add('host', hosts, (host) => [
    ...describeHost(host, workers),
    ...listSection(
      'Members',
      MEMBER_COLUMNS,
      members.filter((member) => member.host === host.name),
    ),
  ]);
  await add('component', components, ({ name, state, version, message }) => [
    fields({ Component: name, State: state, Version: version, Message: message }, width),
  ]);
  if (blocks.length > 0) return blocks.join('\n\n');
  throw new Fault('NotFound', notFoundMessage(target, controlPlane !== undefined));
}

function notFoundMessage({ kind, name }: Target, hasMembers: boolean): string {
  const meant = kind ? undefined : kindOf(name, DESCRIBABLE);
  if (meant) return `name the ${meant}, as in "drover describe ${meant} NAME"; see "drover get ${meant}s"`;
  const what = kind ?? `worker, ${hasMembers ? 'member, ' : ''}pool or host`;
  return `there is no ${what} "${name}"; see "drover get ${kind ?? 'worker'}s", or "drover get events ${name}" for one that is gone`;
}

function vmFields({ image, imageDigest, cpus, memory, disk, macs }: Vm): Record<string, Cell> {
  const digest = imageDigest && shortDigest(imageDigest);
  return {
    MAC: macs?.join(', ') ?? null,
    Image: digest
      ? image
        ? `${image} (${digest})`
        : `${digest}, which is no longer in the config`
      : (image ?? null),
    CPUs: cpus ?? null,
    Memory: size(memory),
    Disk: size(disk),
  };
}

async function vmSections(view: View, collection: 'workers' | 'members', vm: Vm): Promise<string[]> {
  return [
    ...conditions(vm.conditions, view.width),
    ...blockers(vm.blockers),
    ...(await journalSection(view.client, collection, vm)),
  ];
}

function describeWorker(worker: WorkerResource, width: View['width']): string {
  const values = {
    Worker: worker.name,
    Phase: worker.phase,
    Message: worker.message,
    Pool: worker.pool,
    Host: worker.host,
    Addresses: worker.addresses.join(', '),
    ...vmFields(worker),
    FQDN: worker.fqdn,
    'Provider ID': worker.providerID,
    Version: worker.version,
    Created: formatTime(worker.createdAt),
    Protected: yesNo(worker.protected),
    'Out of date': worker.outOfDate.join(', '),
    'Certificate expires': worker.certificateExpiry && formatTime(worker.certificateExpiry),
  };
  return fields(values, width);
}

function describeMember(member: MemberResource, width: View['width']): string {
  const { role, healthy, disk, size: bytes } = member.etcd;
  const values = {
    Member: member.name,
    Phase: member.phase,
    Message: member.message,
    Host: member.host,
    Addresses: member.addresses.join(', '),
    ...vmFields(member),
    FQDN: member.fqdn,
    'Provider ID': member.providerID,
    Version: member.version,
    Created: formatTime(member.createdAt),
    etcd: [role, healthy ? 'healthy' : 'not healthy', size(bytes)].filter(Boolean).join(', '),
    'etcd disk': disk,
    'Holds the endpoint': yesNo(member.endpoint),
    'Out of date': member.outOfDate.join(', '),
    'Certificate expires': member.certificateExpiry && formatTime(member.certificateExpiry),
  };
  return fields(values, width);
}

async function describeControlPlane(
  client: DaemonClient,
  plane: ControlPlaneResource,
  attention: AttentionItem[],
): Promise<string[]> {
  const isOwn = ({ kind, name }: AttentionItem | EventResource): boolean =>
    kind === 'member' || (kind === 'system' && CONTROL_PLANE_PARTS.includes(name));
  const names = [...CONTROL_PLANE_PARTS, ...plane.members.map(({ name }) => name)];
  const lists = await Promise.all(
    names.map((name) => client.list<EventResource>('/v1/events', { name, limit: RECENT_EVENTS })),
  );
  const events = lists
    .flat()
    .filter(isOwn)
    .sort((a, b) => a.id - b.id);
  return [
    fields(controlPlaneFields(plane)),
    ...attentionSection(attention.filter(isOwn)),
    ...listSection('Members', MEMBER_COLUMNS, plane.members),
    ...listSection('Events', EVENT_COLUMNS, events.slice(-RECENT_EVENTS)),
  ];
}

function describePool(pool: PoolResource, workers: WorkerResource[], width: View['width']): string[] {
  const own = workers.filter((worker) => worker.pool === pool.name);
  return [
    fields({
      Pool: pool.name,
      Replicas: `${pool.replicas} wanted, ${pool.current} current, ${pool.unknown ? `${pool.unknown} unknown` : `${pool.ready} ready`}, ${pool.upToDate} up to date`,
      ...(pool.standby && { Standby: `${pool.standby.wanted} wanted, ${pool.standby.parked} parked` }),
      ...(pool.schedule && scheduleFields(pool.schedule)),
      Paused: yesNo(pool.paused),
      Strategy: pool.strategy ?? null,
      Image: pool.image,
      CPUs: pool.cpus,
      Memory: size(pool.memory),
    }),
    ...(pool.schedule ? scheduleSection(pool.schedule) : []),
    ...conditions(pool.conditions, width),
    ...blockers(pool.blockers),
    ...listSection('Workers', WORKER_COLUMNS, own),
  ];
}

function describeHost(host: HostResource, workers: WorkerResource[]): string[] {
  const { memory, storage } = host;
  const own = workers.filter((worker) => worker.host === host.name);
  return [
    fields({
      Host: host.name,
      URI: host.uri,
      State: host.state,
      Reachable: yesNo(host.reachable),
      Message: host.message,
      Accelerator: host.accelerator,
      CPUs: host.cpus,
      Memory:
        memory &&
        `${size(memory.free)} free of ${size(memory.total)}; ${size(memory.workers)} for workers, ${size(memory.foreign)} for other VMs, ${size(memory.reserved)} reserved`,
      Storage:
        storage &&
        `${size(storage.available)} free of ${size(storage.capacity)}; ${size(storage.promised)} promised`,
    }),
    ...listSection('Workers', WORKER_COLUMNS, own),
  ];
}

function fields(values: Record<string, Cell>, width?: number): string {
  const known = Object.entries(values).filter(([, value]) => value !== null && value !== '');
  return messageTable(
    known.map(([label, value]) => [`${label}:`, value]),
    width,
  );
}

function conditions(all: Condition[], width: View['width']): string[] {
  if (all.length === 0) return [];
  const rows = all.map(({ type, status, since, reason, message }) => [
    type,
    status,
    age(since),
    reason,
    message,
  ]);
  const header = ['TYPE', 'STATUS', 'FOR', 'REASON', 'MESSAGE'];
  return [titled('Conditions', messageTable([header, ...rows], width && width - INDENT.length))];
}

function blockers(all: Blocker[]): string[] {
  const rows = all.map(({ worker, kind, name, since, message }) => [worker, kind, name, age(since), message]);
  return section('Blockers', rows, ['WORKER', 'KIND', 'NAME', 'FOR', 'MESSAGE']);
}
