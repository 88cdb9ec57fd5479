import { type Family, familyOf } from '../../common/ip.ts';
import { subnetContains } from '../../config/address-ranges.ts';
import type { Guest } from '../guest.ts';

/** One of a worker's NICs, with its network's settings. */
export interface GuestNic {
  mac: string;
  mtu: number | undefined;
  vlan: number | undefined;
  /** The first network's default route wins. */
  metric: number;
  addresses: { family: Family; cidr: string; gateway: string | undefined }[];
  /** It asks for an IPv4 lease, and has no `addresses`. */
  dhcp: boolean;
  nameservers: readonly string[];
  searchDomains: readonly string[];
  routes: readonly { to: string; via: string }[];
}

export function nicsOf({ slot, pool }: Guest): GuestNic[] {
  return slot.nics.map(({ network: name, mac, addresses: known, dhcp = false }, index) => {
    const addresses = dhcp ? [] : known;
    // The name may be an old one. A member keeps its NICs even while the list of networks is another.
    const network =
      [pool.networks[index], ...pool.networks].find(
        (each) => each && (dhcp ? each.dhcp : addresses.some((address) => subnetContains(each, address))),
      ) ?? pool.networks.find((each) => each.name === name);
    return {
      mac,
      mtu: network?.mtu,
      vlan: network?.vlan,
      metric: 100 * (index + 1),
      addresses: addresses.map((address) => {
        const family = familyOf(address);
        const { subnet, gateway } = network?.[family] ?? {};
        return { family, cidr: `${address}/${subnet?.prefix}`, gateway };
      }),
      dhcp,
      nameservers: network?.nameservers ?? [],
      searchDomains: network?.searchDomains ?? [],
      routes: network?.routes ?? [],
    };
  });
}
