// What the planner sees of a host. A part that only some hosts have is optional, and its presence says that this one does.

import type { FailureInfo } from '../../common/fault.ts';
import type { Family } from '../../common/ip.ts';
import type { Mark } from '../formats/ownership-mark.ts';
import type { Arch } from './bundles.ts';
import type { FilterUse, Opening } from './firewall.ts';
import type { NatNetworkView } from './nat-networks.ts';

/** A worker's VM or, on a physical machine, the worker that has the machine. */
export interface DomainView {
  uuid: string;
  name: string;
  /** `ioError` is paused on an I/O error; `saved` is off with a managed save. */
  state: 'running' | 'paused' | 'ioError' | 'off' | 'saved' | 'crashed';
  /** Of the persistent definition, as is `memory` (bytes). */
  cpus: number;
  memory: number;
  autostart: boolean;
  /** Set only if the mark is this installation's, can be read, and names this domain's UUID. */
  mark: Mark | null;
  /** The mark is this installation's and names this UUID, but is damaged or from a newer drover. */
  unreadableMark: boolean;
  /** Whether QEMU's guest agent runs in it. Known only of a running VM. */
  guestAgent?: boolean;
  /** Set if it refers to a filter of this installation's. */
  filter?: FilterUse;
}

export interface StorageSpace {
  capacity: number;
  available: number;
  /** The virtual size of every volume in the pool, foreign ones too. */
  promised: number;
}

export interface DataDiskView {
  /** The config's name for it. */
  name: string;
  retained: boolean;
  /** The worker's name if it is retained, and otherwise its id. */
  owner: string;
  storagePool: string;
  volume: string;
  size: number;
  /** Some domain or overlay, foreign or not, needs it. */
  inUse: boolean;
  /** Its last worker went for good, as in a scale-down, and not to be replaced. */
  parked: boolean;
}

interface StoragePoolsView extends StorageSpace {
  /** This installation's, in any pool that can be read. */
  dataDisks: readonly DataDiskView[];
  /** The etcd disks, whether or not they exist, whose key volume is here. */
  keyVolumes: readonly Pick<DataDiskView, 'owner' | 'name'>[];
  /** The host's other active pools that can hold data disks, by name. `promised` is whole only if the config names it. */
  otherPools: ReadonlyMap<string, StorageSpace>;
}

export interface StorageView extends Partial<StoragePoolsView> {
  /** This installation's volumes, by worker id. */
  volumes: ReadonlyMap<string, ReadonlySet<'root' | 'seed' | 'console'>>;
  /**
   * This installation's base images and bundles, by digest. `inUse`: some volume or domain, foreign or not,
   * needs it. `size`: the least that a disk made from it can have, where that is known.
   */
  images: ReadonlyMap<string, { complete: boolean; inUse: boolean; size?: number }>;
}

export interface NetworkView {
  /** The address families for which it serves DHCP. An address of another family needs no reservation. */
  families: readonly Family[];
  /** DHCP reservations, whoever made them. `complete`: in both live and persistent config. */
  entries: readonly { mac: string | null; address: string; complete: boolean }[];
}

/** A physical machine has room for one worker, whatever its size. */
export interface MachineView {
  /** It is powered on, whether by drover or not. */
  on: boolean;
  /** What drover last installed on its disk. With a `tokenSecret`, that system may join again. */
  installed: { mark: Mark; tokenSecret: string | null } | null;
  /** When a worker last failed on it. */
  failedAt: number;
}

interface VirtualizationView {
  cpus: number;
  memory: number;
  accelerator: 'kvm' | 'tcg';
  /** Every libvirt network, by name. */
  reservations: ReadonlyMap<string, NetworkView>;
  /** Those of them that this installation made. */
  natNetworks: ReadonlyMap<string, NatNetworkView>;
}

export interface HostView extends Partial<VirtualizationView> {
  arch: Arch;
  /** The host appears to be shutting down. */
  shuttingDown: boolean;
  /** Every domain, foreign ones too. */
  domains: readonly DomainView[];
  /** Null while the storage pool is missing or inactive. */
  storage: StorageView | null;
  machine?: MachineView;
  /** This installation's network filters, by pool. One that has been edited beyond its openings is null. */
  filters?: ReadonlyMap<string, readonly Opening[] | null>;
  /** What cannot be read there, such as somebody else's storage pool. Each names the thing and the host. */
  warnings?: readonly FailureInfo[];
}

export type HypervisorStorageView = StorageView & StoragePoolsView;
export type HypervisorView = HostView & VirtualizationView & { storage: HypervisorStorageView | null };

export function isHypervisorView(view: HostView): view is HypervisorView {
  return view.memory !== undefined;
}
