import { isDeepStrictEqual } from 'node:util';
import { Fault } from '../../common/fault.ts';
import type { Log } from '../../common/log.ts';
import { pluralize } from '../../common/text.ts';
import { formatSize } from '../../common/units.ts';
import { type Config, sharedLabel } from '../../config/config.ts';
import { copyRecords, isVmId, type Records } from '../../model/formats/records.ts';
import { isMember, type Worker } from '../../model/formats/worker.ts';
import type { ClusterView, InstallationClaim } from '../../model/ports/cluster.ts';
import type { HypervisorView } from '../../model/ports/host-view.ts';
import type { Observed } from '../../model/ports/observed.ts';
import { AuxiliaryStore } from '../../state/consoles-certificates-digests.ts';
import { inspectDatabase } from '../../state/database.ts';
import { loadRecords } from '../../state/record-store.ts';

// Lists what an installation owns, and what blocks a purge. Everything here is read-only.

export const SILENT_LOG: Log = { debug() {}, info() {}, warn() {}, error() {} };

export interface SavedState {
  records: Records;
  /** By node. */
  certificateExpiries: Map<string, number>;
}

/** Reads a copy of the database, so it works while the daemon runs. */
export function readState(stateDir: string): SavedState {
  const db = inspectDatabase(stateDir);
  if (!db) return { records: copyRecords(), certificateExpiries: new Map() };
  try {
    return {
      records: loadRecords(db),
      certificateExpiries: new AuxiliaryStore(db, SILENT_LOG).certificateExpiries(),
    };
  } finally {
    db.close();
  }
}

export interface OwnedResources {
  config: Config;
  records: Records;
  hosts: ReadonlyMap<string, HypervisorView>;
  /** The cluster is drover's own, and goes with the purge. */
  doomed: boolean;
  /** Only a doomed one may be out of view. */
  cluster: ClusterView | undefined;
}

export function requireObserved<T>(what: string, observed: Observed<T>): T {
  if (observed.known) return observed.value;
  throw new Fault('OutOfView', `nothing is purged while ${what} cannot be seen: ${observed.failure.message}`);
}

type KnownVm = Pick<Worker, 'id' | 'slot' | 'protected' | 'revision' | 'member'>;

/** Merges the database's records with the domains' marks, since either may be out of date. */
function vmsOf({ records, hosts }: OwnedResources): KnownVm[] {
  const workers = new Map<string, KnownVm>([...records.workers, ...records.members]);
  for (const [host, { domains }] of hosts) {
    for (const { mark } of domains) {
      if (!mark) continue;
      const record = workers.get(mark.id);
      const latest = record && record.revision >= mark.revision ? record : mark;
      workers.set(mark.id, { ...latest, slot: { ...latest.slot, host } });
    }
  }
  return [...workers.values()].sort((a, b) =>
    a.slot.name.localeCompare(b.slot.name, 'en', { numeric: true }),
  );
}

function workersOf(owned: OwnedResources): KnownVm[] {
  return vmsOf(owned).filter((vm) => !isMember(vm));
}

export function membersOf(owned: OwnedResources): KnownVm[] {
  return vmsOf(owned).filter(isMember);
}

export function endpointNamesOf({ config, records }: OwnedResources): string[] {
  return [...new Set([records.controlPlane?.dnsNames ?? [], config.controlPlane?.fqdn ?? []].flat())];
}

/** `size` is absent where only the key volume is left. */
export interface EtcdDisk {
  host: string;
  owner: string;
  name: string;
  size?: number;
}

/** Known by a key volume or by a member, and never by name: an older installation may have a pool of that name. */
export function etcdDisksOf(owned: OwnedResources): EtcdDisk[] {
  const named = membersOf(owned).map(({ slot, member }) => ({ owner: slot.name, name: member?.disk }));
  return [...owned.hosts].flatMap(([host, { storage }]) => {
    const { keyVolumes = [], dataDisks = [] } = storage ?? {};
    const disks = dataDisks.filter((disk) => disk.retained && isAmong([...keyVolumes, ...named], disk));
    return [...disks, ...keyVolumes.filter((keys) => !isAmong(disks, keys))].map((each) => ({
      ...each,
      host,
    }));
  });
}

function isAmong(disks: readonly Partial<EtcdDisk>[], { owner, name }: Omit<EtcdDisk, 'host'>): boolean {
  return disks.some((disk) => disk.owner === owner && disk.name === name);
}

export function sharedNamesOf({ pools, dns }: Config, pool: string): string[] {
  if (!dns) return [];
  return (pools.get(pool)?.dnsNames ?? []).map((name) => `${sharedLabel(name, dns.zone)}.${dns.zone}`);
}

function retainedDisks(owned: OwnedResources): string[] {
  const etcdDisks = etcdDisksOf(owned);
  return [...owned.hosts].flatMap(([host, { storage }]) =>
    (storage?.dataDisks ?? [])
      .filter((disk) => disk.retained && !isAmong(etcdDisks, disk))
      .map(({ owner, name, size }) => `${owner}.${name} (${formatSize(size)} on ${host})`),
  );
}

/** A line for each kind of thing that a purge removes from libvirt, DNS and the cluster. */
export function listOwnedResources(owned: OwnedResources): string[] {
  const { config, records, hosts, cluster, doomed } = owned;
  const shared = new Set([
    ...[...records.pools.values()].flatMap(({ dnsNames = [] }) => dnsNames),
    ...[...config.pools.keys()].flatMap((pool) => sharedNamesOf(config, pool)),
  ]);
  return [
    ...workersOf(owned).map(({ slot }) =>
      config.machines.has(slot.host)
        ? `the Node and DNS records of the machine ${slot.name}, which is turned off and not erased`
        : `the worker ${slot.name} on ${slot.host}, with its disks, Node and DNS records`,
    ),
    ...retainedDisks(owned).map((disk) => `the retained disk ${disk}`),
    ...[...shared].map((name) => `the shared DNS name ${name}`),
    ...[...hosts].flatMap(([host, { storage }]) => {
      const pool = `the storage pool ${config.hosts.get(host)?.storagePool}, if drover made it and it is then empty`;
      return storage ? `on ${host}: ${pluralize(storage.images.size, 'base image')}, and ${pool}` : [];
    }),
    ...[...hosts].flatMap(([host, { natNetworks }]) =>
      [...natNetworks.keys()].map((name) => `on ${host}: the NAT network ${name}`),
    ),
    ...(cluster && !doomed
      ? [
          `in the cluster: ${pluralize(cluster.tokens.size, 'join token')}, the tokens' RBAC bindings and the claim`,
        ]
      : []),
  ];
}

/** The reasons to refuse a purge that `--force` overrides. */
export function purgeBlockers(owned: OwnedResources): string[] {
  const vms = vmsOf(owned);
  const names = new Set(vms.map(({ slot }) => slot.name));
  return [
    ...vms.flatMap(({ slot, protected: guarded }) => (guarded ? `${slot.name} is protected` : [])),
    ...(owned.cluster?.pinnedVolumes ?? []).flatMap(({ name, claim, nodes, ephemeral }) => {
      const node = nodes.find((each) => names.has(each));
      return node && !ephemeral
        ? `the PersistentVolume ${name} (claim ${claim}) has its data on ${node}`
        : [];
    }),
    ...retainedDisks(owned).map((disk) => `${disk} is a retained disk`),
  ];
}

/** Throws for the reasons to refuse a purge that `--force` does not override. */
export function checkOwnership(owned: OwnedResources, self: InstallationClaim, takeOver: boolean): void {
  const { config, records, hosts, cluster } = owned;
  const claim = cluster?.claim;
  if (claim && !takeOver && !isDeepStrictEqual(claim, self)) {
    throw new Fault(
      'NameClaimed',
      `the installation "${config.name}" is run by another drover, on ${claim.machine} with its state in ` +
        `${claim.stateDir}. Purge it there or, if that one is gone for good, add --take-over`,
    );
  }
  for (const [host, { domains }] of hosts) {
    const domain = domains.find(({ uuid, unreadableMark }) => unreadableMark && !isVmId(records, uuid));
    if (!domain) continue;
    const what = `the mark of ${domain.name} on ${host} is damaged or from a newer drover`;
    throw new Fault('UnreadableMark', `${what}; purge with that drover, or remove the domain by hand`);
  }
  const onUnknownHost = vmsOf(owned).find(
    ({ slot }) => !hosts.has(slot.host) && !config.machines.has(slot.host),
  )?.slot;
  if (onUnknownHost)
    throw new Fault(
      'HostUnknown',
      `${onUnknownHost.name} is on ${onUnknownHost.host}, which is not in the config; put it back`,
    );
}
