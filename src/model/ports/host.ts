import { type FailureInfo, Fault } from '../../common/fault.ts';
import type { KeyVolume } from '../formats/control-plane.ts';
import type { Mark } from '../formats/ownership-mark.ts';
import type { Nic, WorkerSpec } from '../formats/worker.ts';
import type { TransferProgress } from './downloads.ts';
import type { FilteredLink, Firewalls } from './firewall.ts';
import type { HostView, HypervisorView } from './host-view.ts';
import type { NatNetwork, NatNetworks } from './nat-networks.ts';
import type { Observer } from './observed.ts';

export interface HostSettings {
  name: string;
  uri: string;
  storagePool: string;
  /** Where the pool is made if it is missing. */
  storagePath: string;
  /** Where a pool of their own is made for console logs. */
  consolePath?: string;
  accelerator: 'auto' | 'kvm' | 'tcg';
}

export interface ImageSource {
  /** The config's name for it. */
  name: string;
  /** An absolute path, or an http(s) URL. */
  source: string;
  digest: string;
  /** Either is stored as it is, and collected like a base image. Only its owner may read a snapshot. */
  archive?: 'bundle' | 'snapshot';
}

/** Files by name, as the guest finds them on its seed disk. */
export type Seed = Readonly<Record<string, string>>;
/** The one file of a seed for Ignition, which reaches the guest through the firmware and not on a disk. */
export const IGNITION_FILE = 'config.ign';

/** A standby's virtio-serial port and the messages sent on it. Saved guests depend on these, so none may change. */
export const WAKE_CHANNEL = { name: 'org.drover.wake', waiting: 'waiting', wake: 'wake', awake: 'awake' };

/** The virtio-serial port of drover's agent. Guests keep the agent of their first boot, so this may not change. */
export const AGENT_CHANNEL = 'org.drover.agent';

/** The reason of a deletion that waits because some pool, volume or domain, which may use the disk, cannot be read. */
export const STORAGE_UNREADABLE = 'StorageUnreadable';

/** A capability: disks are volumes in storage pools. */
export interface StoragePools {
  /** Defines, builds, starts and autostarts the storage pool, as far as each is needed. */
  ensureStorage(): Promise<void>;
  /** Makes again a seed or console log that has gone. Never touches the root disk. */
  restoreVolumes(mark: Mark, seed: Seed): Promise<void>;
  /**
   * Records that no replacement worker is coming for this name's retained disks, until `createVolumes`
   * reuses them.
   */
  parkDisks(worker: string): Promise<void>;
  /** Deletes a retained disk, and then its key volume. Rejects with `VolumeInUse` while any domain or overlay needs it. */
  deleteDisk(worker: string, name: string): Promise<void>;
  /** Makes the key volume of a member's etcd disk, unless it is there. */
  writeKeys(volume: KeyVolume): Promise<void>;
  /** Rejects with `KeysUnreadable` if it is missing or damaged. */
  readKeys(member: string, disk: string): Promise<KeyVolume>;
}

/** A capability: the host's own networks hand out addresses. */
export interface DhcpReservations {
  /** Only for those NICs that are on a libvirt network which serves DHCP. */
  reserve(nics: readonly Nic[]): Promise<void>;
  release(nics: readonly Nic[]): Promise<void>;
  /** Read-only. The MACs to which that network's DHCP server has leased the address. */
  leaseHolders(network: string, address: string): Promise<string[]>;
}

/** A capability: a worker can be saved to disk and woken. */
export interface Standbys {
  /** Turns autostart off and, if it is running, saves it to disk. Holds up no other call. */
  save(id: string): Promise<void>;
  /**
   * Whether a standby's guest answers that it is waiting. With `wake`, whether it set its clock and resumed
   * booting.
   */
  pingStandby(id: string, wake: boolean): Promise<boolean>;
}

/** How a script ended in a guest. */
export interface GuestResult {
  status: number;
  stdout: Buffer;
  stderr: Buffer;
  /** Output past the limit was dropped. */
  truncated: boolean;
}

/** The reason when no agent answers in a guest: it is off, booting or hung, or has none. The script did not start. */
export const GUEST_UNREACHABLE = 'GuestUnreachable';

/** A script ran out of time. `result` has what it had printed, if the guest could still say. */
export class GuestTimeout extends Fault {
  readonly result: GuestResult | undefined;

  constructor(message: string, result?: GuestResult) {
    super('GuestTimeout', message);
    this.result = result;
  }
}

/** A capability: a worker can be changed while it keeps its disks. */
export interface InPlaceChanges {
  /**
   * Gives a domain that is off its spec's CPUs, memory and bundle, and grows its disks to the spec's sizes. No disk
   * shrinks. A domain of an earlier release also gets the devices of a new one. Rejects with `DomainRunning` or
   * `ImageMissing`.
   */
  changeDomain(mark: Mark): Promise<void>;
  /**
   * Runs a script with `sh` as root, without the guest's network, and holds up no other call. Unlike the others, this
   * call is only as idempotent as its script. Rejects with `GUEST_UNREACHABLE` or, after `timeout`, `GuestTimeout`.
   * After any other rejection, such as `GuestLost`, the script may have run. It has ended once its output is closed,
   * and `signal` kills it.
   */
  runInGuest(id: string, script: string, timeout: number, signal?: AbortSignal): Promise<GuestResult>;
}

/** The terminal that a console is shown on. */
export interface Terminal {
  /** As in `TERM`. */
  term: string;
  rows: number;
  columns: number;
}

export interface ConsoleRequest {
  terminal: Terminal;
  /** Ends any other attachment, which otherwise makes this one fail with `ConsoleBusy`. */
  force: boolean;
  output(data: Buffer): void;
}

/** Somebody's hold on a VM's serial port. */
export interface ConsoleAttachment {
  /** Null once a root shell is on the port, or else why there is none. */
  readonly login: Promise<FailureInfo | null>;
  /** Why it ended. The reason is `LoggedOut` if the shell did. */
  readonly ended: Promise<FailureInfo>;
  /** Waits for `login`, so that nothing is typed at a prompt which is about to go. */
  write(data: Buffer): Promise<void>;
  /** Also ends the shell. */
  close(): Promise<void>;
}

/** What a pool's workers need of a host, besides room and their image. */
export interface HostNeeds extends Pick<WorkerSpec, 'devices' | 'shares'> {
  links: readonly Nic['link'][];
  firmware?: WorkerSpec['firmware'];
  /** A network that drover makes, and that need not exist yet. */
  nat?: NatNetwork;
  /** The links on which it must enforce a firewall. */
  filtered?: readonly FilteredLink[];
  /** For a physical machine. */
  netboot?: NetbootNeeds;
  /** Its predecessor must be deleted first, which waits while other people's storage cannot be read. */
  deletion?: true;
}

/** The address that a machine is installed from, and the paths of what it boots. */
export type NetbootNeeds = Record<'address' | 'kernel' | 'initrd' | 'busybox' | 'ipxe', string>;

type Capabilities = StoragePools & DhcpReservations & NatNetworks & Standbys & InPlaceChanges & Firewalls;

/**
 * Where workers run: a libvirt host or a physical machine, for one installation. Every call is idempotent, has a deadline,
 * and rejects with a Fault. A call that names a worker acts only on what is that worker's, and for removals "already
 * gone" is success.
 */
export interface Host<View extends HostView = HostView> extends Observer<View>, Partial<Capabilities> {
  /** Tells it the storage pools in which the config puts data disks, so that it keeps those in view. */
  setDataPools?(names: readonly string[]): void;

  /** Read-only. Gives what is known to be missing or inactive. What cannot be seen from here counts as present. */
  checkNeeds(needs: HostNeeds): Promise<FailureInfo[]>;

  /** Holds up no other call. Rejects with `ChecksumMismatch`, `ImageTooLarge` and the like. */
  importImage(image: ImageSource, progress: (progress: TransferProgress) => void): Promise<void>;
  /** Leaves an image that is in use. */
  deleteImage(digest: string): Promise<void>;

  /** Leaves an existing domain of that UUID as it is. Rejects with `NameTaken` if another has the name. */
  define(mark: Mark): Promise<void>;
  /** Writes the mark, and puts CPUs and memory back to its spec. The domain may have lost its mark. */
  updateDomain(mark: Mark): Promise<void>;
  /** Makes root disk, seed and console log afresh, and any missing data disk. Only for a worker never started. */
  createVolumes(mark: Mark, seed: Seed, tokenSecret: string): Promise<void>;

  /** Starts, restores or revives a crashed domain, and turns autostart on. A running one only gets autostart. */
  powerOn(id: string): Promise<void>;
  /** Asks the guest to shut down, and turns autostart off. Does not wait. */
  shutdown(id: string): Promise<void>;
  /** Cuts the power, and turns autostart off. */
  powerOff(id: string): Promise<void>;

  /** Only volumes named for this id, so no retained disk. Returns those kept because something else uses them. */
  deleteVolumes(id: string): Promise<string[]>;
  /** With NVRAM, TPM, managed save and snapshot metadata. Refuses a domain that is running. */
  undefine(id: string): Promise<void>;

  /** Up to `limit` bytes of the serial log from `offset`; a negative offset counts from the end. */
  readConsole(id: string, offset: number, limit: number): Promise<{ data: Buffer; next: number }>;
  /** Only a hypervisor has it. Rejects with `NotRunning`, `ConsoleBusy` or, for an earlier release's domain, `ConsoleReadOnly`. */
  attachConsole?(id: string, request: ConsoleRequest): Promise<ConsoleAttachment>;
}

/** A libvirt host has every capability. A physical machine has none. */
export type Hypervisor = Host<HypervisorView> & Capabilities;

/** The host, for a call that belongs to a capability. Throws if the host lacks it. */
export function capableOf<Call extends keyof Capabilities>(host: Host, call: Call): Pick<Capabilities, Call> {
  if (!host[call]) throw new Fault('NotSupported', `this host does not support ${call}`);
  return host as Pick<Capabilities, Call>;
}
