import { Fault, messageOf } from '../../common/fault.ts';
import { SerialQueue } from '../../common/serial-queue.ts';
import { type HostSettings, STORAGE_UNREADABLE } from '../../model/ports/host.ts';
import { type LibvirtCaller, LibvirtError } from '../connection/client.ts';
import { SideConnection } from '../connection/side-connection.ts';
import { StoragePool } from './pool.ts';
import { consolePoolName, VolumeNames } from './volume-names.ts';

/**
 * How far a read goes. Each includes those before it.
 * - `changes`: the volumes that have come to or gone from a followed pool.
 * - `followed`: every volume there that concerns drover.
 * - `names`: the names of all pools and their volumes, which libvirt has in memory, to find drover's own.
 * - `volumes`: every volume of every pool, to find overlays. Only this touches other people's storage.
 */
const DEPTHS = ['changes', 'followed', 'names', 'volumes'] as const;
export type Depth = (typeof DEPTHS)[number];

/**
 * A host's storage pools besides drover's own, which may hold data disks or overlays on drover's volumes. A pool is
 * followed while the config names it or it is known to hold either. This outlasts reconnections, as a hung call does.
 */
export class OtherPools {
  readonly #host: HostSettings;
  readonly #names: VolumeNames;
  readonly #ownPools: string[];
  readonly #changed: () => void;
  readonly #connection: SideConnection;
  readonly #pools = new Map<string, StoragePool>();
  /** Why the last read of a pool failed, or with null the last listing. */
  readonly #failures = new Map<string | null, Fault>();
  readonly #reads = new SerialQueue();
  #nextRead: { depth: Depth; done: Promise<Fault | undefined> } | null = null;
  #dataPools: readonly string[] = [];
  #everListed = false;

  constructor(installation: string, host: HostSettings, changed: () => void = () => {}) {
    this.#host = host;
    this.#names = new VolumeNames(installation);
    this.#ownPools = [host.storagePool, consolePoolName(installation)];
    this.#changed = changed;
    this.#connection = new SideConnection(host, changed);
  }

  /** Sets the pools in which the config puts data disks. They are read in full from the next read on. */
  setDataPools(names: readonly string[]): void {
    this.#dataPools = names.filter((name) => !this.#ownPools.includes(name));
  }

  /** For a call about one of these pools, or with null for one that locks them all. */
  about(pool: string | null): LibvirtCaller {
    return this.#connection.about(pool);
  }

  /** The pools of files, as last read. Of one that is not followed, some volumes may be left out. */
  all(): StoragePool[] {
    return [...this.#pools.values()].filter(({ info }) => info?.holdsFiles !== false);
  }

  /** Whether it is known which pools hold volumes of drover's. */
  get everListed(): boolean {
    return this.#everListed;
  }

  faultOf(pool: string): Fault | undefined {
    return this.#connection.faultOf(pool) ?? this.#failures.get(pool);
  }

  /** What cannot be read at present. */
  faults(): Fault[] {
    const volumes = this.all().flatMap((pool) => pool.unreadableFault(this.#host.name) ?? []);
    return [...this.#connection.faults(), ...this.#failures.values(), ...volumes];
  }

  /** Never rejects. Gives a reason, if any, why something was missed. All callers that ask before it begins share it. */
  read(depth: Depth): Promise<Fault | undefined> {
    this.#nextRead ??= {
      depth,
      done: this.#reads.run(() => {
        const deepest = this.#nextRead?.depth ?? depth;
        this.#nextRead = null;
        return this.#read(deepest);
      }),
    };
    if (reaches(depth, this.#nextRead.depth)) this.#nextRead.depth = depth;
    return this.#nextRead.done;
  }

  hostLost(): void {
    this.#connection.hostLost();
  }

  close(): Promise<void> {
    return this.#connection.close();
  }

  async #read(depth: Depth): Promise<Fault | undefined> {
    const listing = reaches(depth, 'names') || !this.#everListed || this.#failures.has(null);
    const missed: Fault[] = [];
    const done = new Set<string>();
    let readAny = listing;
    const readPools = async (names: readonly string[]): Promise<void> => {
      for (const name of names) {
        if (done.has(name)) continue;
        done.add(name);
        const followed = this.#isFollowed(name);
        if (!followed && !listing) continue;
        readAny = true;
        // While one pool hangs, the next may be on the same NAS, and would cost another thread.
        const fault =
          (!followed && this.#connection.faultOf(null)) ||
          (await this.#attempt(name, () => this.#readPool(name, depth)));
        if (fault) missed.push(fault);
      }
    };
    // Known pools come before the listing, which hangs if any of them does and cannot tell which.
    await readPools([...this.#dataPools, ...this.#pools.keys()]);
    if (listing) {
      const fault = await this.#attempt(null, async () => {
        const listed = await this.about(null).call('listFilePools');
        await readPools(listed.filter((name) => !this.#ownPools.includes(name)));
        for (const name of this.#pools.keys()) if (!listed.includes(name)) this.#forget(name);
      });
      if (fault) missed.push(fault);
      this.#everListed ||= missed.length === 0;
    }
    this.#connection.keepOpen = [...this.#dataPools, ...this.#pools.keys()].some((name) =>
      this.#isFollowed(name),
    );
    if (readAny) this.#changed();
    return missed[0] ?? this.faults()[0];
  }

  async #readPool(name: string, depth: Depth): Promise<void> {
    const pool = this.#pools.get(name) ?? new StoragePool(this.about(name), name);
    this.#pools.set(name, pool);
    const whole = depth === 'volumes' || this.#dataPools.includes(name);
    await pool.readAll(depth === 'changes' ? 'new' : 'all', (volume) => whole || this.#matters(pool, volume));
  }

  #forget(name: string): void {
    this.#pools.delete(name);
    this.#failures.delete(name);
  }

  #isFollowed(name: string): boolean {
    const pool = this.#pools.get(name);
    if (this.#dataPools.includes(name) || this.#failures.has(name)) return true;
    return pool !== undefined && [...pool.volumes.keys()].some((volume) => this.#matters(pool, volume));
  }

  /** It is drover's, or is known to hold up a deletion. */
  #matters(pool: StoragePool, volume: string): boolean {
    const { backing, error } = pool.volumes.get(volume) ?? {};
    return this.#names.owns(volume) || this.#names.owns(backing ?? '') || error !== undefined;
  }

  async #attempt(pool: string | null, read: () => Promise<void>): Promise<Fault | undefined> {
    try {
      await read();
      this.#failures.delete(pool);
      return undefined;
    } catch (error) {
      // The connection reports an overdue call itself, for as long as that lasts.
      if (error instanceof Fault && error.reason === STORAGE_UNREADABLE) return error;
      const what = pool === null ? 'the list of storage pools' : `storage pool ${pool}`;
      const cause = error instanceof LibvirtError ? error.libvirtMessage : messageOf(error);
      const fault = new Fault(
        STORAGE_UNREADABLE,
        `${what} on host ${this.#host.name} cannot be read (${cause}); no disk is deleted there until it can`,
      );
      this.#failures.set(pool, fault);
      return fault;
    }
  }
}

function reaches(depth: Depth, least: Depth): boolean {
  return DEPTHS.indexOf(depth) >= DEPTHS.indexOf(least);
}
