import { promisify } from 'node:util';
import koffi from 'koffi';
import type { Unreadable } from './protocol.ts';

export type Handle = bigint;

/** libvirt's error code and message for a failed call. */
export class NativeError extends Error {
  readonly code: number;

  constructor(code: number, message: string) {
    super(message);
    this.code = code;
  }
}

const libc = koffi.load(null);
const libvirt = koffi.load('libvirt.so.0');

koffi.disposable('owned', 'str', koffi.free);
export const listenerType = koffi.pointer(koffi.proto('int Listener(void *, void *)'));
koffi.struct('PoolInfo', { state: 'int', capacity: 'uint64', allocation: 'uint64', available: 'uint64' });
koffi.struct('VolumeInfo', { type: 'int', capacity: 'uint64', allocation: 'uint64' });
koffi.struct('DomainInfo', {
  state: 'uchar',
  maxMemory: 'ulong',
  memory: 'ulong',
  cpus: 'ushort',
  cpuTime: 'uint64',
});
koffi.struct('NodeInfo', {
  model: koffi.array('char', 32),
  memory: 'ulong',
  cpus: 'uint',
  rest: koffi.array('uint', 5),
});

const lastCode = libvirt.func('int virGetLastErrorCode()');
const lastMessage = libvirt.func('str virGetLastErrorMessage()');

/** libvirt's error is per thread and lasts until the next call, so it is read at once. */
function bind<Result = number>(prototype: string, from = libvirt): (...args: unknown[]) => Result {
  const call = from.func(prototype);
  return (...args) => {
    const result = call(...args);
    if (result === null || result === -1) throw new NativeError(lastCode(), lastMessage());
    return result;
  };
}

export const prctl = libc.func('int prctl(int, ulong, ulong, ulong, ulong)');
export const runEventsOnce = libvirt.func('int virEventRunDefaultImpl()');

export const library = {
  registerEventLoop: bind('int virEventRegisterDefaultImpl()'),
  /** Any harmless C function will do in place of the handler that prints each error. */
  silenceErrors: (): void =>
    libvirt.func('void virSetErrorFunc(void *, void *)')(null, libc.symbol('getpid')),
};

export const connection = {
  open: bind<Handle>('void *virConnectOpen(str)'),
  alive: bind('int virConnectIsAlive(void *)'),
  keepAlive: bind('int virConnectSetKeepAlive(void *, int, uint)'),
  version: bind('int virConnectGetLibVersion(void *, _Out_ ulong *)'),
  capabilities: bind<string>('owned virConnectGetCapabilities(void *)'),
  domainCapabilities: bind<string>('owned virConnectGetDomainCapabilities(void *, str, str, str, str, uint)'),
  baselineCpu: bind<string>('owned virConnectBaselineCPU(void *, const char **, uint, uint)'),
  node: bind('int virNodeGetInfo(void *, _Out_ NodeInfo *)'),
  onClose: bind('int virConnectRegisterCloseCallback(void *, Listener *, void *, void *)'),
  onDomain: bind('int virConnectDomainEventRegisterAny(void *, void *, int, Listener *, void *, void *)'),
  onPool: bind('int virConnectStoragePoolEventRegisterAny(void *, void *, int, Listener *, void *, void *)'),
  onNetwork: bind('int virConnectNetworkEventRegisterAny(void *, void *, int, Listener *, void *, void *)'),
};

export const domain = {
  list: bind('int virConnectListAllDomains(void *, _Out_ void **, uint)'),
  find: bind<Handle>('void *virDomainLookupByUUIDString(void *, str)'),
  findByName: bind<Handle>('void *virDomainLookupByName(void *, str)'),
  define: bind<Handle>('void *virDomainDefineXML(void *, str)'),
  free: bind('int virDomainFree(void *)'),
  uuid: bind('int virDomainGetUUIDString(void *, void *)'),
  name: bind<string>('str virDomainGetName(void *)'),
  state: bind('int virDomainGetState(void *, _Out_ int *, _Out_ int *, uint)'),
  info: bind('int virDomainGetInfo(void *, _Out_ DomainInfo *)'),
  xml: bind<string>('owned virDomainGetXMLDesc(void *, uint)'),
  persistent: bind('int virDomainIsPersistent(void *)'),
  saved: bind('int virDomainHasManagedSaveImage(void *, uint)'),
  autostart: bind('int virDomainGetAutostart(void *, _Out_ int *)'),
  setAutostart: bind('int virDomainSetAutostart(void *, int)'),
  metadata: bind<string>('owned virDomainGetMetadata(void *, int, str, uint)'),
  setMetadata: bind('int virDomainSetMetadata(void *, int, str, str, str, uint)'),
  start: bind('int virDomainCreate(void *)'),
  startOnAnotherThread: promisify<Handle, number>(libvirt.func('int virDomainCreate(void *)').async),
  save: bind('int virDomainManagedSave(void *, uint)'),
  openChannel: bind('int virDomainOpenChannel(void *, str, void *, uint)'),
  openConsole: bind('int virDomainOpenConsole(void *, str, void *, uint)'),
  /** Its library is loaded on demand, since only workers of earlier releases need it. */
  agentCommand: (...args: unknown[]): string =>
    bind<string>(
      'owned virDomainQemuAgentCommand(void *, str, int, uint)',
      koffi.load('libvirt-qemu.so.0'),
    )(...args),
  updateDevice: bind('int virDomainUpdateDeviceFlags(void *, str, uint)'),
  shutdown: bind('int virDomainShutdownFlags(void *, uint)'),
  destroy: bind('int virDomainDestroy(void *)'),
  undefine: bind('int virDomainUndefineFlags(void *, uint)'),
  savedXml: bind<string>('owned virDomainManagedSaveGetXMLDesc(void *, uint)'),
  defineSaved: bind('int virDomainManagedSaveDefineXML(void *, str, uint)'),
};

export const pool = {
  list: bind('int virConnectListAllStoragePools(void *, _Out_ void **, uint)'),
  find: bind<Handle>('void *virStoragePoolLookupByName(void *, str)'),
  define: bind<Handle>('void *virStoragePoolDefineXML(void *, str, uint)'),
  free: bind('int virStoragePoolFree(void *)'),
  name: bind<string>('str virStoragePoolGetName(void *)'),
  xml: bind<string>('owned virStoragePoolGetXMLDesc(void *, uint)'),
  info: bind('int virStoragePoolGetInfo(void *, _Out_ PoolInfo *)'),
  autostart: bind('int virStoragePoolGetAutostart(void *, _Out_ int *)'),
  setAutostart: bind('int virStoragePoolSetAutostart(void *, int)'),
  start: bind('int virStoragePoolCreate(void *, uint)'),
  refresh: bind('int virStoragePoolRefresh(void *, uint)'),
  stop: bind('int virStoragePoolDestroy(void *)'),
  delete: bind('int virStoragePoolDelete(void *, uint)'),
  undefine: bind('int virStoragePoolUndefine(void *)'),
};

export const volume = {
  list: bind('int virStoragePoolListAllVolumes(void *, _Out_ void **, uint)'),
  find: bind<Handle>('void *virStorageVolLookupByName(void *, str)'),
  create: bind<Handle>('void *virStorageVolCreateXML(void *, str, uint)'),
  free: bind('int virStorageVolFree(void *)'),
  name: bind<string>('str virStorageVolGetName(void *)'),
  xml: bind<string>('owned virStorageVolGetXMLDesc(void *, uint)'),
  info: bind('int virStorageVolGetInfoFlags(void *, _Out_ VolumeInfo *, uint)'),
  delete: bind('int virStorageVolDelete(void *, uint)'),
  resize: bind('int virStorageVolResize(void *, uint64, uint)'),
  upload: bind('int virStorageVolUpload(void *, void *, uint64, uint64, uint)'),
  download: bind('int virStorageVolDownload(void *, void *, uint64, uint64, uint)'),
};

export const stream = {
  create: bind<Handle>('void *virStreamNew(void *, uint)'),
  free: bind('int virStreamFree(void *)'),
  send: bind('int virStreamSend(void *, void *, size_t)'),
  sendHole: bind('int virStreamSendHole(void *, int64, uint)'),
  receive: bind('int virStreamRecv(void *, void *, size_t)'),
  onEvent: bind('int virStreamEventAddCallback(void *, int, Listener *, void *, void *)'),
  removeListener: bind('int virStreamEventRemoveCallback(void *)'),
  abort: bind('int virStreamAbort(void *)'),
  finish: bind('int virStreamFinish(void *)'),
};

export const network = {
  list: bind('int virConnectListAllNetworks(void *, _Out_ void **, uint)'),
  find: bind<Handle>('void *virNetworkLookupByName(void *, str)'),
  free: bind('int virNetworkFree(void *)'),
  name: bind<string>('str virNetworkGetName(void *)'),
  xml: bind<string>('owned virNetworkGetXMLDesc(void *, uint)'),
  active: bind('int virNetworkIsActive(void *)'),
  persistent: bind('int virNetworkIsPersistent(void *)'),
  update: bind('int virNetworkUpdate(void *, uint, uint, int, str, uint)'),
  define: bind<Handle>('void *virNetworkDefineXML(void *, str)'),
  autostart: bind('int virNetworkGetAutostart(void *, _Out_ int *)'),
  setAutostart: bind('int virNetworkSetAutostart(void *, int)'),
  start: bind('int virNetworkCreate(void *)'),
  stop: bind('int virNetworkDestroy(void *)'),
  undefine: bind('int virNetworkUndefine(void *)'),
};

export const networkPort = {
  list: bind('int virNetworkListAllPorts(void *, _Out_ void **, uint)'),
  free: bind('int virNetworkPortFree(void *)'),
  uuid: bind('int virNetworkPortGetUUIDString(void *, void *)'),
};

koffi.struct('Lease', {
  port: 'str',
  expires: 'int64',
  type: 'int',
  mac: 'str',
  iaid: 'str',
  address: 'str',
});
const listLeases = bind('int virNetworkGetDHCPLeases(void *, str, _Out_ void **, uint)');

export const lease = {
  list: (handle: unknown, array: unknown, flags: unknown): number => listLeases(handle, null, array, flags),
  free: libvirt.func('void virNetworkDHCPLeaseFree(void *)'),
  read: (handle: Handle): { mac: string | null; address: string } => koffi.decode(handle, 'Lease'),
};

export const filter = {
  list: bind('int virConnectListAllNWFilters(void *, _Out_ void **, uint)'),
  find: bind<Handle>('void *virNWFilterLookupByName(void *, str)'),
  define: bind<Handle>('void *virNWFilterDefineXML(void *, str)'),
  free: bind('int virNWFilterFree(void *)'),
  name: bind<string>('str virNWFilterGetName(void *)'),
  xml: bind<string>('owned virNWFilterGetXMLDesc(void *, uint)'),
  undefine: bind('int virNWFilterUndefine(void *)'),
};

export const filterBinding = {
  find: bind<Handle>('void *virNWFilterBindingLookupByPortDev(void *, str)'),
  free: bind('int virNWFilterBindingFree(void *)'),
};

export const hostInterface = {
  find: bind<Handle>('void *virInterfaceLookupByName(void *, str)'),
  free: bind('int virInterfaceFree(void *)'),
};

export const nodeDevice = {
  count: bind('int virNodeNumOfDevices(void *, str, uint)'),
  find: bind<Handle>('void *virNodeDeviceLookupByName(void *, str)'),
  free: bind('int virNodeDeviceFree(void *)'),
};

interface ObjectBindings {
  free(handle: Handle): number;
}

export function withHandle<T>(kind: ObjectBindings, handle: Handle, use: (handle: Handle) => T): T {
  try {
    return use(handle);
  } finally {
    kind.free(handle);
  }
}

/** A stream that outlasts the call. It is freed here only if `attach` fails. */
export function openStream(host: Handle, flags: number, attach: (channel: Handle) => unknown): Handle {
  const channel = stream.create(host, flags);
  try {
    attach(channel);
  } catch (error) {
    stream.free(channel);
    throw error;
  }
  return channel;
}

/** Describes each object that one of the ListAll calls finds, and frees them. */
export function listAll<T>(
  kind: ObjectBindings & { list(...args: unknown[]): number },
  parent: Handle,
  flags: number,
  describe: (handle: Handle) => T,
): T[] {
  const array = [null];
  const count = kind.list(parent, array, flags);
  const handles: Handle[] = count > 0 ? koffi.decode(array[0], 'void *', count) : [];
  koffi.free(array[0]);
  return handles.map((handle) => withHandle(kind, handle, describe));
}

/** The number that a call leaves in its output argument. */
export function readOutParam(call: (out: number[]) => unknown): number {
  const out = [0];
  call(out);
  return Number(out[0]);
}

/** Null if the call fails with this code. */
export function nullOnError<T>(code: number, call: () => T): T | null {
  try {
    return call();
  } catch (error) {
    if (error instanceof NativeError && error.code === code) return null;
    throw error;
  }
}

/** Gives libvirt's message if the call fails, unless with one of the codes in `except`. */
export function orUnreadable<T>(call: () => T, ...except: number[]): T | Unreadable {
  try {
    return call();
  } catch (error) {
    if (error instanceof NativeError && !except.includes(error.code)) return { error: error.message };
    throw error;
  }
}

export function uuidOf(handle: Handle): string {
  const text = Buffer.alloc(37);
  domain.uuid(handle, text);
  return text.toString('latin1', 0, 36);
}
