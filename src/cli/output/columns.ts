import { formatList, shortDigest } from '../../common/text.ts';
import { formatSize } from '../../common/units.ts';
import type {
  AttentionItem,
  ComponentResource,
  ControlPlaneResource,
  DiskResource,
  EventResource,
  HostResource,
  ImageResource,
  MemberResource,
  PoolResource,
  SnapshotResource,
  WorkerResource,
} from '../../model/formats/api-resources.ts';
import { headlineOf } from '../../model/formats/verdict.ts';
import { age, type Cell, formatTime, section, yesNo } from './format.ts';
import type { Output, Tone } from './output.ts';
import { nextScheduledSize } from './schedule.ts';

// The columns of each kind's table.

export interface Column<Item> {
  title: string;
  cell(item: Item, now: number): Cell;
  tone?(item: Item): Tone | undefined;
  /** Only with `-o wide`. */
  wide?: true;
  /** Only if this holds for some row. */
  when?(item: Item): boolean;
}

export function size(bytes: number | null | undefined): string | null {
  return typeof bytes === 'number' ? formatSize(bytes) : null;
}

/** What is wrong with a pool or holding it up, a sentence each. */
export function poolProblems(pool: PoolResource): string[] {
  return pool.conditions.filter(({ status }) => status !== 'True').map((c) => c.message || c.reason);
}

export const POOL_COLUMNS: Column<PoolResource>[] = [
  { title: 'NAME', cell: (pool) => pool.name },
  {
    title: 'READY',
    cell: (pool) => `${pool.unknown ? '?' : pool.ready}/${pool.replicas}`,
    tone: (pool) => (pool.ready < pool.replicas ? 'warn' : 'good'),
  },
  { title: 'CURRENT', cell: (pool) => pool.current },
  { title: 'UP-TO-DATE', cell: (pool) => pool.upToDate },
  {
    title: 'STANDBY',
    cell: ({ standby }) => (standby ? `${standby.parked}/${standby.wanted}` : null),
    when: ({ standby }) => standby !== undefined,
  },
  {
    title: 'SCHEDULED',
    cell: ({ schedule }, now) => (schedule ? nextScheduledSize(schedule, now) : null),
    when: ({ schedule }) => schedule !== undefined,
  },
  { title: 'IMAGE', cell: (pool) => pool.image },
  { title: 'CPUS', cell: (pool) => pool.cpus, wide: true },
  { title: 'MEMORY', cell: (pool) => size(pool.memory), wide: true },
  { title: 'PAUSED', cell: (pool) => yesNo(pool.paused), wide: true },
  { title: 'MESSAGE', cell: (pool) => poolProblems(pool).join('; ') },
];

const PHASE_TONES: Record<string, Tone> = { Ready: 'good', Standby: 'good', NotReady: 'bad', Failed: 'bad' };

/** What a worker or member is made of. */
const VM_COLUMNS: Column<WorkerResource | MemberResource>[] = [
  {
    title: 'IMAGE',
    cell: (vm) => vm.image ?? (vm.imageDigest ? shortDigest(vm.imageDigest) : null),
    wide: true,
  },
  { title: 'CPUS', cell: (vm) => vm.cpus ?? null, wide: true },
  { title: 'MEMORY', cell: (vm) => size(vm.memory), wide: true },
  { title: 'DISK', cell: (vm) => size(vm.disk), wide: true },
  { title: 'MAC', cell: (vm) => vm.macs?.join(',') || null, wide: true },
];

export const WORKER_COLUMNS: Column<WorkerResource>[] = [
  { title: 'NAME', cell: (worker) => worker.name },
  { title: 'POOL', cell: (worker) => worker.pool },
  { title: 'PHASE', cell: (worker) => worker.phase, tone: ({ phase }) => PHASE_TONES[phase] ?? 'warn' },
  { title: 'ADDRESS', cell: (worker) => worker.addresses[0] ?? null },
  { title: 'AGE', cell: (worker, now) => age(worker.createdAt, now) },
  { title: 'HOST', cell: (worker) => worker.host, wide: true },
  { title: 'VERSION', cell: (worker) => worker.version, wide: true },
  { title: 'FQDN', cell: (worker) => worker.fqdn, wide: true },
  { title: 'OTHER-ADDRESSES', cell: (worker) => worker.addresses.slice(1).join(',') || null, wide: true },
  ...VM_COLUMNS,
  { title: 'MESSAGE', cell: (worker) => worker.message },
];

export const MEMBER_COLUMNS: Column<MemberResource>[] = [
  { title: 'NAME', cell: (member) => member.name },
  { title: 'PHASE', cell: (member) => member.phase, tone: ({ phase }) => PHASE_TONES[phase] ?? 'warn' },
  { title: 'ETCD', cell: ({ etcd }) => etcd.role },
  { title: 'VERSION', cell: (member) => member.version },
  { title: 'HOST', cell: (member) => member.host },
  { title: 'ADDRESS', cell: (member) => member.addresses[0] ?? null },
  { title: 'AGE', cell: (member, now) => age(member.createdAt, now) },
  { title: 'ENDPOINT', cell: (member) => yesNo(member.endpoint), wide: true },
  { title: 'ETCD-SIZE', cell: ({ etcd }) => size(etcd.size), wide: true },
  { title: 'ETCD-DISK', cell: ({ etcd }) => etcd.disk, wide: true },
  { title: 'FQDN', cell: (member) => member.fqdn, wide: true },
  ...VM_COLUMNS,
  { title: 'MESSAGE', cell: (member) => member.message },
];

export const SNAPSHOT_COLUMNS: Column<SnapshotResource>[] = [
  { title: 'NAME', cell: (snapshot) => snapshot.name },
  { title: 'AGE', cell: (snapshot, now) => age(snapshot.time, now) },
  { title: 'TIME', cell: (snapshot) => snapshot.time, wide: true },
  { title: 'REASON', cell: (snapshot) => snapshot.reason, wide: true },
  { title: 'VERSION', cell: (snapshot) => snapshot.version, wide: true },
  { title: 'SIZE', cell: (snapshot) => size(snapshot.size) },
  { title: 'LOCATIONS', cell: (snapshot) => snapshot.locations.join(',') },
  { title: 'CLUSTER', cell: ({ foreign }) => (foreign ? 'another' : 'this'), when: ({ foreign }) => foreign },
];

/** The control plane as a whole, as labels and values. */
export function controlPlaneFields(plane: ControlPlaneResource): Record<string, Cell> {
  const { phase, message, version, targetVersion, quorum, leader, lastSnapshot } = plane;
  return {
    Phase: message ? `${phase}: ${message}` : phase,
    Endpoint: plane.endpoint,
    Version: version === targetVersion ? version : `${version ?? 'none yet'}, to be ${targetVersion}`,
    Members: `${plane.ready} of ${plane.replicas} Ready`,
    Quorum: quorum === null ? 'unknown' : `${yesNo(quorum)}${leader ? `, led by ${leader}` : ''}`,
    'Last snapshot': lastSnapshot ? formatTime(lastSnapshot) : 'none yet',
  };
}

export const HOST_COLUMNS: Column<HostResource>[] = [
  { title: 'NAME', cell: (host) => host.name },
  {
    title: 'REACHABLE',
    cell: (host) => yesNo(host.reachable),
    tone: (host) => (host.reachable ? 'good' : 'bad'),
  },
  { title: 'STATE', cell: (host) => host.state },
  { title: 'WORKERS', cell: (host) => host.workers },
  { title: 'FREE-MEMORY', cell: (host) => size(host.memory?.free) },
  { title: 'FREE-DISK', cell: (host) => size(host.storage?.available) },
  { title: 'CPUS', cell: (host) => host.cpus, wide: true },
  { title: 'ACCELERATOR', cell: (host) => host.accelerator, wide: true },
  { title: 'URI', cell: (host) => host.uri, wide: true },
  { title: 'MESSAGE', cell: (host) => host.message },
];

const IMAGE_TONES: Record<string, Tone> = {
  present: 'good',
  importing: 'warn',
  unknown: 'warn',
  failed: 'bad',
};

/** A host's own state is shown where it differs from the whole's. */
function hostsOf({ hosts, state }: ImageResource): Cell {
  const odd = hosts.filter((host) => host.state !== state).map((host) => `${host.name}(${host.state})`);
  const rest = hosts.filter((host) => host.state === state).map(({ name }) => name);
  return formatList([...odd, ...rest], 4, ',') || null;
}

export const IMAGE_COLUMNS: Column<ImageResource>[] = [
  { title: 'NAME', cell: (image) => image.name },
  { title: 'KIND', cell: (image) => image.kind },
  { title: 'DIGEST', cell: ({ digest }) => digest && shortDigest(digest) },
  { title: 'SIZE', cell: (image) => size(image.size) },
  { title: 'STATE', cell: (image) => image.state, tone: ({ state }) => IMAGE_TONES[state] },
  { title: 'HOSTS', cell: hostsOf },
  { title: 'POOLS', cell: (image) => image.pools.join(',') || null },
  { title: 'WORKERS', cell: (image) => image.workers.length },
  { title: 'USED-BY', cell: (image) => formatList(image.workers, 8, ',') || null, wide: true },
  { title: 'MESSAGE', cell: (image) => image.message },
];

export const DISK_COLUMNS: Column<DiskResource>[] = [
  { title: 'NAME', cell: (disk) => disk.name },
  { title: 'HOST', cell: (disk) => disk.host },
  { title: 'SIZE', cell: (disk) => size(disk.size) },
  { title: 'RETAINED', cell: (disk) => yesNo(disk.retained) },
  { title: 'IN-USE', cell: (disk) => yesNo(disk.inUse) },
  { title: 'STORAGE-POOL', cell: (disk) => disk.storagePool, wide: true },
  { title: 'VOLUME', cell: (disk) => disk.volume, wide: true },
  { title: 'PERSISTENT-VOLUMES', cell: (disk) => disk.persistentVolumes.join(',') || null },
];

export const COMPONENT_COLUMNS: Column<ComponentResource>[] = [
  { title: 'NAME', cell: (component) => component.name },
  {
    title: 'STATE',
    cell: (component) => component.state,
    tone: ({ state }) => (state === 'Installed' ? 'good' : state === 'Failed' ? 'bad' : 'warn'),
  },
  { title: 'VERSION', cell: (component) => component.version },
  { title: 'KIND', cell: (component) => component.kind, wide: true },
  { title: 'MESSAGE', cell: (component) => component.message },
];

export const EVENT_COLUMNS: Column<EventResource>[] = [
  { title: 'AGE', cell: (event, now) => age(event.time, now) },
  { title: 'TIME', cell: (event) => event.time, wide: true },
  {
    title: 'TYPE',
    cell: (event) => event.type,
    tone: ({ type }) => (type === 'Warning' ? 'warn' : undefined),
  },
  { title: 'OBJECT', cell: (event) => `${event.kind}/${event.name}` },
  { title: 'REASON', cell: (event) => event.reason },
  { title: 'MESSAGE', cell: (event) => event.message },
];

export function narrowColumns<Item>(columns: Column<Item>[]): Column<Item>[] {
  return columns.filter((column) => !column.wide);
}

export function relevantColumns<Item>(columns: Column<Item>[], items: Item[]): Column<Item>[] {
  return columns.filter(({ when }) => !when || items.some(when));
}

export function headerOf<Item>(columns: Column<Item>[]): string[] {
  return columns.map((column) => column.title);
}

export function rowsOf<Item>(columns: Column<Item>[], items: Item[], now = Date.now()): Cell[][] {
  return items.map((item) => columns.map((column) => column.cell(item, now)));
}

/** The rows, in colour where `output` takes it. */
export function colouredRows<Item>(output: Output, columns: Column<Item>[], items: Item[]): Cell[][] {
  const now = Date.now();
  return items.map((item) =>
    columns.map(({ cell, tone }) => output.colour(tone?.(item), String(cell(item, now) ?? '-'))),
  );
}

export function listSection<Item>(title: string, columns: Column<Item>[], items: Item[]): string[] {
  const shown = relevantColumns(narrowColumns(columns), items);
  return section(title, rowsOf(shown, items), headerOf(shown));
}

export function attentionSection(items: readonly AttentionItem[]): string[] {
  const rows = items.map((item) => [item.reason, age(item.since), `${headlineOf(item)}: ${item.message}`]);
  return section('Needs attention', rows);
}
