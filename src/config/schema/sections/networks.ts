import { z } from 'zod';
import { boundsOf, type Family, familyOf, numberToIp } from '../../../common/ip.ts';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

type AddressingSchema = z.ZodObject<{
  subnet: z.ZodType<v.Cidr>;
  ranges: z.ZodOptional<z.ZodArray<z.ZodType<v.AddressRange>>>;
  gateway: z.ZodOptional<z.ZodType<string>>;
}>;

function addressing(family: Family): AddressingSchema {
  return z.strictObject({
    subnet: key(v.cidrOf(family), 'rolls', 'The subnet of the network.'),
    ranges: key(
      z.array(v.rangeOf(family)).min(1).optional(),
      'inPlace',
      'Addresses that drover may give to new workers. Required, except with nat, where the default is the tenth address and up.',
    ),
    gateway: key(
      v.addressOf(family).optional(),
      'rolls',
      "The default gateway. With nat this is the host's own address, by default the subnet's first.",
    ),
  });
}

const route = z.strictObject({ to: v.subnetOrAddress, via: v.address });

const written = z.strictObject({
  bridge: key(
    z.union([z.record(v.entryName, v.libvirtName), v.libvirtName]).optional(),
    'rolls',
    "The name of a bridge on the host, or a map from each host's name to its bridge.",
  ),
  libvirtNetwork: key(v.libvirtName.optional(), 'rolls', 'A libvirt network, instead of a bridge.'),
  nat: key(
    z.boolean().optional(),
    'rolls',
    'drover makes and owns a libvirt network with NAT. Use this instead of bridge or libvirtNetwork.',
  ),
  vlan: key(
    v.number(z.int().min(1).max(4094)).optional(),
    'rolls',
    'A VLAN id. The guest tags its own traffic with it.',
  ),
  mtu: key(v.number(z.int().min(576).max(65535)).optional(), 'rolls', "The bridge's MTU, if it is not 1500."),
  probe: key(
    z.boolean().optional(),
    'inPlace',
    'Skip addresses that already answer on the network. Default: true, and false with nat.',
  ),
  ipv4: key(
    z.union([addressing('ipv4'), v.oneOf('dhcp')]).optional(),
    'rolls',
    "The keys below, or `dhcp` for addresses from the network's own DHCP server.",
  ),
  ipv6: addressing('ipv6').optional(),
  nameservers: key(
    z.array(v.address).prefault([]),
    'rolls',
    "The workers' DNS resolvers. Default: the host with nat, and those of the lease with dhcp.",
  ),
  searchDomains: key(
    z.array(v.dnsName).max(16).optional(),
    'rolls',
    'Domains to try after a short name. Pods inherit them.',
  ),
  routes: key(
    z.array(route).max(64).optional(),
    'rolls',
    'More routes, each as `{to: SUBNET, via: ADDRESS}`.',
  ),
});

export interface Addressing {
  subnet: v.Cidr;
  ranges: v.AddressRange[];
  gateway?: string;
}

/** A network with `dhcp` has no `ipv4`. */
type Network = Omit<z.output<typeof written>, Family> &
  Partial<Record<Family, Addressing>> & { probe: boolean; dhcp?: true };

/** A NAT network's addresses below this one are left for the host and the control plane's endpoint. */
export const FIRST_NAT_WORKER = 10n;

function completed(given: z.output<AddressingSchema>, nat: boolean): Addressing | undefined {
  const { subnet, ranges, gateway } = given;
  // Missing ranges are reported with the rules that span keys.
  if (!nat) return ranges && { ...given, ranges };
  const [lowest, highest] = boundsOf(subnet);
  const at = (value: bigint): string =>
    numberToIp(value < highest ? value : highest, familyOf(subnet.address));
  return {
    subnet,
    ranges: ranges ?? [{ first: at(lowest + FIRST_NAT_WORKER), last: at(highest) }],
    gateway: gateway ?? at(lowest + 1n),
  };
}

export const network = written.transform(({ ipv4: four, ipv6: six, ...rest }): Network => {
  const [ipv4, ipv6] = [four, six].map((each) =>
    typeof each === 'object' ? completed(each, rest.nat ?? false) : undefined,
  );
  const host = rest.nat && rest.nameservers.length === 0 ? (ipv4 ?? ipv6)?.gateway : undefined;
  return {
    ...rest,
    // Until a NAT network exists its probes go to the router, whose refusal would pass for an answer.
    probe: rest.probe ?? !rest.nat,
    ...(ipv4 && { ipv4 }),
    ...(ipv6 && { ipv6 }),
    ...(four === 'dhcp' && { dhcp: true }),
    ...(host && { nameservers: [host] }),
  };
});
