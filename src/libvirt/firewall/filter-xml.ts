// libvirt turns these rules into those of iptables and ip6tables, since only they can tell a reply from a new
// connection. A rule that names states applies in one direction only, so nothing that a worker sends is filtered.
import { isDeepStrictEqual } from 'node:util';
import { canonicalIp, type Family, familyOf } from '../../common/ip.ts';
import { FIREWALL_PROTOCOLS } from '../../model/formats/firewall.ts';
import { CANARY, type Opening } from '../../model/ports/firewall.ts';
import { all, first, parseXml, toXml, type XmlElement, type XmlTree } from '../xml.ts';
import { filterUuid } from './names.ts';

const PRIORITY = { canary: 100, replies: 200, always: 300, openings: 500, rest: 900 };
/** Half of a connection that takes another way back, as with direct server return, counts as invalid. */
const UNASKED = 'NEW,INVALID';

const FAMILIES = ['ipv4', 'ipv6'] as const;
/** Unreachable, packet too big, time exceeded and parameter problem. */
const ICMP_ERRORS = { ipv4: [3, 11, 12], ipv6: [1, 2, 3, 4] };
/** A multicast query, a router's advertisement, and a neighbour's solicitation and advertisement. */
const NEIGHBOUR_DISCOVERY = [130, 134, 135, 136];
const DHCP = { ipv4: { $srcportstart: 67, $dstportstart: 68 }, ipv6: { $dstportstart: 546 } };

function elementFor(protocol: Opening['protocol'], family: Family): string {
  if (family === 'ipv4') return protocol;
  return protocol === 'icmp' ? 'icmpv6' : `${protocol}-ipv6`;
}

function rule(action: 'accept' | 'drop', priority: number, match: XmlTree): XmlTree {
  return { $action: action, $direction: 'in', $priority: priority, ...match };
}

function fixedRules(family: Family): XmlTree[] {
  const match = (protocol: Opening['protocol'], more: XmlTree = {}): XmlTree => ({
    [elementFor(protocol, family)]: { $state: UNASKED, ...more },
  });
  const canary = { $srcportstart: CANARY.sourcePort, $dstportstart: CANARY.port };
  return [
    rule('drop', PRIORITY.canary, match('tcp', canary)),
    rule('accept', PRIORITY.replies, match('all', { $state: 'ESTABLISHED,RELATED' })),
    rule('accept', PRIORITY.always, match('udp', DHCP[family])),
    ...ICMP_ERRORS[family].map((type) => rule('accept', PRIORITY.always, match('icmp', { $type: type }))),
    rule('drop', PRIORITY.rest, match('all')),
  ];
}

const FIXED_RULES = [
  // A guest takes VLAN 0 for no VLAN, while the host's iptables does not look inside every kind of tag.
  ...[{ vlan: { $vlanid: 0 } }, { mac: { $protocolid: '0x88a8' } }].map((match) =>
    rule('drop', PRIORITY.canary, match),
  ),
  ...FAMILIES.flatMap(fixedRules),
  // A switch stops sending multicast to a port that does not answer its queries.
  rule('accept', PRIORITY.always, { igmp: { $state: UNASKED } }),
  // These have no state at all.
  ...NEIGHBOUR_DISCOVERY.map((type) =>
    rule('accept', PRIORITY.always, { $statematch: 'false', icmpv6: { $type: type } }),
  ),
];

function openingRule({ protocol, from, mac, ports }: Opening): XmlTree {
  return rule('accept', PRIORITY.openings, {
    [elementFor(protocol, familyOf(from.first))]: {
      $state: UNASKED,
      $srcmacaddr: mac,
      $srcipfrom: from.first,
      $srcipto: from.last,
      $dstportstart: ports?.first,
      $dstportend: ports?.last,
    },
  });
}

export function filterXml(name: string, openings: readonly Opening[]): string {
  const rules = [...FIXED_RULES, ...openings.map(openingRule)];
  return toXml({ filter: { $name: name, $chain: 'root', uuid: filterUuid(name), rule: rules } });
}

function parseOpening(element: XmlElement): Opening[] {
  return FAMILIES.flatMap((family) =>
    FIREWALL_PROTOCOLS.flatMap((protocol) => {
      const match = first(element, elementFor(protocol, family));
      const [lowest, highest] = [match?.$srcipfrom, match?.$srcipto].map((each) => canonicalIp(each ?? ''));
      if (!match || !lowest || !highest) return [];
      const { $srcmacaddr: mac, $dstportstart: start, $dstportend: end } = match;
      return {
        protocol,
        from: { first: lowest, last: highest },
        ...(mac && { mac }),
        ...(start && { ports: { first: Number(start), last: Number(end) } }),
      };
    }),
  );
}

/** Without the white space, and with one spelling of each address, since libvirt writes its own. */
function contentOf(filter: XmlElement | undefined): unknown {
  return JSON.parse(
    JSON.stringify(filter, (key, value) => {
      if (key.startsWith('$srcip')) return canonicalIp(value);
      return key === '_' ? value.trim() || undefined : value;
    }),
  );
}

/** Its openings; null if it has any other edit, and undefined if it is not drover's. */
export function parseFilterXml(name: string, xml: string): Opening[] | null | undefined {
  const filter = first(parseXml(xml), 'filter');
  if (first(filter, 'uuid')?._ !== filterUuid(name)) return undefined;
  const openings = all(filter, 'rule').flatMap(parseOpening);
  const expected = first(parseXml(filterXml(name, openings)), 'filter');
  return isDeepStrictEqual(contentOf(filter), contentOf(expected)) ? openings : null;
}
