import {
  domain,
  type Handle,
  listAll,
  network,
  networkPort,
  nullOnError,
  readOutParam,
  withHandle,
} from './bindings.ts';
import { withDomain } from './domains.ts';
import { type RawNetwork, readConfigs } from './networks.ts';
import { ERROR } from './protocol.ts';

const AFFECT_LIVE = 1;

interface NetworkWithPorts {
  configs: RawNetwork;
  autostart: boolean;
  /** Each running guest's NIC has one, and they all go when the network is stopped. */
  ports: string[];
}

function withNetwork<T>(host: Handle, name: string, use: (handle: Handle) => T): T {
  return withHandle(network, network.find(host, name), use);
}

function portId(handle: Handle): string {
  const text = Buffer.alloc(37);
  networkPort.uuid(handle, text);
  return text.toString('latin1', 0, 36);
}

export const natOperations = {
  readNetworkWithPorts: (host: Handle, name: string): NetworkWithPorts | null =>
    nullOnError(ERROR.noNetwork, () =>
      withNetwork(host, name, (handle) => ({
        configs: readConfigs(handle),
        autostart: readOutParam((out) => network.autostart(handle, out)) === 1,
        ports: nullOnError(ERROR.invalidOperation, () => listAll(networkPort, handle, 0, portId)) ?? [],
      })),
    ),
  defineNetwork: (host: Handle, xml: string): number => network.free(network.define(host, xml)),
  startNetwork: (host: Handle, name: string): number => withNetwork(host, name, network.start),
  autostartNetwork: (host: Handle, name: string): number =>
    withNetwork(host, name, (handle) => network.setAutostart(handle, 1)),
  stopNetwork: (host: Handle, name: string): number => withNetwork(host, name, network.stop),
  undefineNetwork: (host: Handle, name: string): number => withNetwork(host, name, network.undefine),
  updateLiveInterface: (host: Handle, uuid: string, xml: string): number =>
    withDomain(host, uuid, (handle) => domain.updateDevice(handle, xml, AFFECT_LIVE)),
};
