import { boundsOf, ipToNumber, numberToIp } from '../../common/ip.ts';
import * as v from '../../config/schema/value-types.ts';
import {
  formatRange,
  hostRangeOf,
  overlaps,
  proposeRange,
  singleAddressRange,
  sizeOfRange,
} from './address-range.ts';
import { type ChosenAddressing, type ChosenNetwork, requireInSubnet } from './chosen-network.ts';
import type { DetectedIpv6 } from './detect-host.ts';
import { orNone, type Prompter, parseWith } from './prompter.ts';

/** `::d:1` is short to type, and far from what routers lease and people number by hand. */
const OFFSET = 0xd_0001n;

/** The second family of a new cluster. `ipv4` is the range that it has to keep up with. */
export async function chooseIpv6(
  prompter: Prompter,
  { name, ipv6 }: ChosenNetwork['detected'],
  ipv4: v.AddressRange,
): Promise<ChosenAddressing | undefined> {
  const question = { label: 'IPv6 addresses for members and workers, as first-last, or none' };
  if (!ipv6) {
    const read = orNone((): never => {
      throw new Error(`the host has no IPv6 subnet on ${name}; add it to the config afterwards`);
    });
    return prompter.askIfUndetected('ipv6Range', { ...question, fallback: 'none', read });
  }
  const { subnet, gateway } = ipv6;
  const cidr = v.cidrOf('ipv6').parse(subnet);
  const proposal = gateway && propose(ipv6, cidr, sizeOfRange(ipv4));
  const range = await prompter.ask('ipv6Range', {
    ...question,
    fallback: proposal ? formatRange(proposal) : 'none',
    advice: `${name} also has ${subnet}. Answer none if that prefix may change, since a cluster keeps its addresses.`,
    read: orNone((answer) => requireInSubnet(cidr, parseWith(v.rangeOf('ipv6'))(answer))),
  });
  if (!gateway) {
    const why = `${name} has no IPv6 default route, which flannel needs for dual stack`;
    prompter.note(
      range ? `warning: ${why}; add a gateway to the config` : `${why}, so the cluster gets IPv4 alone.`,
    );
  }
  return range && { subnet, range: formatRange(range), gateway };
}

function propose({ taken, dhcp }: DetectedIpv6, subnet: v.Cidr, size: bigint): v.AddressRange | undefined {
  const used = [...taken.map(singleAddressRange), ...dhcp];
  const first = boundsOf(subnet)[0] + OFFSET;
  const last = first + size - 1n;
  if (last > ipToNumber(hostRangeOf(subnet).last)) return proposeRange(subnet, used);
  const range = { first: numberToIp(first, 'ipv6'), last: numberToIp(last, 'ipv6') };
  return used.some((each) => overlaps(each, range)) ? proposeRange(subnet, used) : range;
}
