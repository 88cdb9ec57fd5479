import { constants } from 'node:fs';
import { access } from 'node:fs/promises';
import { join } from 'node:path';
import type { V1Node } from '@kubernetes/client-node';
import { nodeSource, nodeViewOf } from '../../cluster/resources/nodes.ts';
import { Fault } from '../../common/fault.ts';
import { subnetContains } from '../../config/address-ranges.ts';
import type { HostConfig, NetworkConfig } from '../../config/config.ts';
import { isLocalUri } from '../../libvirt/connection/uri.ts';
import { DNSMASQ_ADVICE, natObstacle } from '../../libvirt/nat/obstacles.ts';
import { formatSubnet, subnetsInUse } from '../../libvirt/nat/subnets-in-use.ts';
import type { NodeView } from '../../model/ports/cluster.ts';
import type { NatNetwork } from '../../model/ports/nat-networks.ts';
import { USE_A_BRIDGE, unreachableFrom } from '../../setup/init/nat.ts';
import { type CheckOutcome, type DoctorCheck, fail, pass, warn } from '../check.ts';
import type { DoctorContext } from '../context.ts';
import { CLUSTER_REMEDY } from './cluster.ts';

const SYSTEM_PATH = ['/usr/local/sbin', '/usr/local/bin', '/usr/sbin', '/usr/bin', '/sbin'];

export async function checkNat(
  context: DoctorContext,
  host: HostConfig,
  network: NatNetwork,
): Promise<CheckOutcome> {
  const cache = await context.hostCache(host);
  const obstacle = await natObstacle(cache.context, network);
  if (obstacle) throw new Fault(obstacle.reason, obstacle.message);
  const subnets = network.gateways.map(formatSubnet).join(' and ');
  const view = cache.nat.view().get(network.name);
  if (!isLocalUri(host.uri))
    return warn(
      `the routes of ${host.name} cannot be compared with ${subnets} from here, and this machine cannot reach VMs behind its NAT`,
      `run drover on ${host.name}, or use a bridge`,
    );
  if (!view?.running && !(await hasDnsmasq()))
    return fail('libvirt needs dnsmasq for a NAT network, and this machine has none', DNSMASQ_ADVICE);
  if (!view) return pass(`nothing on the host clashes with ${subnets}, and the daemon will make the network`);
  if (view.running && view.unplugged.length === 0)
    return pass(`drover's NAT network ${network.name} is active, and nothing clashes with it`);
  return warn(
    view.running
      ? `running VMs have lost their link to ${network.name}`
      : `drover's NAT network ${network.name} is stopped`,
    'the daemon mends that; if it is running, "drover status" says why it has not',
  );
}

async function hasDnsmasq(): Promise<boolean> {
  const folders = [...SYSTEM_PATH, ...(process.env.PATH?.split(':') ?? [])];
  const found = await Promise.allSettled(
    folders.map((folder) => access(join(folder, 'dnsmasq'), constants.X_OK)),
  );
  return found.some(({ status }) => status === 'fulfilled');
}

/** Whether the cluster's other Nodes can reach the workers whose Nodes have their addresses behind NAT. */
export function natReachChecks(context: DoctorContext): DoctorCheck[] {
  const { hosts, networks } = context.config;
  const isFirst = (network: NetworkConfig, host: HostConfig): boolean =>
    context.poolsOn(host).some(({ networks: [first] }) => first?.name === network.name);
  return [...networks.values()].flatMap((network) => {
    const host = [...hosts.values()].find((each) => isLocalUri(each.uri) && isFirst(network, each));
    if (!network.nat || !host || !context.hasCluster) return [];
    return {
      name: `nat-reach/${network.name}`,
      needs: ['permissions', `libvirt/${host.name}`],
      remedy: CLUSTER_REMEDY,
      run: (signal: AbortSignal) => checkReach(context, network, host, signal),
    };
  });
}

async function checkReach(
  context: DoctorContext,
  network: NetworkConfig,
  host: HostConfig,
  signal: AbortSignal,
): Promise<CheckOutcome> {
  const { items } = await context.api.list<V1Node, NodeView>(nodeSource.target, nodeViewOf, signal);
  const onHost = await subnetsInUse((await context.hostCache(host)).context.client, host.uri);
  const reaches = (address: string): boolean =>
    subnetContains(network, address) || onHost.some((each) => each.isOwn && each.address === address);
  const elsewhere = items.filter(({ addresses }) => addresses.length > 0 && !addresses.some(reaches));
  if (elsewhere.length === 0) return pass('every Node is on this network, or is the host itself');
  return warn(unreachableFrom(elsewhere.map(({ name }) => name)), USE_A_BRIDGE);
}
