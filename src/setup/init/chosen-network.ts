import type * as v from '../../config/schema/value-types.ts';
import { formatRange, hostRangeOf, overlaps, singleAddressRange } from './address-range.ts';
import type { DetectedNetwork } from './detect-host.ts';

export interface ChosenAddressing {
  subnet: string;
  range: string;
  gateway?: string;
}

export interface ChosenNetwork extends ChosenAddressing {
  kind: DetectedNetwork['kind'] | 'nat';
  name: string;
  nameservers: string[];
  /** The second family of a new cluster with dual stack. */
  ipv6?: ChosenAddressing;
  detected: Pick<DetectedNetwork, 'name' | 'dhcp' | 'ipv6'>;
  /** The addresses that are known to be in use. */
  taken: string[];
}

export function requireInSubnet(subnet: v.Cidr, range: v.AddressRange): v.AddressRange {
  const hosts = hostRangeOf(subnet);
  if ([range.first, range.last].every((end) => overlaps(singleAddressRange(end), hosts))) return range;
  throw new Error(`${formatRange(range)} is not within the subnet's addresses, ${formatRange(hosts)}`);
}
