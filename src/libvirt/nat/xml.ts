import { hash } from 'node:crypto';
import ipaddr from 'ipaddr.js';
import { canonicalIp, familyOf } from '../../common/ip.ts';
import type { NatNetwork } from '../../model/ports/nat-networks.ts';
import { all, first, METADATA, parseXml, toXml, type XmlElement } from '../xml.ts';

const NAMESPACE = 'urn:drover:network';
const MARK = /<drover:network\s[^<>]*\/>/;

/** The same each time that the network is made, so that a firewall's rules can name it. */
export function bridgeOf(network: string): string {
  return `drover-${hash('sha256', network).slice(0, 8)}`;
}

/** Running guests remember their gateway's MAC, so it outlasts the network too. */
function macOf(network: string): string {
  return ['52:54:00', ...(hash('sha256', network).slice(0, 6).match(/../g) ?? [])].join(':');
}

/** With no `dhcp` element, libvirt's dnsmasq only forwards DNS. `uuid` is needed to define an existing network again. */
export function natNetworkXml(
  installation: string,
  { name, gateways, mtu }: NatNetwork,
  uuid?: string,
): string {
  const hasIpv6 = gateways.some(({ address }) => familyOf(address) === 'ipv6');
  return toXml({
    network: {
      name,
      uuid,
      metadata: {
        'drover:network': { '$xmlns:drover': NAMESPACE, $installation: installation, $name: name },
      },
      forward: { $mode: 'nat', nat: hasIpv6 ? { $ipv6: 'yes' } : undefined },
      bridge: { $name: bridgeOf(name), $stp: 'off' },
      mac: { $address: macOf(name) },
      mtu: mtu === undefined ? undefined : { $size: mtu },
      ip: gateways.map(({ address, prefix }) => ({
        $family: familyOf(address),
        $address: address,
        $prefix: prefix,
      })),
    },
  });
}

export interface ParsedNetwork {
  settings: NatNetwork;
  uuid: string | undefined;
  bridge: string | undefined;
  /** The installation that made it. A copy under another name is nobody's. */
  owner: string | undefined;
}

/** For any libvirt network, not only drover's. */
export function parseNetworkXml(xml: string): ParsedNetwork {
  const network = first(parseXml(xml), 'network');
  const name = first(network, 'name')?._ ?? '';
  const mtu = first(network, 'mtu')?.$size;
  const mark = first(parseXml(METADATA.exec(xml)?.[0].match(MARK)?.[0] ?? ''), 'drover:network');
  return {
    settings: { name, gateways: all(network, 'ip').flatMap(gatewayOf), mtu: mtu ? Number(mtu) : undefined },
    uuid: first(network, 'uuid')?._,
    bridge: first(network, 'bridge')?.$name,
    owner: mark?.['$xmlns:drover'] === NAMESPACE && mark.$name === name ? mark.$installation : undefined,
  };
}

function gatewayOf({ $address = '', $netmask, $prefix }: XmlElement): NatNetwork['gateways'] {
  const address = canonicalIp($address);
  if (!address) return [];
  const given = $netmask ? ipaddr.IPv4.parse($netmask).prefixLengthFromSubnetMask() : $prefix;
  return [{ address, prefix: Number(given ?? defaultPrefix(address)) }];
}

/** libvirt goes by an IPv4 address's class. */
function defaultPrefix(address: string): number {
  if (familyOf(address) === 'ipv6') return 64;
  const octet = Number.parseInt(address, 10);
  return octet < 128 ? 8 : octet < 192 ? 16 : 24;
}
