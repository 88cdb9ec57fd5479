import { boundsOf, familyOf, numberToIp } from '../common/ip.ts';
import type { NatNetwork } from '../model/ports/nat-networks.ts';
import type { NetworkConfig } from './config.ts';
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

/** What libvirt is to be given for a network with `nat`. */
export function natNetworkOf({
  nat,
  libvirtNetwork,
  ipv4,
  ipv6,
  mtu,
}: NetworkConfig): NatNetwork | undefined {
  if (!nat || libvirtNetwork === undefined) return undefined;
  const gateways = [ipv4, ipv6].flatMap((each) =>
    each?.gateway ? { address: each.gateway, prefix: each.subnet.prefix } : [],
  );
  return { name: libvirtNetwork, gateways, mtu };
}
