import { posix } from 'node:path';
import { Fault } from '../../common/fault.ts';
import { formatSize, MiB } from '../../common/units.ts';
import { STORAGE_UNREADABLE } from '../../model/ports/host.ts';
import type { StorageSpace } from '../../model/ports/host-view.ts';
import { type LibvirtCaller, LibvirtError } from '../connection/client.ts';
import { ERROR, type Unreadable } from '../helper-process/protocol.ts';
import { first, numberAt, parseXml, toXml, type XmlTree } from '../xml.ts';

/** Volumes read in one call: few enough that other calls get their turn. */
const READ_BATCH_SIZE = 32;
/** With less free space than this, a pool counts as full. */
export const MIN_FREE_SPACE = 16 * MiB;

export interface VolumeInfo {
  /** The virtual size. */
  capacity: number;
  /** The file name of the volume that it is an overlay on. */
  backing: string | null;
  /** Why it cannot be read now. The rest is then as last read, or empty. */
  error?: string;
}

export interface StoragePoolInfo {
  /** It is a directory, filesystem or NFS pool. */
  holdsFiles: boolean;
  path: string;
  /** The folder's SELinux context, or nothing. */
  label: string;
  capacity: number;
  available: number;
}

/** One libvirt storage pool, with a cache of its size and volumes. */
export class StoragePool {
  readonly name: string;
  readonly volumes = new Map<string, VolumeInfo>();
  /** Null while it is missing or inactive. */
  info: StoragePoolInfo | null = null;
  readonly #client: LibvirtCaller;
  /** How often it has been found inactive, and that count when its volumes were last all read. */
  #timesInactive = 0;
  #fullyListedAt = -1;
  /** The XML that `info` was parsed from. */
  #xml = '';

  constructor(client: LibvirtCaller, name: string) {
    this.#client = client;
    this.name = name;
  }

  /** Whether `volumes` is complete. False from when the pool is found inactive until it has been reread. */
  get fullyListed(): boolean {
    return this.#fullyListedAt === this.#timesInactive;
  }

  /** Makes libvirt rescan the folder. libvirt refuses while anyone is building a volume there. */
  async refresh(): Promise<boolean> {
    await this.read([]);
    if (!this.info) return false;
    try {
      await this.#client.call('refreshPool', this.name);
      return true;
    } catch (error) {
      if (error instanceof LibvirtError) return false;
      throw error;
    }
  }

  /** Reads every volume, or only those that have come or gone. One that is not `wanted` is not touched. */
  async readAll(which: 'all' | 'new', wanted: (name: string) => boolean = () => true): Promise<void> {
    await this.read([]);
    if (!this.info) return;
    const timesInactive = this.#timesInactive;
    const every = which === 'all' || !this.fullyListed;
    const listed = new Set(await this.#emptyIfInactive(this.#client.call('listVolumes', this.name)));
    const names = [...new Set([...listed, ...this.volumes.keys()])];
    const isKnown = (name: string): boolean => this.volumes.has(name) && !this.volumes.get(name)?.error;
    await this.read(names.filter((name) => !listed.has(name) || (wanted(name) && (every || !isKnown(name)))));
    this.#fullyListedAt = timesInactive;
  }

  /** Reads these volumes, and the pool's own figures. */
  async read(names: readonly string[]): Promise<void> {
    for (let at = 0; at < names.length; at += READ_BATCH_SIZE) {
      const batch = names.slice(at, at + READ_BATCH_SIZE);
      const found = await this.#emptyIfInactive(this.#client.call('readVolumes', this.name, batch));
      for (const [index, xml] of found.entries()) this.#cacheVolume(batch[index] as string, xml);
    }
    const raw = await this.#client.call('readPool', this.name);
    if (!raw?.active) this.info = null;
    else if (!this.info || raw.xml !== this.#xml) [this.info, this.#xml] = [parsePoolInfo(raw.xml), raw.xml];
    if (!this.info) this.#timesInactive++;
  }

  #cacheVolume(name: string, xml: string | Unreadable | null): void {
    if (xml === null) this.volumes.delete(name);
    else if (typeof xml === 'string') this.volumes.set(name, parseVolumeInfo(xml));
    else this.volumes.set(name, { capacity: 0, backing: null, ...this.volumes.get(name), ...xml });
  }

  /** Names the first volume that cannot be read, and so may be an overlay on anything. */
  unreadableFault(host: string): Fault | undefined {
    const [name, volume] = (this.info && [...this.volumes].find(([, { error }]) => error)) ?? [];
    if (!volume) return undefined;
    const what = `volume ${name} in storage pool ${this.name} on host ${host} cannot be read (${volume.error})`;
    return new Fault(STORAGE_UNREADABLE, `${what}; no disk is deleted there until it is repaired or removed`);
  }

  /** Anyone may stop the pool between two calls. */
  async #emptyIfInactive<T>(call: Promise<T[]>): Promise<T[]> {
    try {
      return await call;
    } catch (error) {
      const code = error instanceof LibvirtError && error.code;
      if (code !== ERROR.noPool && code !== ERROR.invalidOperation) throw error;
      this.info = null;
      this.#timesInactive++;
      return [];
    }
  }

  requireActive(): StoragePoolInfo {
    if (this.info) return this.info;
    const advice = 'drover tries to start it; if this lasts, check its folder';
    throw new Fault('StorageUnavailable', `storage pool ${this.name} is missing or inactive; ${advice}`);
  }

  space(): StorageSpace {
    const { capacity, available } = this.requireActive();
    const promised = [...this.volumes.values()].reduce((sum, volume) => sum + volume.capacity, 0);
    return { capacity, available, promised };
  }

  pathOf(name: string): string {
    return posix.join(this.requireActive().path, name);
  }

  /** Creates an empty raw file, unless `overrides` says otherwise. Replaces any volume of that name. */
  async create(
    name: string,
    mode: '0600' | '0644',
    overrides: XmlTree & { target?: XmlTree } = {},
  ): Promise<void> {
    // libvirt remembers a file that was removed by hand, and would refuse its name.
    await this.delete(name);
    await this.add(name, mode, overrides);
  }

  /** As `create`, but libvirt refuses it if the name or the file exists. */
  async add(name: string, mode: '0600' | '0644', overrides: XmlTree & { target?: XmlTree }): Promise<void> {
    const target = { format: { $type: 'raw' }, permissions: { mode }, ...overrides.target };
    const xml = toXml({ volume: { name, capacity: 0, allocation: 0, ...overrides, target } });
    await this.#client.call('createVolume', this.name, xml);
  }

  async resize(name: string, capacity: number): Promise<void> {
    await this.#client.call('resizeVolume', this.name, name, capacity);
  }

  async delete(name: string): Promise<void> {
    await this.#client.call('deleteVolume', this.name, name);
    this.volumes.delete(name);
  }

  /** libvirt reports a full disk in many ways, so check the free space after a failed write. */
  async explainWriteError(error: unknown, action: string): Promise<unknown> {
    if (!(error instanceof LibvirtError)) return error;
    await this.refresh();
    await this.read([]);
    return this.requireActive().available < MIN_FREE_SPACE ? this.poolFullFault(action) : error;
  }

  poolFullFault(action: string): Fault {
    const room = `storage pool ${this.name} has ${formatSize(this.requireActive().available)} free`;
    return new Fault(
      'PoolFull',
      `${room}, too little to ${action}; make room in ${this.requireActive().path}`,
    );
  }
}

function parsePoolInfo(xml: string): StoragePoolInfo {
  const pool = first(parseXml(xml), 'pool');
  const path = first(pool, 'target', 'path')?._ ?? '';
  const label = first(pool, 'target', 'permissions', 'label')?._ ?? '';
  const holdsFiles = ['dir', 'fs', 'netfs'].includes(pool?.$type ?? '');
  return {
    holdsFiles,
    path,
    label,
    capacity: numberAt(pool, 'capacity'),
    available: numberAt(pool, 'available'),
  };
}

function parseVolumeInfo(xml: string): VolumeInfo {
  // Only an overlay's path is worth the parser: a pool may hold a thousand volumes.
  const [, path] = /<backingStore>\s*(<path>[^<]*<\/path>)/.exec(xml) ?? [];
  const backing = path && first(parseXml(path), 'path')?._;
  const capacity = Number(/<capacity unit='bytes'>(\d+)</.exec(xml)?.[1] ?? 0);
  return { capacity, backing: backing ? posix.basename(backing) : null };
}
