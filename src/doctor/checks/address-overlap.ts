import type { V1Node } from '@kubernetes/client-node';
import { INSTALLATION_LABEL } from '../../cluster/ownership.ts';
import { nodeSource, nodeViewOf } from '../../cluster/resources/nodes.ts';
import { familyOf } from '../../common/ip.ts';
import { formatList } from '../../common/text.ts';
import { inRanges } from '../../config/address-ranges.ts';
import { attachmentOf, type HostConfig, type NetworkConfig } from '../../config/config.ts';
import type { AddressRange } from '../../config/schema/value-types.ts';
import { nullIfRefused } from '../../libvirt/connection/client.ts';
import { all, first, parseXml, type XmlElement } from '../../libvirt/xml.ts';
import { type Nic, providerIdOf } from '../../model/formats/worker.ts';
import type { NodeView } from '../../model/ports/cluster.ts';
import { overlaps, singleAddressRange } from '../../setup/init/address-range.ts';
import { type CheckOutcome, type DoctorCheck, fail, pass } from '../check.ts';
import type { DoctorContext } from '../context.ts';
import { CLUSTER_REMEDY } from './cluster.ts';
import { LIBVIRT_REMEDY } from './hosts.ts';

export function rangeChecks(context: DoctorContext): DoctorCheck[] {
  // With the ranges as the file has them, since fixed addresses have a check of their own.
  const { networks, file } = context.config;
  const written = [...networks.values()].map((network) => ({ ...network, ...file.networks[network.name] }));
  return written.flatMap((network): DoctorCheck[] => [
    ...(context.hasCluster ? [nodeOverlapCheck(context, network)] : []),
    // drover's own network has no DHCP.
    ...(network.nat ? [] : context.hostsOn(network)).map((host) => ({
      name: `dhcp-overlap/${network.name}/${host.name}`,
      needs: [`libvirt/${host.name}`, `network/${network.name}/${host.name}`],
      remedy: LIBVIRT_REMEDY,
      run: () => checkDhcpOverlap(context, network, host),
    })),
  ]);
}

function nodeOverlapCheck(context: DoctorContext, network: NetworkConfig): DoctorCheck {
  return {
    name: `node-overlap/${network.name}`,
    needs: ['permissions'],
    remedy: CLUSTER_REMEDY,
    run: (signal) => checkNodeOverlap(context, network, signal),
  };
}

async function checkNodeOverlap(
  { api, config }: DoctorContext,
  network: NetworkConfig,
  signal: AbortSignal,
): Promise<CheckOutcome> {
  const { items } = await api.list<V1Node, NodeView>(nodeSource.target, nodeViewOf, signal);
  // A worker has its providerID from the start, and may get its label a moment later.
  const isWorker = ({ providerID, labels }: NodeView): boolean =>
    providerID?.startsWith(providerIdOf('')) === true &&
    (labels[INSTALLATION_LABEL] ?? config.name) === config.name;
  const inside = (address: string): boolean => {
    const addressing = network[familyOf(address)];
    return addressing !== undefined && inRanges(addressing, address);
  };
  const held = items
    .filter((node) => !isWorker(node))
    .flatMap(({ name, addresses }) => addresses.filter(inside).map((address) => `${name} (${address})`));
  if (held.length === 0) return pass('no other Node has an address in its ranges');
  return fail(
    `Nodes that are not this installation's have addresses in its ranges: ${formatList(held)}`,
    `take those addresses out of the ranges of networks.${network.name}`,
  );
}

/** What libvirt's DHCP gives to any VM on this link. */
export async function dhcpRangesOn(
  context: DoctorContext,
  host: HostConfig,
  attachment: Nic['link'],
): Promise<AddressRange[]> {
  const { client } = (await context.hostCache(host)).context;
  const ranges: XmlElement[] = [];
  for (const name of await client.call('listNetworks')) {
    for (const { xml } of (await client.call('readNetwork', name).catch(nullIfRefused)) ?? []) {
      const root = first(parseXml(xml), 'network');
      // A bridge in the config may be one that a libvirt network made.
      if (attachment.name === (attachment.kind === 'network' ? name : first(root, 'bridge')?.$name))
        ranges.push(...all(root, 'ip', 'dhcp', 'range'));
    }
  }
  return ranges.map(({ $start = '', $end = '' }) => ({ first: $start, last: $end }));
}

async function checkDhcpOverlap(
  context: DoctorContext,
  network: NetworkConfig,
  host: HostConfig,
): Promise<CheckOutcome> {
  const attachment = attachmentOf(network, host.name);
  const ranges = await dhcpRangesOn(context, host, attachment);
  if (ranges.length === 0)
    return pass(
      `libvirt serves no DHCP on ${attachment.name}. A LAN's own DHCP range cannot be seen: compare it yourself`,
    );
  const overlapping = ranges.filter((dhcp) =>
    network[familyOf(dhcp.first)]?.ranges.some((range) => overlaps(range, dhcp)),
  );
  const { address, template } = context.config.controlPlane ?? {};
  const leasesEndpoint =
    address &&
    template?.networks[0]?.name === network.name &&
    ranges.some((dhcp) => overlaps(dhcp, singleAddressRange(address)));
  if (overlapping.length === 0 && leasesEndpoint)
    return fail(
      `libvirt's DHCP on ${attachment.name} may give the endpoint's address, ${address}, to any VM`,
      'narrow the DHCP range with "virsh net-update" or, before the cluster is made, change controlPlane.address',
    );
  if (overlapping.length === 0) return pass(`its ranges are clear of libvirt's DHCP on ${attachment.name}`);
  const spans = new Set(overlapping.map(({ first, last }) => `${first}-${last}`));
  return fail(
    `its ranges overlap ${formatList([...spans])}, which libvirt's DHCP on ${attachment.name} gives to any VM`,
    `move the ranges of networks.${network.name}, or narrow the DHCP range with "virsh net-update"`,
  );
}
