import { familyOf, ipToNumber, numberToIp } from '../../common/ip.ts';
import * as v from '../../config/schema/value-types.ts';
import { formatRange, overlaps, proposeRange, singleAddressRange } from './address-range.ts';
import { type ChosenNetwork, requireInSubnet } from './chosen-network.ts';
import { natEndpointAddress } from './nat.ts';
import { type Prompter, parseWith } from './prompter.ts';

/** Each probe can take a second. */
const MAX_PROBES = 5;

type Probe = (address: string) => Promise<boolean>;

/**
 * The endpoint's address, and what is left of the range. Where no other address is known to be clear of DHCP, it
 * offers the first of the range, which the user has vouched for.
 */
export async function chooseEndpointAddress(
  prompter: Prompter,
  network: ChosenNetwork,
  probe: Probe,
): Promise<{ address: string; range: v.AddressRange }> {
  const { name, taken, detected } = network;
  // A probe for a network that does not exist yet would go to the router.
  const isInUse: Probe = network.kind === 'nat' ? async () => false : probe;
  const family = familyOf(network.subnet);
  const [subnet, range] = [v.cidrOf(family).parse(network.subnet), v.rangeOf(family).parse(network.range)];
  const asked = prompter.flags.address === undefined;
  const outside = asked ? await freeAddressOutside(network, subnet, range, isInUse) : undefined;
  const spare = asked && !outside && range.first !== range.last ? range.first : undefined;
  const address = await prompter.ask('address', {
    label: "Address for the cluster's API",
    fallback: outside ?? spare,
    async read(answer) {
      const address = parseWith(v.addressOf(family))(answer);
      const single = requireInSubnet(subnet, singleAddressRange(address));
      if (address !== spare && overlaps(single, range))
        throw new Error(
          `${address} lies in ${formatRange(range)}, which drover hands out; choose one outside it`,
        );
      const leased = detected.dhcp?.find((each) => overlaps(each, single));
      if (leased)
        throw new Error(`${address} lies in ${formatRange(leased)}, which ${name} leases to other guests`);
      if (taken.includes(address) || (address !== outside && (await isInUse(address))))
        throw new Error(`${address} is in use; choose a free address`);
      return address;
    },
  });
  if (address !== spare) return { address, range };
  const rest = { ...range, first: numberToIp(ipToNumber(address) + 1n, family) };
  prompter.note(`The API takes ${address}, which leaves ${formatRange(rest)} for members and workers.`);
  return { address, range: rest };
}

async function freeAddressOutside(
  network: ChosenNetwork,
  subnet: v.Cidr,
  range: v.AddressRange,
  isInUse: Probe,
): Promise<string | undefined> {
  const {
    kind,
    taken,
    detected: { dhcp },
  } = network;
  if (kind === 'nat') return natEndpointAddress(network);
  if (!dhcp) return undefined;
  const used = [range, ...dhcp, ...taken.map(singleAddressRange)];
  for (let probes = 0; probes < MAX_PROBES; probes++) {
    const address = proposeRange(subnet, used)?.last;
    if (!address || !(await isInUse(address))) return address;
    used.push(singleAddressRange(address));
  }
  return undefined;
}
