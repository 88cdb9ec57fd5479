import { type FailureInfo, Fault, toFailureInfo } from '../common/fault.ts';
import type { KeyVolume } from '../model/formats/control-plane.ts';
import type { Mark } from '../model/formats/ownership-mark.ts';
import type { Nic } from '../model/formats/worker.ts';
import type { TransferProgress } from '../model/ports/downloads.ts';
import type { Opening } from '../model/ports/firewall.ts';
import type {
  ConsoleAttachment,
  ConsoleRequest,
  GuestResult,
  HostNeeds,
  Hypervisor,
  ImageSource,
  Seed,
} from '../model/ports/host.ts';
import type { HypervisorView } from '../model/ports/host-view.ts';
import type { NatNetwork } from '../model/ports/nat-networks.ts';
import type { Observed } from '../model/ports/observed.ts';
import { Consoles } from './access/consoles.ts';
import { GuestScripts } from './access/scripts.ts';
import type { CacheSyncer } from './connection/cache-syncer.ts';
import type { HostCache } from './connection/host-cache.ts';
import { HostConnection, type HostOptions } from './connection/host-connection.ts';
import { dhcpEdits } from './dhcp-reservations.ts';
import { changeDomain } from './domain/change.ts';
import * as domains from './domain/lifecycle.ts';
import { setFilter } from './domain/set-filter.ts';
import { pingStandby, save } from './domain/standby.ts';
import { MAX_STARTS } from './helper-process/protocol.ts';
import { checkNeeds } from './host-needs.ts';
import { deleteNatNetwork, ensureNatNetwork } from './nat/lifecycle.ts';
import { deleteImageVolumes, importImage, isImageInUse } from './storage/base-images.ts';
import { deleteRetainedDisk } from './storage/data-disks.ts';
import { ensurePool } from './storage/define-pool.ts';
import { readKeys, writeKeys } from './storage/key-volumes.ts';
import { type PurgeLeftovers, purgeStorage, type StoragePurgeOptions } from './storage/purge.ts';
import { VOLUME_ROLES } from './storage/volume-names.ts';
import * as volumes from './storage/worker-volumes.ts';

/** The Hypervisor port, on libvirt. */
export class LibvirtHost implements Hypervisor {
  readonly #connection: HostConnection;
  readonly #scripts: GuestScripts;
  readonly #consoles: Consoles;
  readonly #imports = new Map<string, { done: Promise<void>; abort: () => void }>();
  /** The domains that wait for their turn to be powered on, and have not been tried along with an earlier one. */
  readonly #queuedStarts = new Set<string>();

  constructor(options: HostOptions) {
    this.#connection = new HostConnection(options);
    const cache = (): HostCache => this.#connection.syncer().cache;
    this.#scripts = new GuestScripts(cache);
    this.#consoles = new Consoles(cache, this.#scripts);
  }

  start(changed: () => void): void {
    this.#connection.start(changed);
  }

  view(): Observed<HypervisorView> {
    return this.#connection.view();
  }

  async stop(): Promise<void> {
    const imports = [...this.#imports.values()];
    for (const { abort } of imports) abort();
    // First, since ending their shells takes a connection.
    await this.#consoles.stop();
    await Promise.allSettled([
      this.#scripts.stop(),
      this.#connection.stop(),
      ...imports.map(({ done }) => done),
    ]);
  }

  setDataPools(names: readonly string[]): void {
    this.#connection.setDataPools(names);
  }

  async ensureStorage(): Promise<void> {
    const syncer = this.#connection.syncer();
    const { context, pool } = syncer.cache;
    await syncer.write(
      async () => {
        // A pool whose folder was deleted counts as active until it is refreshed.
        await pool.refresh();
        await ensurePool(context);
      },
      () => pool.readAll('all'),
    );
  }

  async checkNeeds(needs: HostNeeds): Promise<FailureInfo[]> {
    const { cache } = this.#connection.syncer();
    const unreadable = needs.deletion && (await cache.context.otherPools.read('volumes'));
    return [...(unreadable ? [toFailureInfo(unreadable)] : []), ...(await checkNeeds(cache, needs))];
  }

  async importImage(image: ImageSource, progress: (progress: TransferProgress) => void): Promise<void> {
    const running = this.#imports.get(image.digest);
    if (running) return running.done;
    const controller = new AbortController();
    const done = importImage(this.#connection.syncer(), image, { progress, signal: controller.signal });
    this.#imports.set(image.digest, { done, abort: () => controller.abort() });
    try {
      await done;
    } finally {
      controller.abort();
      this.#imports.delete(image.digest);
    }
  }

  async deleteImage(digest: string): Promise<void> {
    const syncer = this.#connection.syncer();
    const { cache } = syncer;
    await syncer.liveRead();
    await syncer.write(
      async () => {
        if (!this.#imports.has(digest) && !isImageInUse(cache, digest))
          await deleteImageVolumes(cache, digest);
      },
      () => cache.pool.read([]),
    );
  }

  define(mark: Mark): Promise<void> {
    return this.#changeDomain(mark.id, (cache) => domains.define(cache, mark));
  }

  updateDomain(mark: Mark): Promise<void> {
    return this.#changeDomain(mark.id, (cache) => domains.updateMarkAndSize(cache, mark));
  }

  changeDomain(mark: Mark): Promise<void> {
    return this.#changeDomain(mark.id, (cache) => changeDomain(cache, mark));
  }

  runInGuest(id: string, script: string, timeout: number, signal?: AbortSignal): Promise<GuestResult> {
    return this.#scripts.run(id, { script, timeout, signal });
  }

  attachConsole(id: string, request: ConsoleRequest): Promise<ConsoleAttachment> {
    return this.#consoles.attach(id, request);
  }

  createVolumes(mark: Mark, seed: Seed): Promise<void> {
    return this.#changeVolumes(mark.id, (syncer) => volumes.createVolumes(syncer, mark, seed));
  }

  restoreVolumes(mark: Mark, seed: Seed): Promise<void> {
    return this.#changeVolumes(mark.id, ({ cache }) => volumes.restoreVolumes(cache, mark, seed));
  }

  async reserve(nics: readonly Nic[]): Promise<void> {
    for (const nic of nics) await this.#setReservations(nic, nic.addresses);
  }

  async release(nics: readonly Nic[]): Promise<void> {
    for (const nic of nics) await this.#setReservations(nic, []);
  }

  ensureNatNetwork(network: NatNetwork): Promise<void> {
    return this.#changeNatNetwork(network.name, (cache) => ensureNatNetwork(cache, network));
  }

  deleteNatNetwork(name: string): Promise<void> {
    return this.#changeNatNetwork(name, (cache) => deleteNatNetwork(cache, name));
  }

  leaseHolders(network: string, address: string): Promise<string[]> {
    return this.#connection.syncer().cache.context.client.call('leaseHolders', network, address);
  }

  async putFilter(pool: string, openings: readonly Opening[]): Promise<void> {
    const syncer = this.#connection.syncer();
    const { filters } = syncer.cache;
    await syncer.write(
      () => filters.put(pool, openings),
      () => filters.read(pool),
    );
  }

  async deleteFilter(pool: string): Promise<void> {
    const syncer = this.#connection.syncer();
    const { cache } = syncer;
    await syncer.write(
      async () => {
        // libvirt refuses only for a domain that is running, and one that is off would then not start.
        await cache.readDomains(await cache.context.client.call('listDomains'));
        if (!cache.view().domains.some(({ filter }) => filter?.pools.includes(pool)))
          await cache.filters.delete(pool);
      },
      () => cache.filters.read(pool),
    );
  }

  setFilter(id: string, pool: string | null): Promise<void> {
    return this.#changeDomain(id, (cache) => setFilter(cache, id, pool));
  }

  powerOn(id: string): Promise<void> {
    this.#queuedStarts.add(id);
    const start = async (cache: HostCache): Promise<void> => {
      const batch = this.#queuedStarts.has(id) ? [...this.#queuedStarts].slice(0, MAX_STARTS) : [];
      for (const each of batch) this.#queuedStarts.delete(each);
      if (batch.length > 1) await domains.startTogether(cache, batch);
      await domains.start(cache, id);
    };
    return this.#changeDomain(id, start).finally(() => this.#queuedStarts.delete(id));
  }

  shutdown(id: string): Promise<void> {
    return this.#changeDomain(id, (cache) => domains.stop(cache, id, 'shutdown'));
  }

  powerOff(id: string): Promise<void> {
    return this.#changeDomain(id, (cache) => domains.stop(cache, id, 'destroy'));
  }

  async save(id: string): Promise<void> {
    const syncer = this.#connection.syncer();
    const { cache } = syncer;
    await save(cache, id).finally(() => syncer.read(cache.readDomain(id)));
  }

  async pingStandby(id: string, wake: boolean): Promise<boolean> {
    return pingStandby(this.#connection.syncer().cache, id, wake);
  }

  async deleteVolumes(id: string): Promise<string[]> {
    const syncer = this.#connection.syncer();
    const { cache } = syncer;
    await syncer.liveRead();
    return syncer.write(
      () => volumes.deleteVolumes(cache, id),
      () => cache.pool.read([]),
    );
  }

  async parkDisks(worker: string): Promise<void> {
    const syncer = this.#connection.syncer();
    const { pool, names } = syncer.cache;
    await syncer.write(
      () => pool.create(names.parked(worker), '0600'),
      () => pool.read([names.parked(worker)]),
    );
  }

  async deleteDisk(worker: string, name: string): Promise<void> {
    const syncer = this.#connection.syncer();
    const { cache } = syncer;
    await syncer.liveRead();
    await syncer.write(
      () => deleteRetainedDisk(cache, worker, name),
      () => cache.pool.read([]),
    );
  }

  async writeKeys(volume: KeyVolume): Promise<void> {
    const syncer = this.#connection.syncer();
    const { cache } = syncer;
    await syncer.write(
      () => writeKeys(cache, volume),
      () => cache.pool.read([cache.names.keys(volume.slot.name, volume.member.disk)]),
    );
  }

  async readKeys(member: string, disk: string): Promise<KeyVolume> {
    return readKeys(this.#connection.syncer().cache, member, disk);
  }

  /** For uninstalling, once the workers are gone. */
  async purgeStorage(options: StoragePurgeOptions): Promise<PurgeLeftovers> {
    const syncer = this.#connection.syncer();
    const { cache } = syncer;
    await syncer.liveRead();
    return syncer.write(
      () => purgeStorage(cache, options),
      () => cache.pool.read([]),
    );
  }

  undefine(id: string): Promise<void> {
    return this.#changeDomain(id, (cache) => domains.undefine(cache, id));
  }

  async readConsole(id: string, offset: number, limit: number): Promise<{ data: Buffer; next: number }> {
    return volumes.readConsole(this.#connection.syncer().cache, id, offset, limit);
  }

  async #changeDomain(id: string, change: (cache: HostCache) => Promise<void>): Promise<void> {
    const syncer = this.#connection.syncer();
    const { cache } = syncer;
    try {
      await syncer.write(
        () => change(cache),
        () => cache.readDomain(id),
      );
    } catch (error) {
      // The cause may be something that the view does not show yet, such as a file removed by hand.
      syncer.resync();
      throw error;
    }
  }

  async #changeNatNetwork(name: string, change: (cache: HostCache) => Promise<void>): Promise<void> {
    const syncer = this.#connection.syncer();
    const { cache } = syncer;
    await syncer.write(
      async () => {
        // No event tells of a NIC that is added to a domain.
        await cache.readDomains(await cache.context.client.call('listDomains'));
        await change(cache);
      },
      () => cache.readNetworks().then(() => cache.nat.readAll([name])),
    );
  }

  async #changeVolumes(id: string, change: (syncer: CacheSyncer) => Promise<void>): Promise<void> {
    const syncer = this.#connection.syncer();
    const { pool, names } = syncer.cache;
    await syncer.write(
      () => change(syncer),
      () => pool.read(VOLUME_ROLES.map((role) => names.worker(id, role))),
    );
  }

  async #setReservations({ link: { kind, name }, mac }: Nic, addresses: readonly string[]): Promise<void> {
    if (kind !== 'network') return;
    const syncer = this.#connection.syncer();
    const { cache } = syncer;
    const { client, host } = cache.context;
    const change = async (): Promise<void> => {
      const tables = await cache.readNetwork(name);
      if (!tables && addresses.length > 0) {
        const advice = 'define it, or correct libvirtNetwork in the config';
        throw new Fault(
          'NetworkMissing',
          `host ${host.name} has no libvirt network named ${name}; ${advice}`,
        );
      }
      for (const edit of dhcpEdits(name, tables ?? [], mac.toLowerCase(), addresses)) {
        await client.call('editDhcpHost', name, edit);
      }
    };
    await syncer.write(change, () => cache.readNetworks());
  }
}
