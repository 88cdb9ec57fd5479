import { type Handle, lease, listAll, NativeError, network, nullOnError, withHandle } from './bindings.ts';
import { daemonNamedIn, ERROR } from './protocol.ts';

const INACTIVE_XML = 1;
const DHCP_HOST_SECTION = 4;
const COMMAND = { delete: 2, add: 3 };
const AFFECT = { live: 1, persistent: 2 };

export type NetworkConfigKind = keyof typeof AFFECT;
/** The XML of each config that the network has. */
export type RawNetwork = { config: NetworkConfigKind; xml: string }[];

export interface DhcpHostEdit {
  command: keyof typeof COMMAND;
  config: NetworkConfigKind;
  /** Which of the network's `ip` elements. */
  index: number;
  xml: string;
}

export function readConfigs(handle: Handle): RawNetwork {
  const configs: RawNetwork = [];
  if (network.persistent(handle))
    configs.push({ config: 'persistent', xml: network.xml(handle, INACTIVE_XML) });
  if (network.active(handle)) configs.push({ config: 'live', xml: network.xml(handle, 0) });
  return configs;
}

/** Null if the host has no network driver, or its virtnetworkd is off. Workers on a bridge need neither. */
export function ifNetworkDriverAvailable<T>(call: () => T): T | null {
  try {
    return nullOnError(ERROR.unsupported, call);
  } catch (error) {
    if (error instanceof NativeError && error.code === ERROR.system && daemonNamedIn(error.message))
      return null;
    throw error;
  }
}

export const networkOperations = {
  listNetworks: (host: Handle): string[] =>
    ifNetworkDriverAvailable(() => listAll(network, host, 0, network.name)) ?? [],
  readNetwork: (host: Handle, name: string): RawNetwork | null =>
    nullOnError(ERROR.noNetwork, () => withHandle(network, network.find(host, name), readConfigs)),
  /** Null if there is no such network. */
  isNetworkActive: (host: Handle, name: string): boolean | null =>
    nullOnError(ERROR.noNetwork, () => withHandle(network, network.find(host, name), network.active) === 1),
  leaseHolders: (host: Handle, name: string, address: string): string[] =>
    withHandle(network, network.find(host, name), (handle) => listAll(lease, handle, 0, lease.read)).flatMap(
      (each) => (each.address === address && each.mac ? each.mac.toLowerCase() : []),
    ),

  editDhcpHost: (host: Handle, name: string, { command, config, index, xml }: DhcpHostEdit): number =>
    withHandle(network, network.find(host, name), (handle) =>
      network.update(handle, COMMAND[command], DHCP_HOST_SECTION, index, xml, AFFECT[config]),
    ),
};
