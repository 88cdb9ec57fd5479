import { boundsOf, canonicalIp, familyOf, numberToIp } from '../../common/ip.ts';
import { formatList } from '../../common/text.ts';
import { FIRST_NAT_WORKER } from '../../config/schema/sections/networks.ts';
import * as v from '../../config/schema/value-types.ts';
import { formatSubnet, subnetsOverlap, type UsedSubnet } from '../../libvirt/nat/subnets-in-use.ts';
import { formatRange, hostRangeOf, overlaps, singleAddressRange } from './address-range.ts';
import { type ChosenNetwork, requireInSubnet } from './chosen-network.ts';
import type { DetectedCluster } from './detect-cluster.ts';
import { type Prompter, parseWith } from './prompter.ts';

export type KnownCluster = Pick<DetectedCluster, 'nodeAddresses' | 'ranges'>;

/** Each is clear of the pod and Service ranges that `init` chooses, and of what routers and Docker take first. */
const CANDIDATES = [
  { base: '10.77', from: 0 },
  { base: '172.27', from: 77 },
  { base: '192.168', from: 207 },
].flatMap(({ base, from }) => Array.from({ length: 32 }, (_, index) => `${base}.${from + index}.0/24`));

const cidrOf = (subnet: string): v.Cidr => v.cidrOf(familyOf(subnet)).parse(subnet);

/** A network that drover will make. Only its subnet is asked for; the other flags may still change the rest. */
export async function chooseNat(
  prompter: Prompter,
  onHost: readonly UsedSubnet[],
  cluster: KnownCluster,
): Promise<ChosenNetwork> {
  const nodes = cluster.nodeAddresses.flatMap((each) => canonicalIp(each) ?? []);
  const used = [
    ...onHost,
    ...cluster.ranges.map((range) => ({ ...cidrOf(range), what: `the cluster's range ${range}` })),
  ];
  const clashOf = (subnet: v.Cidr): string | undefined => {
    const node = nodes.find((address) => overlaps(singleAddressRange(address), hostRangeOf(subnet)));
    return used.find((each) => subnetsOverlap(each, subnet))?.what ?? (node && `a Node's address, ${node}`);
  };
  const cidr = await prompter.ask('subnet', {
    label: 'Subnet of the new NAT network',
    fallback: CANDIDATES.find((each) => !clashOf(cidrOf(each))),
    read(answer) {
      const subnet = cidrOf(parseWith(v.cidr)(answer));
      const [lowest, highest] = boundsOf(subnet);
      if (highest - lowest <= FIRST_NAT_WORKER) throw new Error('a NAT network needs at least 16 addresses');
      const clash = clashOf(subnet);
      if (clash) throw new Error(`${formatSubnet(subnet)} clashes with ${clash}; choose another subnet`);
      return subnet;
    },
  });
  const family = familyOf(cidr.address);
  const hosts = hostRangeOf(cidr);
  const gateway = await prompter.askIfUndetected('gateway', {
    label: "The host's address on it",
    fallback: hosts.first,
    read: (answer) => requireInSubnet(cidr, singleAddressRange(parseWith(v.addressOf(family))(answer))).first,
  });
  const [nameservers, range] = await prompter.all(
    () =>
      prompter.askIfUndetected('nameservers', {
        label: "Workers' resolvers",
        fallback: gateway,
        read: (answer) => answer.split(/[\s,]+/).map(parseWith(v.address)),
      }),
    () =>
      prompter.askIfUndetected('range', {
        label: 'Addresses for workers, as first-last',
        fallback: formatRange({ ...hosts, first: numberToIp(boundsOf(cidr)[0] + FIRST_NAT_WORKER, family) }),
        read: (answer) => requireInSubnet(cidr, parseWith(v.rangeOf(family))(answer)),
      }),
  );
  const elsewhere = nodes.filter((node) => !onHost.some(({ isOwn, address }) => isOwn && address === node));
  if (elsewhere.length > 0) prompter.note(`warning: ${unreachableFrom(elsewhere)}; ${USE_A_BRIDGE}`);
  const name = 'a new NAT network';
  const addressing = { subnet: formatSubnet(cidr), range: formatRange(range), gateway, nameservers };
  return { kind: 'nat', name, ...addressing, taken: [gateway], detected: { name, dhcp: [] } };
}

export const USE_A_BRIDGE =
  'put the workers on a bridge, for which "sudo drover doctor --bridge" prints the steps';

export function unreachableFrom(nodes: readonly string[]): string {
  return (
    `the cluster's other machines (${formatList(nodes)}) cannot reach workers behind NAT. ` +
    'The workers will join, but kubectl logs, kubectl exec and traffic between pods there and here will fail'
  );
}

/** The lowest address that the host and the workers leave free. */
export function natEndpointAddress({ subnet, range, taken }: ChosenNetwork): string | undefined {
  const family = familyOf(subnet);
  const [lowest] = boundsOf(cidrOf(subnet));
  const workers = v.rangeOf(family).parse(range);
  return [1n, 2n, 3n]
    .map((offset) => numberToIp(lowest + offset, family))
    .find((address) => !taken.includes(address) && !overlaps(singleAddressRange(address), workers));
}

/** What to tell the user once the config is written. */
export function natAdvice({ subnet }: ChosenNetwork, hasOwnApi: boolean): string[] {
  return [
    `Only this host can reach ${subnet}. From another machine, go through it with "ssh -D 1080 THIS_HOST", and then:`,
    ...(hasOwnApi ? ['  HTTPS_PROXY=socks5://localhost:1080 kubectl get nodes'] : []),
    '  curl --proxy socks5://localhost:1080 http://WORKER_ADDRESS/',
    'To have the machines on your LAN instead, run "sudo drover doctor --bridge" before you go on.',
  ];
}
