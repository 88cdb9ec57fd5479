import { Fault } from '../../common/fault.ts';
import { familyOf } from '../../common/ip.ts';
import { kubernetesRelease } from '../../common/kubernetes/version.ts';
import { pluralize } from '../../common/text.ts';
import { formatSize, GiB } from '../../common/units.ts';
import type { FixedSettings } from '../../config/cluster-settings.ts';
import * as v from '../../config/schema/value-types.ts';
import { OLDEST_MINOR } from '../../config/validate/control-plane.ts';
import type { HostInfo } from '../../libvirt/connection/host-info.ts';
import { formatRange, sizeOfRange } from './address-range.ts';
import type { ChosenNetwork } from './chosen-network.ts';
import { clusterRangesFor } from './cluster-ranges.ts';
import type { InitChoices } from './config-text.ts';
import type { DetectedHost } from './detect-host.ts';
import { chooseEndpointAddress } from './endpoint-address.ts';
import { chooseIpv6 } from './ipv6.ts';
import { chooseNetwork } from './network.ts';
import { HOST_RESERVE, memoryReader } from './pool.ts';
import { type Prompter, parseWith } from './prompter.ts';

export const DEFAULT_VERSION = 'v1.34.3';

type NewCluster = Required<Pick<InitChoices, 'cluster' | 'controlPlane' | 'network'>>;

export async function chooseNewCluster(
  prompter: Prompter,
  host: DetectedHost,
  isInUse: (address: string) => Promise<boolean>,
): Promise<NewCluster> {
  const [{ join, version }, members, { network, address, room }] = await prompter.all(
    () => chooseDistribution(prompter),
    () => chooseMembers(prompter, host.hardware),
    () => chooseAddresses(prompter, host, isInUse),
  );
  if (room <= members.replicas) {
    const needed = `${pluralize(members.replicas, 'member')} and a worker`;
    throw new Fault('BadFlag', `--range: it leaves too few addresses for ${needed}`);
  }
  const subnets = [network.subnet, ...(network.ipv6 ? [network.ipv6.subnet] : [])];
  // Behind NAT the LAN is another subnet, and pods should still reach it.
  const beyond = network.kind === 'nat' && host.nat && 'used' in host.nat ? host.nat.used : [];
  return {
    cluster: { join, version, ...clusterRangesFor(join, subnets, beyond) },
    controlPlane: { address, ...members },
    network,
  };
}

export async function chooseDistribution(
  prompter: Prompter,
): Promise<{ join: FixedSettings['join']; version: string }> {
  const join = await prompter.ask('join', {
    label: 'Distribution: kubeadm, k3s or rke2',
    fallback: 'kubeadm',
    read: parseWith(v.oneOf('kubeadm', 'k3s', 'rke2')),
  });
  const version = await prompter.ask('kubernetesVersion', {
    label: 'Kubernetes version',
    fallback: DEFAULT_VERSION,
    read: (answer) => readVersion(join, answer),
  });
  return { join, version };
}

function readVersion(join: FixedSettings['join'], answer: string): string {
  const version = parseWith(v.kubernetesVersion)(answer);
  if (kubernetesRelease(version).minor < OLDEST_MINOR)
    throw new Error(`a new cluster needs v1.${OLDEST_MINOR} or later`);
  if (version.includes('+') && !version.includes(`+${join}`))
    throw new Error(`${version} is not a version of ${join}`);
  return version;
}

async function chooseMembers(
  prompter: Prompter,
  hardware: HostInfo,
): Promise<Omit<NewCluster['controlPlane'], 'address'>> {
  const replicas = await prompter.ask('members', {
    label: 'Members of the control plane: 1, 3 or 5',
    fallback: '1',
    read(answer) {
      if (!/^[135]$/.test(answer)) throw new Error('give 1, 3 or 5, since etcd needs a majority');
      return Number(answer);
    },
  });
  const usable = hardware.memory - HOST_RESERVE;
  // Beside two workers of the same size. kubeadm asks for nearly 2GiB.
  const fitting = Math.min(4, Math.max(2, Math.floor(usable / GiB / (replicas + 2))));
  const memory = await prompter.ask('memberMemory', {
    label: 'Memory for each member',
    fallback: `${fitting}GiB`,
    read: memoryReader(hardware),
  });
  const total = replicas * v.size(0).parse(memory);
  if (total > usable)
    prompter.note(
      `warning: the members need ${formatSize(total)}, which this host cannot spare; add hosts to the config`,
    );
  return { replicas, cpus: Math.min(2, hardware.cpus), memory };
}

/** `room` is how many machines the ranges have addresses for. */
async function chooseAddresses(
  prompter: Prompter,
  host: DetectedHost,
  isInUse: (address: string) => Promise<boolean>,
): Promise<{ network: ChosenNetwork; address: string; room: number }> {
  const chosen = await chooseNetwork(prompter, host);
  const { address, range } = await chooseEndpointAddress(prompter, chosen, isInUse);
  const ipv6 = familyOf(address) === 'ipv4' ? await chooseIpv6(prompter, chosen.detected, range) : undefined;
  const ranges = [range, ...(ipv6 ? [v.rangeOf('ipv6').parse(ipv6.range)] : [])];
  const room = Math.min(...ranges.map((each) => Number(sizeOfRange(each))));
  return { network: { ...chosen, range: formatRange(range), ipv6 }, address, room };
}
