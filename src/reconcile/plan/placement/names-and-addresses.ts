import type { FailureInfo } from '../../../common/fault.ts';
import { type Family, familyOf } from '../../../common/ip.ts';
import { HOUR, MINUTE, SECOND } from '../../../common/units.ts';
import { addressCount, FAMILIES, inRanges, usableAddresses } from '../../../config/address-ranges.ts';
import type { FixedNic, NetworkConfig, PoolConfig } from '../../../config/config.ts';
import { templatesOf } from '../../../config/config.ts';
import { vmsIn } from '../../../model/formats/records.ts';
import { allAddresses, type Nic, providerIdOf, type Worker } from '../../../model/formats/worker.ts';
import type { PlanSubject } from '../../effects.ts';
import type { Pass } from '../../pass.ts';
import { hostStateOf } from '../host/state.ts';
import type { HostCapacity } from './capacity.ts';
import { Placement } from './choose-host.ts';
import { type KnownDisk, RetainedDiskIndex } from './retained-disks.ts';

/** How long a name that was foreign in DNS is passed over before it is tried again. */
export const FOREIGN_NAME_TTL = HOUR;
/** Free addresses of each family that are kept probed, so that a scale-up need not wait. */
const PROBED_AHEAD = 4;
const MAX_PROBED = 256;
const PROBE_EVERY = 2 * MINUTE;
/** While a fixed address answers, since a worker can take no other. */
const PROBE_HELD_EVERY = 10 * SECOND;

/** A name that has retained disks or is fixed in the config, and has no worker. */
export interface ReusableSlot {
  name: string;
  /** One of its retained disks, which bind it to their host. */
  disk?: KnownDisk;
}

/** What has an address, with its id where that may be a worker's providerID or MAC. */
interface Holder {
  what: string;
  id: string | null;
}

function probeSubject({ name }: NetworkConfig): PlanSubject {
  return { key: `probe/${name}`, kind: 'system', name };
}

/** Allocates worker names and addresses, avoiding those that workers or anything else already hold. */
export class SlotAllocator {
  readonly diskIndex: RetainedDiskIndex;
  readonly placement: Placement;
  readonly #pass: Pass;
  readonly #names = new Set<string>();
  readonly #addresses = new Set<string>();
  readonly #domains = new Map<string, string[]>();
  /** Each address that is in use outside the records. */
  readonly #holders = new Map<string, Holder[]>();
  /** The worker that each fixed address and MAC is for. */
  readonly #fixedFor = new Map<string, string>();
  /** By MAC, the addresses that libvirt's DHCP reserves for it. */
  readonly #reservedFor = new Map<string, string[]>();
  readonly #reservations = new Set<string>();
  /** By pool: no lower number is free. */
  readonly #numbers = new Map<string, number>();

  constructor(pass: Pass, capacities: ReadonlyMap<string, HostCapacity>) {
    this.#pass = pass;
    this.placement = new Placement(pass, capacities);
    this.diskIndex = new RetainedDiskIndex(pass);
    for (const { slot } of vmsIn(pass.world.records)) {
      this.#names.add(slot.name);
      for (const address of allAddresses(slot)) this.#addresses.add(address);
    }
    for (const { fixedSlots } of pass.config.pools.values()) {
      for (const [name, nics] of fixedSlots)
        for (const each of valuesOf(nics)) this.#fixedFor.set(each, name);
    }
    for (const { name, addresses } of pass.config.bootstrap.knownNodes)
      this.#hold(addresses, `the known node ${name}`);
    for (const node of pass.cluster?.nodes.values() ?? [])
      this.#hold(node.addresses, `the Node ${node.name}`, node.providerID);
    for (const host of pass.world.hosts.keys()) {
      const view = pass.host(host);
      for (const [network, { entries }] of view?.reservations ?? []) {
        for (const { address, mac, complete } of entries) {
          this.#hold([address], `a DHCP reservation on ${network}`, mac);
          if (mac !== null && this.#fixedFor.has(mac))
            this.#reservedFor.set(mac, [...(this.#reservedFor.get(mac) ?? []), address]);
          if (complete) this.#reservations.add([host, network, mac, address].join());
        }
      }
      for (const { mac, addresses } of view?.machine?.installed?.mark.slot.nics ?? [])
        this.#hold(addresses, `the system on the machine ${host}`, mac);
      for (const { name, uuid, mark } of view?.domains ?? []) {
        this.#domains.set(name, [...(this.#domains.get(name) ?? []), uuid]);
        if (mark) this.#hold(allAddresses(mark.slot), `the domain ${name}`, providerIdOf(uuid));
      }
    }
  }

  #hold(addresses: readonly string[], what: string, id: string | null = null): void {
    for (const address of addresses)
      this.#holders.set(address, [...(this.#holders.get(address) ?? []), { what, id }]);
  }

  /** Whether a worker on record has this name. */
  isTaken(name: string): boolean {
    return this.#names.has(name);
  }

  /** Whether the NIC has every DHCP reservation that it needs. */
  isReserved(host: string, { link, mac, addresses }: Nic): boolean {
    const network = link.kind === 'network' ? this.#pass.host(host)?.reservations?.get(link.name) : undefined;
    return addresses
      .filter((address) => network?.families.includes(familyOf(address)))
      .every((address) => this.#reservations.has([host, link.name, mac, address].join()));
  }

  /** What holds a name, if that is not the worker with this id. */
  nameHolder(name: string, pool: string, id = ''): string | undefined {
    const { cluster, config, now } = this.#pass;
    const node = cluster?.nodes.get(name);
    if (this.#domains.get(name)?.some((uuid) => uuid !== id)) return 'another domain';
    if (node && node.providerID !== providerIdOf(id)) return 'another Node';
    if (config.bootstrap.knownNodes.some((known) => known.name === name)) return 'one of knownNodes';
    const [disk] = this.diskIndex.of(name);
    if (disk && !this.diskIndex.of(name).some(({ host }) => config.pools.get(pool)?.hosts.includes(host)))
      return `its retained disk on ${disk.host}`;
    const volume = this.#pass.volumesOn(name).find((each) => !this.diskIndex.holds(name, each));
    if (volume) return `the PersistentVolume ${volume.name}`;
    const foundAt = this.#pass.poolRecord(pool)?.foreignNames[name];
    return foundAt !== undefined && now < foundAt + FOREIGN_NAME_TTL
      ? "somebody else's DNS record"
      : undefined;
  }

  /** Why a worker that has never run cannot keep its name or one of its addresses. */
  conflict({ id, slot }: Worker): string | undefined {
    const holder = this.nameHolder(slot.name, slot.pool, id);
    if (holder) return `its name is held by ${holder}`;
    const disks = this.diskIndex.of(slot.name);
    if (disks[0] && !disks.some(({ host }) => host === slot.host))
      return `its retained disk is on ${disks[0].host}`;
    for (const { mac, addresses } of slot.nics) {
      const taken = [mac, ...addresses].find((each) => (this.#fixedFor.get(each) ?? slot.name) !== slot.name);
      if (taken) return `${taken} is fixed for ${this.#fixedFor.get(taken)}`;
      for (const address of addresses) {
        const held = this.#holders.get(address)?.at(-1);
        if (held && held.id !== mac && held.id !== providerIdOf(id))
          return `${address} is held by ${held.what}`;
      }
    }
    return undefined;
  }

  /**
   * The slots that new workers fill before any other: first those that await a successor, and then by number. One
   * whose disk a scale-down left on a host that is out of service is passed over. A fixed name is waited for even
   * while something else holds it.
   */
  reusableSlots(pool: PoolConfig): ReusableSlot[] {
    const disks = new Map(this.diskIndex.ofPool(pool).map((disk) => [disk.owner, disk]));
    const inUse = this.#pass.poolRecord(pool.name)?.fixedNames ?? [];
    const idle = ({ name, disk }: ReusableSlot): number => Number(disk ? disk.parked : !inUse.includes(name));
    const number = ({ name }: ReusableSlot): number => Number(name.slice(pool.name.length + 1));
    return [...new Set([...disks.keys(), ...pool.fixedSlots.keys()])]
      .filter((name) => !this.#names.has(name))
      .filter((name) => pool.fixedSlots.has(name) || !this.nameHolder(name, pool.name))
      .map((name) => ({ name, disk: disks.get(name) }))
      .filter(({ disk }) => !disk?.parked || hostStateOf(this.#pass, disk.host) === 'active')
      .sort((a, b) => idle(a) - idle(b) || number(a) - number(b));
  }

  takeReusableSlot({ name }: ReusableSlot): ReturnType<SlotAllocator['takeName']> {
    this.#names.add(name);
    return { name, skipped: [] };
  }

  /** What is known to hold a fixed name, or what is fixed for it, once `predecessor` has gone. */
  fixedObstacle(pool: PoolConfig, name: string, predecessor?: Worker): FailureInfo | undefined {
    const nics = pool.fixedSlots.get(name);
    if (!nics) return undefined;
    const holder = predecessor?.slot.name !== name && this.nameHolder(name, pool.name);
    if (holder) {
      const message = `the name ${name} is held by ${holder}; free it, or take it out of pools.${pool.name}.workers`;
      return { reason: 'NameHeld', message };
    }
    const others = vmsIn(this.#pass.world.records).filter(({ id }) => id !== predecessor?.id);
    const freed = predecessor ? [providerIdOf(predecessor.id), ...valuesOf(predecessor.slot.nics)] : [];
    for (const [index, { mac, addresses }] of nics.entries()) {
      for (const value of valuesOf([{ mac, addresses }])) {
        const vm = others.find(({ slot }) => valuesOf(slot.nics).includes(value));
        if (vm) return fixedHeld(pool, name, value, `is held by ${vm.slot.name}`);
        // A reservation of this very address for this very MAC is the one that drover would make.
        const held = this.#holders.get(value)?.find(({ id }) => id !== mac && !freed.includes(id ?? ''));
        if (held) return fixedHeld(pool, name, value, `is held by ${held.what}`);
      }
      // drover would replace a reservation that it takes for its own.
      const other = this.#reservedFor.get(mac ?? '')?.find((ip) => ![...addresses, ...freed].includes(ip));
      if (mac && other && !pool.networks[index]?.dhcp)
        return fixedHeld(pool, name, mac, `has a DHCP reservation for ${other}`);
    }
    return undefined;
  }

  /** What is known to have an address that a worker says it has leased. Other workers' own word counts for nothing. */
  leaseHolder({ slot }: Worker, address: string): string | undefined {
    const { config, world } = this.#pass;
    const vms = vmsIn(world.records);
    const vm = vms.find((other) => allAddresses(other.slot).includes(address));
    if (vm) return vm.slot.name;
    if (address === config.controlPlane?.address) return "the control plane's endpoint";
    const ours = new Set([...slot.nics.map(({ mac }) => mac), ...vms.map(({ id }) => providerIdOf(id))]);
    return (
      this.#fixedFor.get(address) ?? this.#holders.get(address)?.find(({ id }) => !ours.has(id ?? ''))?.what
    );
  }

  isFixed(address: string): boolean {
    return this.#fixedFor.has(address);
  }

  /** Takes the lowest free number, and says what was passed over on the way. */
  takeName(pool: string): { name: string; skipped: [name: string, holder: string][] } {
    const skipped: [string, string][] = [];
    for (let number = this.#numbers.get(pool) ?? 1; ; number++) {
      this.#numbers.set(pool, number + 1);
      const name = `${pool}-${number}`;
      if (this.#names.has(name) || this.#pass.config.pools.get(pool)?.fixedSlots.has(name)) continue;
      const [disk] = this.diskIndex.of(name);
      const holder = this.nameHolder(name, pool) ?? (disk && `its retained disk on ${disk.host}`);
      if (holder === undefined) return { name, skipped };
      skipped.push([name, holder]);
    }
  }

  /** The addresses that nothing is known to hold, lowest first. Each is taken when `take` is called with it. */
  *freeAddresses(network: NetworkConfig, family: Family): Generator<string, undefined> {
    for (const address of usableAddresses(network, family)) {
      if (
        !this.#addresses.has(address) &&
        !this.#holders.has(address) &&
        !this.#fixedFor.has(address) &&
        !this.answersProbe(network, address)
      )
        yield address;
    }
  }

  takeAddresses(addresses: readonly string[]): void {
    for (const address of addresses) this.#addresses.add(address);
  }

  /** Whether the address answered a probe; undefined until it has been probed. A failed probe counts as no answer. */
  answersProbe(network: NetworkConfig, address: string): boolean | undefined {
    const probe = this.#pass.world.outcomes.get(probeSubject(network).key, 'probe');
    if (!network.probe) return false;
    return probe?.result?.get(address) ?? (probe?.failure ? false : undefined);
  }

  /** Probes the addresses of waiting workers, the next free ones, unused fixed ones, and those that answered before. */
  planProbes(): void {
    const { config, world } = this.#pass;
    const waiting = vmsIn(world.records).flatMap(({ spec, slot, member }) =>
      spec || member?.hasDisk ? [] : allAddresses(slot),
    );
    const used = new Set(templatesOf(config).flatMap(({ networks }) => networks.map(({ name }) => name)));
    for (const network of config.networks.values()) {
      if (!network.probe || !used.has(network.name)) continue;
      const unused = network.withheld.filter((address) => !this.#addresses.has(address));
      const subject = probeSubject(network);
      const last = world.outcomes.get(subject.key, 'probe')?.result ?? new Map<string, boolean>();
      const answering = [...last].flatMap(([address, answered]) =>
        answered && !this.#addresses.has(address) ? [address] : [],
      );
      const addresses = FAMILIES.flatMap((family) => {
        const addressing = network[family];
        const ours = (address: string): boolean => addressing !== undefined && inRanges(addressing, address);
        const ahead = first(this.freeAddresses(network, family), PROBED_AHEAD);
        return [
          ...answering.filter(ours).slice(0, MAX_PROBED),
          ...waiting.filter(ours).slice(0, MAX_PROBED),
          ...unused.filter(ours).slice(0, MAX_PROBED),
          ...ahead,
        ];
      });
      const wanted = [...new Set(addresses)].sort();
      const held = wanted.some((address) => last.get(address) && this.isFixed(address));
      const interval = held ? PROBE_HELD_EVERY : PROBE_EVERY;
      if (wanted.length > 0)
        this.#pass.poll(subject, { kind: 'probe', addresses: wanted }, interval, wanted.join());
    }
  }
}

function valuesOf(nics: readonly FixedNic[]): string[] {
  return nics.flatMap(({ addresses, mac }) => (mac === undefined ? addresses : [...addresses, mac]));
}

export const ANSWERS = 'already answers on the network';

/** `how` goes on from "VALUE, which is fixed for NAME,". */
export function fixedHeld(pool: PoolConfig, name: string, value: string, how: string): FailureInfo {
  const message = `${value}, which is fixed for ${name}, ${how}; free it, or change pools.${pool.name}.workers.${name}`;
  return { reason: 'FixedAddressHeld', message };
}

export function addressesExhausted(network: NetworkConfig): FailureInfo {
  const message = `all ${addressCount(network)} addresses of network ${network.name} are in use; widen its ranges`;
  return { reason: 'AddressesExhausted', message };
}

export function first<T>(items: Iterable<T>, count: number): T[] {
  const taken: T[] = [];
  for (const item of items) if (taken.push(item) === count) break;
  return taken;
}
