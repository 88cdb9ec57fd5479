import type { FailureInfo } from '../../../common/fault.ts';
import { familyOf } from '../../../common/ip.ts';
import { FAMILIES } from '../../../config/address-ranges.ts';
import { attachmentOf, type FixedNic, type PoolConfig } from '../../../config/config.ts';
import { type Nic, nodeAddresses, type Worker } from '../../../model/formats/worker.ts';
import type { Pass } from '../../pass.ts';
import { hostStateOf, isConnecting, unavailableReason } from '../host/state.ts';
import { allocateMachines } from '../physical-machines.ts';
import { addressesExhausted, type SlotAllocator } from '../placement/names-and-addresses.ts';
import { fqdnOf, newWorker, recordWorker, withLastingMacs } from '../placement/new-worker.ts';
import { newMac } from '../placement/random-ids.ts';
import { eventFor } from '../worker/observed-worker.ts';
import { poolSubject } from './sync-with-config.ts';

/** Records up to `count` new workers, with every choice made and nothing outside touched. Returns what stopped it. */
export function createWorkers(
  pass: Pass,
  allocator: SlotAllocator,
  pool: PoolConfig,
  count: number,
  role: Worker['role'] = 'active',
): FailureInfo | undefined {
  if (pool.metal) return allocateMachines(pass, allocator, pool, count);
  const connecting = pool.hosts.filter((host) => isConnecting(pass, host));
  const takeNics = nicAllocator(pass, allocator, pool);
  const slots = allocator.reusableSlots(pool);
  let waiting: FailureInfo | undefined;

  for (let made = 0; made < count; made++) {
    const reusable = slots[made];
    const disk = reusable?.disk;
    const hosts = connecting.length > 0 ? [] : allocator.placement.ranked(pool);
    const host = hosts.find((each) => !disk || each.host === disk.host)?.host;
    if (host === undefined) {
      if (!disk) return waiting ?? noHostProblem(pass, pool.hosts);
      // A successor waits for the host that has its disk, and holds up no other worker.
      waiting ??= noHostProblem(pass, [disk.host]);
      continue;
    }
    const held = reusable && allocator.fixedObstacle(pool, reusable.name);
    if (held) {
      waiting ??= held;
      continue;
    }
    const unknownReason = disk?.parked === false ? undefined : allocator.diskIndex.unknownReason(pool);
    if (unknownReason) return unknownReason;
    const nics = takeNics(host, reusable && pool.fixedSlots.get(reusable.name));
    if ('reason' in nics) return nics;
    allocator.placement.take(pool, host);
    const { name, skipped } = reusable ? allocator.takeReusableSlot(reusable) : allocator.takeName(pool.name);
    for (const [other, holder] of skipped) {
      pass.events.push(
        eventFor(poolSubject(pool.name), 'NameSkipped', `skipped the name ${other}: it is held by ${holder}`),
      );
    }
    const slot = { name, pool: pool.name, host, fqdn: fqdnOf(pass, name), nics };
    const message = `to ${role === 'standby' ? 'stand by' : 'run'} on ${host} at ${nodeAddresses(slot).join(' and ') || 'an address from DHCP'}`;
    // Admission sees to this too, but one worker at a time, and each new MAC rewrites every firewall.
    const lasting = pass.cluster ? withLastingMacs(pass, slot, pool, pass.cluster.facts) : slot;
    recordWorker(pass, newWorker(pass, lasting, role), message);
  }
  return waiting;
}

/** Gives a function that takes the next free addresses of the pool's networks, for a VM on that host, where none is fixed. */
export function nicAllocator(
  pass: Pass,
  allocator: SlotAllocator,
  pool: PoolConfig,
): (host: string, fixed?: readonly FixedNic[]) => Nic[] | FailureInfo {
  const freeAddresses = pool.networks.map((network) => ({
    network,
    families: FAMILIES.filter((family) => network[family]).map((family) => ({
      family,
      free: allocator.freeAddresses(network, family),
    })),
  }));
  return (host, fixed = []) => {
    const nics: Nic[] = [];
    for (const [index, { network, families }] of freeAddresses.entries()) {
      const addresses = families.flatMap(
        ({ family, free }) =>
          fixed[index]?.addresses.find((address) => familyOf(address) === family) ?? free.next().value ?? [],
      );
      if (addresses.length < families.length) return addressesExhausted(network);
      nics.push({
        network: network.name,
        link: attachmentOf(network, host),
        mac: fixed[index]?.mac ?? newMac(pass.world.random),
        addresses,
        ...(network.dhcp && { dhcp: network.dhcp }),
      });
    }
    allocator.takeAddresses(nics.flatMap(({ addresses }) => addresses));
    return nics;
  };
}

export function noHostProblem(pass: Pass, hosts: readonly string[]): FailureInfo {
  const unreachable = hosts.filter((host) => hostStateOf(pass, host) === 'active');
  if (unreachable.length > 0)
    return {
      reason: 'HostUnreachable',
      message: `waiting for ${unreachable.join(' or ')} to come into view`,
    };
  return {
    reason: 'NoActiveHost',
    message: hosts.map((host) => `${host} ${unavailableReason(pass, host)}`).join('; '),
  };
}
