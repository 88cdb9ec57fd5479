import { isDeepStrictEqual } from 'node:util';
import { compareVersions } from '../../../common/kubernetes/version.ts';
import { FAMILIES, inRanges, subnetContains } from '../../../config/address-ranges.ts';
import { attachmentOf, type Config, type NetworkConfig, type PoolConfig } from '../../../config/config.ts';
import { fingerprint } from '../../../config/fingerprint.ts';
import { isNetworkKey, underCurrentNames } from '../../../config/network-names.ts';
import { changedInputs, inputsFor, matchesInput } from '../../../config/roll-fingerprints.ts';
import { hasSshKeysOf } from '../../../config/ssh-key-fingerprint.ts';
import { UnorderedList } from '../../../config/unordered-list.ts';
import { guestCluster } from '../../../guest/guest.ts';
import { labelsToRegister } from '../../../guest/node-labels.ts';
import {
  isStandby,
  type Nic,
  type Slot,
  type Worker,
  type WorkerSpec,
} from '../../../model/formats/worker.ts';
import type { Pass } from '../../pass.ts';
import { knownDigest } from '../host/images.ts';
import { fixedEdits } from '../placement/fixed-slots.ts';
import { hardwareOf } from '../placement/hardware.ts';

export interface Staleness {
  /** The settings that the user has changed since the worker was made. */
  edited: string[];
  /** The control plane has moved to another version, which never rolls a pool by itself. */
  behindCluster: boolean;
  /** The image's digest and the cluster's version were known, so an empty `edited` means up to date. */
  conclusive: boolean;
}

export function stalenessOf(pass: Pass, worker: Worker, pool: PoolConfig | undefined): Staleness {
  const { spec } = worker;
  if (!pool) return { edited: [], behindCluster: false, conclusive: true };
  const edited = [...cachedEdits(pass.config, worker, pool)];
  if (!spec) return { edited, behindCluster: false, conclusive: true };

  const digest = knownDigest(pass, pool.image);
  if (digest !== undefined && digest !== spec.imageDigest) edited.push('image');
  const isOtherVersion = pool.version !== undefined && compareVersions(pool.version, spec.version) !== 0;
  if (isOtherVersion && !edited.includes('version')) edited.push('version');
  if (isStandby(worker)) {
    // Without an agent it would keep its old keys after waking.
    if (!spec.agent && !hasSshKeysOf(pool, worker)) edited.push('sshKeys');
    const now = { inputs: standbyInputs(pass, pool), unordered: pool.unordered };
    edited.push(...Object.keys(now.inputs).filter((key) => !matchesInput(now, key, spec.standby?.[key])));
  }
  const current = pool.version === undefined ? pass.cluster?.facts.version : undefined;
  const behindCluster = current !== undefined && compareVersions(current, spec.version) !== 0;
  return { edited, behindCluster, conclusive: digest !== undefined && pass.cluster !== undefined };
}

/** Fingerprints of settings that are baked into a standby. A change rebuilds standbys, but rolls no joined worker. */
export function standbyInputs({ config, cluster }: Pass, pool: PoolConfig): Record<string, string> {
  const joins = cluster && guestCluster(config, cluster.facts);
  return {
    prePull: fingerprint(pool.prePull.toSorted()),
    labels: fingerprint(Object.entries(labelsToRegister(config, pool)).sort()),
    taints: new UnorderedList(pool.taints).fingerprint,
    ...(joins && { cluster: fingerprint([joins.endpoint, joins.caPem, joins.dns, joins.domain]) }),
  };
}

/** A cache: every pass needs this for every worker, and it changes only with the config, slot or spec. */
const editsCache = new WeakMap<Slot, { config: Config; spec: WorkerSpec | null; edited: string[] }>();

function cachedEdits(config: Config, worker: Worker, pool: PoolConfig): readonly string[] {
  const { spec, slot } = worker;
  const known = editsCache.get(slot);
  if (known?.config === config && known.spec === spec) return known.edited;
  const edited = editsOf(config, worker, pool);
  editsCache.set(slot, { config, spec, edited });
  return edited;
}

function editsOf(config: Config, { spec, slot }: Worker, pool: PoolConfig): string[] {
  const now = { ...inputsFor(pool, slot.name), unordered: pool.unordered };
  const changed = spec ? changedInputs(underCurrentNames(spec, now), now) : [];
  const switched =
    slot.nics.length !== pool.networks.length ||
    slot.nics.some((nic, index) => isOnAnother(config, nic, pool.networks[index]));
  // The settings of two different networks are no edit of either.
  const edited = changed.filter((key) => key !== 'networks' && !(switched && isNetworkKey(key)));
  const links = pool.networks.map((network) => attachmentOf(network, slot.host));
  const attached = slot.nics.map(({ link }) => link);
  const hosted = pool.hosts.includes(slot.host);
  if (switched || (hosted && !pool.metal && !isDeepStrictEqual(links, attached))) edited.push('networks');
  if (!hosted) edited.push(pool.metal ? 'machines' : 'hosts');
  else if (pool.metal && config.machines.get(slot.host)?.mac !== slot.nics[0]?.mac) edited.push('mac');
  edited.push(...fixedEdits(slot, pool));
  const { devices } = hardwareOf(config, pool, slot.host);
  if (spec && edited.length === 0 && !isDeepStrictEqual(byName(devices), byName(spec.devices)))
    edited.push('devices');
  return edited;
}

/** Tells another network from a renamed one: the name that the NIC has stored still stands for its addresses. */
function isOnAnother({ networks }: Config, nic: Nic, wanted: NetworkConfig | undefined): boolean {
  const named = networks.get(nic.network);
  if (!named || !wanted || named.name === wanted.name) return false;
  return nic.addresses.some(
    (address) =>
      FAMILIES.some((family) => {
        const addressing = named[family];
        return addressing !== undefined && inRanges(addressing, address);
      }) ||
      (subnetContains(named, address) && !subnetContains(wanted, address)),
  );
}

/** The worker's stored fingerprints with just these keys, as `edited` names them, brought up to the pool's. */
export function withInputs(
  { spec, slot }: Worker,
  pool: PoolConfig,
  keys: readonly string[],
): Pick<WorkerSpec, 'inputs' | 'defaulted'> {
  const now = inputsFor(pool, slot.name);
  const then = spec ? underCurrentNames(spec, now) : now;
  // The stored keys keep their order, which is that of the networks.
  const entries = Object.keys({ ...then.inputs, ...now.inputs }).flatMap((key) => {
    const value = (keys.includes(key) ? now : then).inputs[key];
    return value === undefined ? [] : [[key, value] as const];
  });
  return {
    inputs: Object.fromEntries(entries),
    defaulted: [
      ...then.defaulted.filter((key) => !keys.includes(key)),
      ...now.defaulted.filter((key) => keys.includes(key)),
    ],
  };
}

/** Fingerprints that match no config for these keys, which name their networks as `names` does. */
export function withUnknownInputs(spec: WorkerSpec, names: WorkerSpec, keys: readonly string[]): WorkerSpec {
  const { inputs, defaulted } = underCurrentNames(spec, names);
  return {
    ...spec,
    inputs: { ...inputs, ...Object.fromEntries(keys.map((key) => [key, 'unknown'])) },
    defaulted: defaulted.filter((key) => !keys.includes(key)),
  };
}

function byName(devices: WorkerSpec['devices'] = []): Map<string, string[]> {
  return new Map(devices.map(({ name, addresses }) => [name, addresses]));
}

export function outOfDate({ edited, behindCluster }: Staleness): string[] {
  return behindCluster && !edited.includes('version') ? [...edited, 'version'] : edited;
}
