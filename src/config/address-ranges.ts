import { boundsOf, type Family, familyOf, ipToNumber, numberToIp } from '../common/ip.ts';
import type { Addressing, NetworkConfig } from './config.ts';

export const FAMILIES: readonly Family[] = ['ipv4', 'ipv6'];

export function subnetContains(network: Pick<NetworkConfig, Family>, address: string): boolean {
  const subnet = network[familyOf(address)]?.subnet;
  if (!subnet) return false;
  const [lowest, highest] = boundsOf(subnet);
  return lowest <= ipToNumber(address) && ipToNumber(address) <= highest;
}

export function inRanges({ ranges, subnet }: Addressing, address: string): boolean {
  if (familyOf(address) !== familyOf(subnet.address)) return false;
  const value = ipToNumber(address);
  return ranges.some(({ first, last }) => ipToNumber(first) <= value && value <= ipToNumber(last));
}

/** Addresses that no worker may have, even if a range covers them. */
export function reservedAddresses(
  network: Pick<NetworkConfig, 'nameservers'>,
  family: Family,
  { subnet, gateway }: Addressing,
): Set<string> {
  const [lowest, highest] = boundsOf(subnet).map((bound) => numberToIp(bound, family));
  const special = [lowest, family === 'ipv4' ? highest : undefined, gateway, ...network.nameservers];
  return new Set(special.filter((address) => address !== undefined));
}

/** Every planning pass walks these, and formatting an address is slow. A range may be too large to list whole. */
const listed = new WeakMap<Addressing, { addresses: string[]; rest: Generator<string> }>();

/** The addresses that workers may have, in order, the fixed ones included. */
export function* usableAddresses(network: NetworkConfig, family: Family): Generator<string> {
  const addressing = network[family];
  if (!addressing) return;
  const list = listed.get(addressing) ?? { addresses: [], rest: enumerate(network, family, addressing) };
  listed.set(addressing, list);
  for (let index = 0; ; index++) {
    const address: string | undefined = list.addresses[index] ?? list.rest.next().value;
    if (address === undefined) return;
    list.addresses[index] = address;
    yield address;
  }
}

function* enumerate(network: NetworkConfig, family: Family, addressing: Addressing): Generator<string> {
  const reserved = reservedAddresses(network, family, addressing);
  for (const { first, last } of addressing.ranges) {
    for (let value = ipToNumber(first), end = ipToNumber(last); value <= end; value++) {
      const address = numberToIp(value, family);
      if (!reserved.has(address)) yield address;
    }
  }
}

/** How many workers the network has addresses for, less those that are withheld. */
export function addressCount(network: NetworkConfig): number {
  const counts = FAMILIES.map((family) => {
    const addressing = network[family];
    if (!addressing) return Number.POSITIVE_INFINITY;
    const ranges = addressing.ranges.map(({ first, last }) => ({
      first: ipToNumber(first),
      last: ipToNumber(last),
    }));
    const all = ranges.reduce((sum, { first, last }) => sum + last - first + 1n, 0n);
    const reserved = [...new Set([...reservedAddresses(network, family, addressing), ...network.withheld])]
      .filter((ip) => familyOf(ip) === family)
      .map(ipToNumber)
      .filter((value) => ranges.some(({ first, last }) => first <= value && value <= last));
    return Number(all) - reserved.length;
  });
  return Math.min(...counts);
}
