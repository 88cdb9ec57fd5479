import { Fault } from '../../common/fault.ts';
import { familyOf, ipToNumber, numberToIp } from '../../common/ip.ts';
import * as v from '../../config/schema/value-types.ts';
import type { UsedSubnet } from '../../libvirt/nat/subnets-in-use.ts';
import { formatRange, hostRangeOf, overlaps, proposeRange, singleAddressRange } from './address-range.ts';
import { type ChosenNetwork, requireInSubnet } from './chosen-network.ts';
import { type DetectedHost, type DetectedNetwork, isForContainers } from './detect-host.ts';
import { chooseNat, type KnownCluster } from './nat.ts';
import { orNone, type Prompter, parseWith } from './prompter.ts';

const RANGE_LABEL = 'Addresses for workers, as first-last';
/** The answer that asks for a NAT network. */
const NEW = 'new';

type Host = Pick<DetectedHost, 'local' | 'networks' | 'nat'>;

export async function chooseNetwork(
  prompter: Prompter,
  host: Host,
  cluster: KnownCluster = { nodeAddresses: [], ranges: [] },
): Promise<ChosenNetwork> {
  const usable = host.networks.filter((network) => !isForContainers(network));
  const found = await prompter.checking(
    () => chooseAttachment(prompter, host, usable),
    [() => requireRange(prompter, usable)],
  );
  if (!found) return chooseNat(prompter, subnetsOn(host), cluster);
  const { subnet, gateway, nameservers } = await prompter.checking(
    () => chooseAddressing(prompter, found),
    [() => requireRange(prompter, [found])],
  );
  const cidr = v.cidrOf(familyOf(subnet)).parse(subnet);
  const taken = [...found.taken, ...cluster.nodeAddresses, ...nameservers, ...(gateway ? [gateway] : [])];
  const range = await chooseRange(prompter, found, cidr, [...new Set(taken)]);
  return {
    kind: found.kind,
    name: found.name,
    subnet,
    range: formatRange(range),
    gateway,
    nameservers,
    detected: found,
    taken,
  };
}

/** A range is proposed only where drover can see what DHCP hands out. */
function requireRange(prompter: Prompter, candidates: DetectedNetwork[]): void {
  const unseen = candidates.filter(({ dhcp }) => !dhcp).map(({ name }) => name);
  if (unseen.length === candidates.length) prompter.require('range', { label: RANGE_LABEL });
  else if (unseen.length > 0)
    prompter.require('range', { label: `${RANGE_LABEL}, if they are on ${unseen.join(' or ')}` });
}

async function chooseAddressing(
  prompter: Prompter,
  found: DetectedNetwork,
): Promise<Pick<ChosenNetwork, 'subnet' | 'gateway' | 'nameservers'>> {
  const subnet = await prompter.checking(
    () =>
      prompter.askIfUndetected('subnet', {
        label: `Subnet of ${found.name}`,
        fallback: found.subnet,
        read: parseWith(v.cidr),
      }),
    [() => found.gateway || prompter.require('gateway', { label: `Gateway of ${found.name}, or none` })],
  );
  const gateway = await chooseGateway(prompter, found, subnet);
  const nameservers = await prompter.ask('nameservers', {
    label: "Workers' resolvers",
    fallback: found.nameservers.join(',') || gateway,
    read: (answer) => answer.split(/[\s,]+/).map(parseWith(v.address)),
  });
  return { subnet, gateway, nameservers };
}

function chooseGateway(
  prompter: Prompter,
  found: DetectedNetwork,
  subnet: string,
): Promise<string | undefined> {
  const family = familyOf(subnet);
  const cidr = v.cidrOf(family).parse(subnet);
  return prompter.askIfUndetected('gateway', {
    label: `Gateway of ${subnet}, or none`,
    fallback:
      found.gateway && overlaps(singleAddressRange(found.gateway), hostRangeOf(cidr))
        ? found.gateway
        : undefined,
    read: orNone((answer) => {
      const address = parseWith(v.addressOf(family))(answer);
      return address.startsWith('fe80:') ? address : requireInSubnet(cidr, singleAddressRange(address)).first;
    }),
  });
}

/**
 * A network that somebody has prepared comes first: the bridge with the default route, or the only one there is, if it
 * has room or the flags give it some. libvirt's stock `default` has none, since it leases its whole subnet.
 */
function defaultAttachment({ flags }: Prompter, host: Host, usable: DetectedNetwork[]): string | undefined {
  const routed = usable.find(({ kind, gateway }) => kind === 'bridge' && gateway);
  const only = usable.length === 1 ? usable[0] : undefined;
  const isAddressed = usable.length > 0 && (flags.range ?? flags.gateway) !== undefined;
  const keepsToExisting = routed || isAddressed || (only && hasRoom(only)) || !offersNat(host);
  return keepsToExisting ? (routed ?? only)?.name : NEW;
}

/** Behind another machine's NAT, neither drover nor the user could reach the workers. */
function offersNat({ local, nat }: Host): boolean {
  return local && nat !== undefined && 'used' in nat;
}

function hasRoom({ subnet, dhcp, taken }: DetectedNetwork): boolean {
  if (!subnet || !dhcp) return false;
  return (
    proposeRange(v.cidrOf('ipv4').parse(subnet), [...taken.map(singleAddressRange), ...dhcp]) !== undefined
  );
}

function attachmentAdvice(host: Host, usable: DetectedNetwork[]): string {
  const list = usable.map(
    ({ name, kind, subnet }) =>
      `  ${name}: ${kind === 'bridge' ? 'a bridge' : 'a libvirt network'}, ${subnet ?? 'with no IPv4 address'}`,
  );
  if (offersNat(host))
    list.push(`  ${NEW}: a NAT network that drover makes, which only this host can reach (--nat)`);
  const heading =
    'Workers can be on these networks. The control plane must be able to reach the one you choose.';
  if (list.length > 0) return [heading, ...list].join('\n');
  const why = host.nat && 'unavailable' in host.nat ? `\n${host.nat.unavailable}` : '';
  return `Found no bridge and no active libvirt network. "drover doctor --bridge" on the host shows how to make a bridge.${why}`;
}

/** Undefined for a NAT network of drover's own. */
async function chooseAttachment(
  prompter: Prompter,
  host: Host,
  usable: DetectedNetwork[],
): Promise<DetectedNetwork | undefined> {
  const { flags } = prompter;
  if (flags.nat) return undefined;
  return prompter.ask('network', {
    label: 'Bridge or libvirt network for workers',
    fallback: defaultAttachment(prompter, host, usable),
    advice: attachmentAdvice(host, usable),
    read(answer) {
      // The flag always names a network that exists.
      if (flags.network === undefined && answer.toLowerCase() === NEW && offersNat(host)) return undefined;
      const name = parseWith(v.libvirtName)(answer);
      const found =
        host.networks.find((each) => each.name === name) ??
        host.networks.find((each) => each.device === name);
      if (found) return found;
      if (!host.local) return { kind: 'bridge', name, nameservers: [], taken: [], dhcp: null };
      const names = usable.map((each) => each.name).join(', ') || 'none';
      throw new Error(`${name} is neither a bridge nor an active libvirt network (the host has: ${names})`);
    },
  });
}

function subnetsOn({ nat }: Host): UsedSubnet[] {
  if (nat && 'used' in nat) return nat.used;
  throw new Fault('NatUnavailable', `--nat: ${nat?.unavailable}`);
}

async function chooseRange(
  prompter: Prompter,
  { name, dhcp }: DetectedNetwork,
  subnet: v.Cidr,
  taken: string[],
): Promise<v.AddressRange> {
  const proposal = proposeRange(subnet, [...taken.map(singleAddressRange), ...(dhcp ?? [])]);
  const range = await prompter.ask('range', {
    label: RANGE_LABEL,
    fallback: dhcp && proposal ? formatRange(proposal) : undefined,
    advice: dhcp ? (proposal ? undefined : shrinkDhcpAdvice(name, dhcp)) : lanAdvice(name, proposal),
    read: (answer) => requireInSubnet(subnet, parseWith(v.rangeOf(familyOf(subnet.address)))(answer)),
  });
  const held = taken.filter((address) => overlaps(singleAddressRange(address), range));
  if (held.length > 0) prompter.note(`warning: the range holds addresses in use: ${held.join(', ')}`);
  for (const leased of dhcp?.filter((each) => overlaps(each, range)) ?? []) {
    prompter.note(`warning: the range overlaps ${formatRange(leased)}, which ${name} leases to other guests`);
  }
  return range;
}

function lanAdvice(name: string, proposal: v.AddressRange | undefined): string {
  const advice = `drover cannot see what a DHCP server on ${name} hands out. Choose addresses outside its pool.`;
  return proposal ? `${advice}\nNo Node is in ${formatRange(proposal)}, for example.` : advice;
}

/** libvirt's stock network leases its whole subnet. */
function shrinkDhcpAdvice(name: string, [leased]: v.AddressRange[]): string {
  if (!leased) return `Every address of ${name} is in use.`;
  const middle = numberToIp((ipToNumber(leased.first) + ipToNumber(leased.last)) / 2n, 'ipv4');
  const update = (verb: string, end: string): string =>
    `  virsh net-update ${name} ${verb} ip-dhcp-range "<range start='${leased.first}' end='${end}'/>" --live --config`;
  return [
    `${name} leaves no address outside its DHCP range, ${formatRange(leased)}. To free the upper half, run these as root, or else use --nat:`,
    update('delete', leased.last),
    update('add', middle),
  ].join('\n');
}
