import { boundsOf, familyOf, numberToIp } from '../common/ip.ts';
import type { ConfigFile } from './schema/config-file.ts';

/**
 * libvirt's name for a network with `nat`. Workers' domains refer to it, so it comes from the subnet and not from the
 * entry's name, which may change.
 */
export function natNetworkName(installation: string, { ipv4, ipv6 }: ConfigFile['networks'][string]): string {
  const subnet = (ipv4 ?? ipv6)?.subnet;
  const first = subnet && numberToIp(boundsOf(subnet)[0], familyOf(subnet.address));
  return `drover-${installation}-${first?.replaceAll(':', '.')}-${subnet?.prefix}`;
}
