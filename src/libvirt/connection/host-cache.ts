import { Fault, messageOf, toFailureInfo } from '../../common/fault.ts';
import { type HostSettings, STORAGE_UNREADABLE } from '../../model/ports/host.ts';
import type {
  DataDiskView,
  HypervisorStorageView,
  HypervisorView,
  NetworkView,
  StorageSpace,
} from '../../model/ports/host-view.ts';
import { type DhcpTable, dhcpTables, networkView } from '../dhcp-reservations.ts';
import { type DomainInfo, toDomainInfo, toDomainView } from '../domain/info.ts';
import { NetworkFilters } from '../firewall/filters.ts';
import { NatCache } from '../nat/cache.ts';
import type { OtherPools } from '../storage/other-pools.ts';
import { StoragePool } from '../storage/pool.ts';
import { isWholeUpload } from '../storage/small-volumes.ts';
import {
  consolePoolName,
  IMAGE_FORMATS,
  type ImageFormat,
  VolumeNames,
  type VolumeRole,
} from '../storage/volume-names.ts';
import { type LibvirtClient, LibvirtError } from './client.ts';
import { type HostInfo, isShuttingDown } from './host-info.ts';

/** Domains read in one call: few enough that other calls get their turn. */
const DOMAIN_BATCH_SIZE = 16;

export interface HostContext {
  installation: string;
  host: HostSettings;
  client: LibvirtClient;
  hostInfo: HostInfo;
  otherPools: OtherPools;
}

/**
 * A cache of one host's domains, pools and networks, for the life of one connection. Replies arrive in order
 * and each is stored at once, so a slow resync never overwrites newer data.
 */
export class HostCache {
  readonly context: HostContext;
  readonly names: VolumeNames;
  readonly pool: StoragePool;
  /** Most hosts have no such pool: see storage/console-logs.ts. */
  readonly consolePool: StoragePool;
  readonly nat: NatCache;
  readonly filters: NetworkFilters;
  readonly #domains = new Map<string, DomainInfo>();
  readonly #networks = new Map<string, DhcpTable[]>();
  readonly #unreadableNetworks = new Map<string, Fault>();
  #shuttingDown = false;

  constructor(context: HostContext) {
    this.context = context;
    this.names = new VolumeNames(context.installation);
    this.pool = new StoragePool(context.client, context.host.storagePool);
    this.consolePool = new StoragePool(context.client, consolePoolName(context.installation));
    this.nat = new NatCache(context.client, context.installation, this.#domains);
    this.filters = new NetworkFilters(context.client, context.installation);
  }

  /**
   * Reads all but the other pools. Returns the reason, if any, why some volume or some user of one may have been
   * missed. `full` also rereads the volumes that are already cached.
   */
  async readAll(full: boolean): Promise<Fault | null> {
    const { client } = this.context;
    const refreshed = await this.pool.refresh();
    await this.pool.readAll(full ? 'all' : 'new');
    await this.consolePool.refresh();
    if (this.consolePool.info) await this.consolePool.readAll('new');
    await this.readNetworks();
    await this.filters.readAll();
    await this.readDomains([...(await client.call('listDomains')), ...this.#domains.keys()]);
    await this.nat.readAll(this.#networks.keys());
    return refreshed && this.pool.fullyListed
      ? (this.#unreadableUsers()[0] ?? null)
      : new Fault('StorageBusy', `storage pool ${this.pool.name} is busy building a volume`);
  }

  async readDomains(uuids: Iterable<string>): Promise<void> {
    // Checked first, so that a worker stopped by the host's shutdown is never reported without that cause.
    this.#shuttingDown = await isShuttingDown(this.context.host.uri);
    const unread = [...new Set(uuids)];
    while (unread.length > 0) await this.#readDomainBatch(unread.splice(0, DOMAIN_BATCH_SIZE));
  }

  async readDomain(uuid: string): Promise<DomainInfo | undefined> {
    await this.#readDomainBatch([uuid]);
    return this.#domains.get(uuid);
  }

  async #readDomainBatch(uuids: readonly string[]): Promise<void> {
    const { client, installation } = this.context;
    const found = await client.call('readDomains', uuids);
    for (const [index, uuid] of uuids.entries()) {
      const raw = found[index];
      if (raw) this.#domains.set(uuid, toDomainInfo(installation, uuid, raw, this.#domains.get(uuid)));
      else this.#domains.delete(uuid);
    }
  }

  async readNetworks(): Promise<void> {
    const names = await this.context.client.call('listNetworks');
    for (const known of [this.#networks, this.#unreadableNetworks])
      for (const name of known.keys()) if (!names.includes(name)) known.delete(name);
    for (const name of names) {
      await this.readNetwork(name).catch((error) => {
        if (this.context.client.cause) throw error;
        const cause = error instanceof LibvirtError ? error.libvirtMessage : messageOf(error);
        const what = `libvirt network ${name} on host ${this.context.host.name} cannot be read (${cause})`;
        const fault = new Fault('NetworkUnreadable', `${what}; no address is reserved on it until it can`);
        this.#unreadableNetworks.set(name, fault);
      });
    }
  }

  async readNetwork(name: string): Promise<DhcpTable[] | undefined> {
    const raw = await this.context.client.call('readNetwork', name);
    if (raw) this.#networks.set(name, dhcpTables(raw));
    else this.#networks.delete(name);
    this.#unreadableNetworks.delete(name);
    return this.#networks.get(name);
  }

  /** The domains, and the volumes in drover's own pool, that may use a volume of drover's without its knowing. */
  #unreadableUsers(): Fault[] {
    const host = this.context.host.name;
    const domains = [...this.#domains.values()].flatMap(({ name, definition: { error } }) => {
      if (error === undefined) return [];
      const what = `domain ${name} on host ${host} cannot be read (${error})`;
      return new Fault(
        STORAGE_UNREADABLE,
        `${what}; it may use any disk, so none is deleted there until it can`,
      );
    });
    return domains.concat(this.pool.unreadableFault(host) ?? []);
  }

  /** The active pools whose data disks are all cached, with drover's own first. */
  pools(): StoragePool[] {
    return [this.pool, ...this.context.otherPools.all()].filter(
      ({ info, fullyListed }) => info && fullyListed,
    );
  }

  dataDisks(used = this.inUse()): DataDiskView[] {
    return this.pools().flatMap(({ name: storagePool, volumes }) =>
      [...volumes].flatMap(([volume, { capacity: size }]) => {
        const disk = this.names.parseData(volume);
        if (!disk) return [];
        const parked = this.pool.volumes.has(this.names.parked(disk.owner));
        return { ...disk, storagePool, volume, size, inUse: used.has(volume), parked };
      }),
    );
  }

  /** The names of the volumes that some known overlay, or some domain other than `except`, needs. */
  inUse(except?: string): Set<string> {
    const overlays = [this.pool, ...this.context.otherPools.all()].flatMap((pool) => [
      ...pool.volumes.values(),
    ]);
    return new Set([
      ...overlays.flatMap((volume) => volume.backing ?? []),
      ...[...this.#domains].flatMap(([uuid, domain]) =>
        uuid === except ? [] : domain.definition.usedVolumes,
      ),
    ]);
  }

  /** The base image, if its import has completed. */
  completeImage(digest: string): { name: string; format: ImageFormat; size: number } | null {
    if (!this.pool.volumes.has(this.names.image(digest, 'complete'))) return null;
    for (const format of IMAGE_FORMATS) {
      const name = this.names.image(digest, format);
      const volume = this.pool.volumes.get(name);
      if (volume) return { name, format, size: volume.capacity };
    }
    return null;
  }

  /** A worker that is older than the console pool goes on writing beside its disks. */
  poolOf(id: string, role: VolumeRole): StoragePool {
    const inConsolePool = role === 'console' && !this.pool.volumes.has(this.names.worker(id, role));
    return inConsolePool && this.consolePool.info ? this.consolePool : this.pool;
  }

  /** A seed whose upload was interrupted counts as missing. */
  hasVolume(id: string, role: VolumeRole): boolean {
    const volume = this.poolOf(id, role).volumes.get(this.names.worker(id, role));
    return role === 'seed' ? isWholeUpload(volume) : volume !== undefined;
  }

  view(): HypervisorView {
    const { cpus, memory, arch, accelerator } = this.context.hostInfo;
    return {
      cpus,
      memory,
      arch,
      accelerator,
      shuttingDown: this.#shuttingDown,
      domains: [...this.#domains].map(([uuid, facts]) => toDomainView(uuid, facts)),
      storage: this.#storageView(),
      reservations: this.#networkViews(),
      natNetworks: this.nat.view(),
      filters: this.filters.view(),
      warnings: [
        ...this.#unreadableUsers(),
        ...this.#unreadableNetworks.values(),
        ...this.context.otherPools.faults(),
      ].map(toFailureInfo),
    };
  }

  /** A network that was never read is taken to serve DHCP, so that a worker on it waits for its reservation. */
  #networkViews(): Map<string, NetworkView> {
    const unread: NetworkView = { families: ['ipv4', 'ipv6'], entries: [] };
    return new Map([
      ...[...this.#unreadableNetworks.keys()].map((name) => [name, unread] as const),
      ...[...this.#networks].map(([name, tables]) => [name, networkView(tables)] as const),
    ]);
  }

  /** The spare room in each other pool that can take a data disk now. */
  otherPoolSpace(): Map<string, StorageSpace> {
    const usable = this.pools().filter(
      (pool) => pool !== this.pool && !this.context.otherPools.faultOf(pool.name),
    );
    return new Map(usable.map((pool) => [pool.name, pool.space()]));
  }

  #storageView(): HypervisorStorageView | null {
    if (!this.pool.info || !this.pool.fullyListed) return null;
    const used = this.inUse();
    const volumes = new Map<string, Set<VolumeRole>>();
    const images = new Map<string, { complete: boolean; inUse: boolean; size?: number }>();
    for (const name of [...this.pool.volumes.keys(), ...this.consolePool.volumes.keys()]) {
      const worker = this.names.parseWorker(name);
      if (worker) {
        const roles = volumes.get(worker.id) ?? new Set();
        if (worker.role && this.hasVolume(worker.id, worker.role)) roles.add(worker.role);
        volumes.set(worker.id, roles);
      }
      const digest = this.names.digestOf(name);
      if (digest) {
        const inUse = this.names.imageParts(digest).some((part) => used.has(part));
        const image = this.completeImage(digest);
        images.set(digest, { complete: image !== null, inUse, ...(image && { size: image.size }) });
      }
    }
    const otherPools = this.otherPoolSpace();
    const keyVolumes = [...this.pool.volumes].flatMap(
      ([name, volume]) => (isWholeUpload(volume) && this.names.parseKeys(name)) || [],
    );
    return { ...this.pool.space(), volumes, images, dataDisks: this.dataDisks(used), keyVolumes, otherPools };
  }
}
