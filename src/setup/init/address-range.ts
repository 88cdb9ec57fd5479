import { boundsOf, familyOf, ipToNumber, numberToIp } from '../../common/ip.ts';
import type { AddressRange, Cidr } from '../../config/schema/value-types.ts';

const MAX_PROPOSED = 50n;

export function formatRange({ first, last }: AddressRange): string {
  return first === last ? first : `${first}-${last}`;
}

export function singleAddressRange(address: string): AddressRange {
  return { first: address, last: address };
}

export function sizeOfRange({ first, last }: AddressRange): bigint {
  return ipToNumber(last) - ipToNumber(first) + 1n;
}

export function overlaps(a: AddressRange, b: AddressRange): boolean {
  if (familyOf(a.first) !== familyOf(b.first)) return false;
  return ipToNumber(a.first) <= ipToNumber(b.last) && ipToNumber(b.first) <= ipToNumber(a.last);
}

/** A subnet without its lowest and highest address. */
export function hostRangeOf(subnet: Cidr): AddressRange {
  const [lowest, highest] = boundsOf(subnet);
  const family = familyOf(subnet.address);
  const edge = highest - lowest > 1n ? 1n : 0n;
  return { first: numberToIp(lowest + edge, family), last: numberToIp(highest - edge, family) };
}

/** Up to 50 addresses from the top of the subnet's longest free stretch. */
export function proposeRange(subnet: Cidr, used: AddressRange[]): AddressRange | undefined {
  const hosts = hostRangeOf(subnet);
  const end = ipToNumber(hosts.last) + 1n;
  const blocks = used
    .filter((range) => overlaps(range, hosts))
    .map(({ first, last }) => ({ from: ipToNumber(first), to: ipToNumber(last) + 1n }))
    .sort((a, b) => Number(a.from - b.from));
  let best = { size: 0n, end };
  let free = ipToNumber(hosts.first);
  for (const { from, to } of [...blocks, { from: end, to: end }]) {
    if (from - free >= best.size) best = { size: from - free, end: from };
    if (to > free) free = to;
  }
  if (best.size === 0n) return undefined;
  const family = familyOf(subnet.address);
  const size = best.size < MAX_PROPOSED ? best.size : MAX_PROPOSED;
  return { first: numberToIp(best.end - size, family), last: numberToIp(best.end - 1n, family) };
}
