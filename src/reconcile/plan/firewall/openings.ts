import { boundsOf, canonicalIp, type Family, familyOf, ipToNumber, numberToIp } from '../../../common/ip.ts';
import { FAMILIES } from '../../../config/address-ranges.ts';
import { type Config, templatesOf } from '../../../config/config.ts';
import type { FirewallRecord } from '../../../model/formats/firewall.ts';
import type { Nic, Worker } from '../../../model/formats/worker.ts';
import type { Opening } from '../../../model/ports/firewall.ts';

type Range = Opening['from'];

const ANYWHERE = ['0.0.0.0/0', '::/0'].flatMap(rangeOf);

/**
 * All that a pool's filter lets in. A network's whole ranges pass, so that a new worker changes no filter. Where
 * drover does not choose the address, the MAC passes, which holds whatever the lease.
 */
export function openingsOf(
  config: Config,
  vms: readonly Worker[],
  pool: string,
  { allow, peers }: FirewallRecord,
): Opening[] {
  const own = vms.filter(({ slot, spec }) => spec && slot.pool === pool);
  // A MAC does not cross a router. Where it is enough, a lease that has passed to a stranger opens nothing.
  const [some = [], ...others] = own.map((vm) => vm.slot.nics.map((nic) => segmentOf(vm, nic)));
  const shared = some.filter((segment) => others.every((segments) => segments.includes(segment)));
  const addresses = vms.flatMap((vm) =>
    vm.slot.nics.flatMap((nic) => (nic.dhcp && shared.includes(segmentOf(vm, nic)) ? [] : nic.addresses)),
  );
  const networks = templatesOf(config).flatMap((template) => template.networks);
  const cluster = merge([
    ...networks.flatMap((network) => FAMILIES.flatMap((family) => network[family]?.ranges ?? [])),
    ...[
      ...addresses,
      ...config.bootstrap.knownNodes.flatMap(({ addresses }) => addresses),
      ...(config.controlPlane ? [config.controlPlane.address] : []),
      ...peers,
    ].flatMap(rangeOf),
  ]);
  const macs = vms
    .flatMap(({ slot }) => slot.nics)
    .filter(({ dhcp }) => dhcp)
    .map(({ mac }) => mac.toLowerCase());
  return [
    ...cluster.map((from): Opening => ({ protocol: 'all', from })),
    ...[...new Set(macs)]
      .sort()
      .flatMap((mac) => ANYWHERE.map((from): Opening => ({ protocol: 'all', from, mac }))),
    ...allow.flatMap(({ protocol, ports, from: sources }) =>
      (sources?.flatMap(rangeOf) ?? ANYWHERE).flatMap(
        (from) => ports?.map((range) => ({ protocol, from, ports: range })) ?? { protocol, from },
      ),
    ),
  ];
}

/** Equal for NICs with no router between them. A network may have got another bridge or VLAN since a worker was made. */
function segmentOf({ spec }: Worker, { network, link }: Nic): string {
  return `${network} ${link.name} ${spec?.inputs[`networks.${network}.vlan`]}`;
}

/** Of an address or a subnet. The cluster may say anything, so other text gives none. */
function rangeOf(text: string): Range[] {
  const [base = '', length] = text.trim().split('/');
  const address = canonicalIp(base);
  if (address === undefined) return [];
  if (length === undefined) return [{ first: address, last: address }];
  const [family, prefix] = [familyOf(address), Number(length)];
  if (!/^\d+$/.test(length) || prefix > (family === 'ipv4' ? 32 : 128)) return [];
  return [toRange(boundsOf({ address, prefix }), family)];
}

function toRange([first, last]: readonly [bigint, bigint], family: Family): Range {
  return { first: numberToIp(first, family), last: numberToIp(last, family) };
}

/** The fewest ranges that cover the same addresses, in order. */
function merge(ranges: readonly Range[]): Range[] {
  return FAMILIES.flatMap((family) => {
    const sorted = ranges
      .filter(({ first }) => familyOf(first) === family)
      .map(({ first, last }): [bigint, bigint] => [ipToNumber(first), ipToNumber(last)])
      .sort(([a], [b]) => Number(a - b));
    const merged: [bigint, bigint][] = [];
    for (const [first, last] of sorted) {
      const previous = merged.at(-1);
      if (!previous || first > previous[1] + 1n) merged.push([first, last]);
      else if (last > previous[1]) previous[1] = last;
    }
    return merged.map((bounds) => toRange(bounds, family));
  });
}
