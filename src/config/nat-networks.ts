import type { NatNetwork } from '../model/ports/nat-networks.ts';
import type { NetworkConfig } from './config.ts';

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
