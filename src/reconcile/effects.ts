import type { FailureInfo } from '../common/fault.ts';
import type { BootProgress } from '../guest/first-boot/progress.ts';
import type { Guest } from '../guest/guest.ts';
import type { Mark } from '../model/formats/ownership-mark.ts';
import type { NewEvent } from '../model/formats/records.ts';
import type { Nic } from '../model/formats/worker.ts';
import type { Bundle, BundleRequest, BundleSource } from '../model/ports/bundles.ts';
import type {
  BootstrapToken,
  InstallationClaim,
  LiveNodeRead,
  NodePatch,
  NodeView,
  PodView,
} from '../model/ports/cluster.ts';
import type { Dns, DnsEntry } from '../model/ports/dns.ts';
import type { Opening } from '../model/ports/firewall.ts';
import type { HostNeeds, ImageSource } from '../model/ports/host.ts';
import type { NatNetwork } from '../model/ports/nat-networks.ts';
import {
  CONTROL_PLANE_TEXTS,
  type ControlPlaneEffect,
  type ControlPlaneResults,
} from './control-plane/effects.ts';

/** One call to a host, the cluster, DNS or the local system, with every choice already made. */
export type Effect =
  | { kind: 'claim'; claim: InstallationClaim; takeOver: boolean }
  | { kind: 'ensureRbac' | 'checkDns' }
  | { kind: 'digestImage'; path: string; algorithm?: string }
  | { kind: 'fetchBundle'; request: BundleRequest; source: BundleSource; verify: boolean }
  | { kind: 'pruneBundles'; keep: readonly BundleRequest[] }
  | { kind: 'probe'; addresses: readonly string[] }
  | { kind: 'askArp'; address: string }
  | { kind: 'readLease'; host: string; network: string; address: string }
  | { kind: 'runHook'; command: string | string[]; pool: string; worker: string }
  | { kind: 'ensureStorage'; host: string }
  | { kind: 'ensureNatNetwork'; host: string; network: NatNetwork }
  | { kind: 'deleteNatNetwork'; host: string; name: string }
  | { kind: 'checkNeeds'; host: string; needs: HostNeeds }
  | { kind: 'importImage'; host: string; image: ImageSource }
  | { kind: 'deleteImage'; host: string; digest: string }
  | { kind: 'define' | 'updateDomain' | 'changeDomain' | 'restoreVolumes'; host: string; mark: Mark }
  | { kind: 'keepConsole'; host: string; mark: Mark; journal?: readonly string[] }
  | { kind: 'pingGuest' | 'readJournal'; host: string; id: string }
  | { kind: 'changeGuest' | 'setSshKeys'; host: string; id: string; script: () => string; timeout: number }
  | { kind: 'createVolumes'; host: string; mark: Mark; guest: Guest }
  | { kind: 'reserve' | 'release'; host: string; nics: readonly Nic[] }
  | { kind: 'powerOn' | 'shutdown' | 'powerOff' | 'undefine'; host: string; id: string }
  | { kind: 'deleteVolumes'; host: string; id: string; hasRetainedDisks?: boolean }
  | { kind: 'save' | 'pingStandby' | 'wake'; host: string; id: string }
  | { kind: 'putFilter'; host: string; pool: string; openings: readonly Opening[] }
  | { kind: 'deleteFilter'; host: string; pool: string }
  | { kind: 'attachFilter'; host: string; id: string; pool: string }
  | { kind: 'detachFilter'; host: string; id: string }
  | { kind: 'lookUpPeers'; names: readonly string[]; own: boolean }
  | { kind: 'probeFirewall'; addresses: readonly string[] }
  | { kind: 'parkDisks'; host: string; worker: string }
  | { kind: 'readProgress'; host: string; id: string; from: ConsolePosition }
  | { kind: 'publishDns' | 'withdrawDns' | 'pointName'; entry: DnsEntry }
  | { kind: 'putToken'; token: BootstrapToken }
  | { kind: 'deleteToken'; id: string }
  | { kind: 'patchNode' | 'cordonNode'; node: NodeView; patch: NodePatch }
  | { kind: 'deleteNode'; name: string; providerID: string }
  | { kind: 'forgetNodePassword'; name: string; distribution: string }
  | { kind: 'readNodeLive'; node: string }
  | { kind: 'evict'; pods: readonly PodView[] }
  | ControlPlaneEffect;

export type EffectKind = Effect['kind'];
export type EffectOf<K extends EffectKind> = Effect & { kind: K };

export interface ConsolePosition {
  offset: number;
  progress: BootProgress | null;
}

interface AddressHolders {
  address: string;
  macs: readonly string[];
}

interface EffectResults extends ControlPlaneResults {
  digestImage: string;
  fetchBundle: Bundle;
  /** What is missing. */
  checkNeeds: readonly FailureInfo[];
  /** Whether each address answered. */
  probe: ReadonlyMap<string, boolean>;
  askArp: AddressHolders;
  readLease: AddressHolders;
  /** Null if it passed, or else how it ended. */
  runHook: string | null;
  /** Null stands for a name that did not resolve. */
  lookUpPeers: readonly (string | null)[];
  /** An address that answered, although it should not. */
  probeFirewall: string | undefined;
  /** The volumes that were kept. */
  deleteVolumes: readonly string[];
  /** Whether the guest answered. */
  pingStandby: boolean;
  wake: boolean;
  pingGuest: boolean;
  /** The script's exit status, or null if no agent answered. */
  changeGuest: number | null;
  setSshKeys: number | null;
  readJournal: string[];
  readProgress: ConsolePosition;
  publishDns: Awaited<ReturnType<Dns['publish']>>;
  pointName: Awaited<ReturnType<Dns['publish']>>;
  readNodeLive: LiveNodeRead;
  /** The refusal of each pod that was not evicted, by UID. */
  evict: ReadonlyMap<string, string>;
}

export type EffectResult<K extends EffectKind> = K extends keyof EffectResults ? EffectResults[K] : unknown;

/** What an action is about. Actions with the same `key` run one at a time; others run in parallel. */
export interface PlanSubject extends Pick<NewEvent, 'kind' | 'name'> {
  key: string;
}

export interface PlannedAction {
  subject: PlanSubject;
  effect: Effect;
  /** Tells this run from earlier ones of the same kind that had other arguments or another purpose. */
  variant: string;
  /** Why, where the kind alone does not say. */
  why?: string;
  /** It repeats a check that passed, and that nothing is in a hurry for. */
  routine?: true;
}

/** The text that users see for each kind: while it runs, and as an event's reason and message afterwards. */
const EFFECT_TEXTS: Record<EffectKind, readonly [doing: string, reason?: string, done?: string]> = {
  claim: ['claiming this name in the cluster', 'Claimed', 'claimed this name in the cluster'],
  ensureRbac: ['binding the roles of join tokens', 'RbacBound', 'bound the roles of join tokens'],
  checkDns: ['checking the DNS server'],
  digestImage: ["working out the image's checksum"],
  fetchBundle: ['fetching the bundle', 'BundleBuilt', 'built the bundle'],
  pruneBundles: ['deleting bundles that no pool needs'],
  probe: ['checking that addresses are free'],
  askArp: ['asking the network who has its address'],
  readLease: ['reading its DHCP lease'],
  runHook: ['running rollout.beforeDelete'],
  ensureStorage: ['setting up the storage pool', 'StorageReady', 'set up the storage pool'],
  ensureNatNetwork: ['setting up a NAT network', 'NetworkReady', 'set up a NAT network'],
  deleteNatNetwork: ['removing a NAT network', 'NetworkRemoved', 'removed a NAT network'],
  checkNeeds: ['checking what a new worker needs there'],
  importImage: ['importing the image', 'ImageImported', 'imported the image'],
  deleteImage: ['removing a base image or bundle', 'ImageRemoved', 'removed a base image or bundle'],
  define: ['defining its domain', 'DomainDefined', 'defined its domain'],
  updateDomain: ['updating its domain'],
  changeDomain: ['changing its VM'],
  pingGuest: ['asking whether its agent answers'],
  changeGuest: ["changing its guest's files"],
  setSshKeys: ['setting its SSH keys'],
  readJournal: ['reading its journal'],
  createVolumes: ['creating its disks', 'VolumesCreated', 'created its disk and seed'],
  restoreVolumes: [
    'restoring its seed or console log',
    'VolumesRestored',
    'restored its seed or console log',
  ],
  keepConsole: ['saving its console log'],
  reserve: ['reserving its addresses', 'AddressesReserved', 'reserved its addresses in DHCP'],
  release: ['releasing its addresses'],
  putFilter: ['writing its firewall', 'FirewallWritten', 'wrote its firewall'],
  deleteFilter: ['removing its firewall', 'FirewallRemoved', 'removed its firewall'],
  attachFilter: ['turning its firewall on', 'FirewallOn', 'turned its firewall on'],
  detachFilter: ['turning its firewall off', 'FirewallOff', 'turned its firewall off'],
  lookUpPeers: ['looking up the addresses that firewalls let in'],
  probeFirewall: ['testing its firewall'],
  powerOn: ['powering on', 'PoweredOn', 'powered on'],
  shutdown: ['shutting down'],
  powerOff: ['powering off', 'PoweredOff', 'powered off'],
  save: ['saving it to disk', 'Parked', 'saved it to disk, as a standby'],
  pingStandby: ['asking whether it is ready to be parked'],
  wake: ['telling it to go on'],
  deleteVolumes: ['deleting its disks'],
  parkDisks: ['setting its retained disks aside'],
  undefine: ['removing its domain'],
  readProgress: ['reading its console'],
  publishDns: ['publishing its DNS records', 'DnsPublished', 'published its DNS records'],
  withdrawDns: ['removing its DNS records'],
  pointName: ["pointing a pool's DNS name at its workers", 'NamePointed', 'pointed it at the Ready workers'],
  putToken: ['writing the join token', 'TokenWritten', 'wrote the join token'],
  deleteToken: ['deleting the join token', 'TokenDeleted', 'deleted the join token'],
  patchNode: ['updating its Node', 'NodeUpdated', 'updated its Node'],
  cordonNode: ['updating its Node', 'NodeUpdated', 'updated its Node'],
  deleteNode: ['deleting its Node'],
  forgetNodePassword: ["deleting its name's node password"],
  readNodeLive: ['looking at its Node'],
  evict: ['evicting its pods'],
  ...CONTROL_PLANE_TEXTS,
};

/** A physical machine has no domain or seed. */
const MACHINE_EFFECT_TEXTS: Partial<typeof EFFECT_TEXTS> = {
  define: ['taking its machine', 'MachineTaken', 'took its machine'],
  updateDomain: ['updating its mark'],
  createVolumes: ['preparing its installation', 'InstallPrepared', 'prepared its installation'],
  restoreVolumes: ['preparing its installation'],
  deleteVolumes: ['withdrawing its installation'],
  undefine: ['freeing its machine', 'MachineFreed', 'freed its machine'],
};

export function textsFor(
  effect: Effect,
  machines: ReadonlyMap<string, unknown>,
): (typeof EFFECT_TEXTS)[EffectKind] {
  if (effect.kind === 'importImage' && effect.image.archive === 'bundle')
    return ['importing the bundle', 'BundleImported', 'imported the bundle'];
  if (effect.kind === 'importImage' && effect.image.archive === 'snapshot')
    return ['importing the snapshot', 'SnapshotImported', 'imported the snapshot'];
  if (effect.kind === 'deleteVolumes' && effect.hasRetainedDisks)
    return ['deleting its root disk, and keeping its retained disks'];
  const physical = 'host' in effect && machines.has(effect.host);
  return (physical && MACHINE_EFFECT_TEXTS[effect.kind]) || EFFECT_TEXTS[effect.kind];
}

/** The kinds that change nothing outside drover. */
export const READ_ONLY_EFFECTS: ReadonlySet<EffectKind> = new Set([
  'checkDns',
  'checkNeeds',
  'lookUpPeers',
  'probeFirewall',
  'digestImage',
  'pruneBundles',
  'probe',
  'askArp',
  'readLease',
  'pingStandby',
  'pingGuest',
  'readJournal',
  'keepConsole',
  'readProgress',
  'readNodeLive',
  'inspect',
  'readKeys',
  'listSnapshots',
] as const);

export function withReason(text: string, why: string | undefined): string {
  return why === undefined ? text : `${text}: ${why}`;
}
