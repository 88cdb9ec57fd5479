import koffi from 'koffi';
import { connection, type Handle, listenerType, readOutParam, uuidOf } from './bindings.ts';
import { deviceOperations } from './devices.ts';
import { domainOperations } from './domains.ts';
import { filterOperations } from './filters.ts';
import { guestOperations } from './guests.ts';
import { natOperations } from './nat-networks.ts';
import { ifNetworkDriverAvailable, networkOperations } from './networks.ts';
import type { LibvirtEvent } from './protocol.ts';
import { storageOperations } from './storage.ts';

const LIFECYCLE = 0;
const AGENT_LIFECYCLE = 18;
const METADATA_CHANGE = 23;
const EXPAND_FEATURES = 1;

/** Every libvirt callback begins with the connection and its subject; the rest is not needed. */
function listener(toEvent: (subject: Handle) => LibvirtEvent): bigint {
  return koffi.register((_host: Handle, subject: Handle) => {
    process.send?.(toEvent(subject));
    return 0;
  }, listenerType);
}

function watch(host: Handle): void {
  const onDomain = listener((subject) => ({ domain: uuidOf(subject) }));
  const onPool = listener(() => ({ domain: null, pool: true }));
  const onNetwork = listener(() => ({ domain: null }));
  for (const event of [LIFECYCLE, AGENT_LIFECYCLE, METADATA_CHANGE])
    connection.onDomain(host, null, event, onDomain, null, null);
  connection.onPool(host, null, LIFECYCLE, onPool, null, null);
  ifNetworkDriverAvailable(() => connection.onNetwork(host, null, LIFECYCLE, onNetwork, null, null));
}

function readMachine(host: Handle): { cpus: number; memory: number; version: number; capabilities: string } {
  const node = { cpus: 0, memory: 0 };
  connection.node(host, node);
  return {
    cpus: node.cpus,
    memory: Number(node.memory) * 1024,
    version: readOutParam((out) => connection.version(host, out)),
    capabilities: connection.capabilities(host),
  };
}

/** Each takes the connection, then what the daemon sent. */
export const operations = {
  watch,
  readMachine,
  domainCapabilities: (host: Handle, arch: string, machine: string, type: string): string =>
    connection.domainCapabilities(host, null, arch, machine, type, 0),
  expandCpu: (host: Handle, xml: string): string => connection.baselineCpu(host, [xml], 1, EXPAND_FEATURES),
  ...domainOperations,
  ...guestOperations,
  ...storageOperations,
  ...networkOperations,
  ...natOperations,
  ...deviceOperations,
  ...filterOperations,
};

export type HelperOperations = typeof operations;
