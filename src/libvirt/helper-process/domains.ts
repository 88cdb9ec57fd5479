import {
  domain,
  type Handle,
  listAll,
  nullOnError,
  openStream,
  orUnreadable,
  readOutParam,
  stream,
  uuidOf,
  withHandle,
} from './bindings.ts';
import { hasUnboundFilter, savedXmlOf } from './filters.ts';
import { ERROR, MARK_NAMESPACE } from './protocol.ts';

const AFFECT = { current: 0, live: 1, config: 2 };
const XML = { secure: 1, inactive: 2 };
const METADATA_ELEMENT = 2;
const SHUT_OFF = 5;
const ACPI_BUTTON = 1;
export const NONBLOCKING = 1;
export const TAKE_OVER = 1;

export interface RawDomain {
  name: string;
  state: number;
  reason: number;
  active: boolean;
  persistent: boolean;
  saved: boolean;
  autostart: boolean;
  /** The persistent definition, if there is one. The mark is that definition's. */
  xml: string;
  mark: string | null;
  liveXml: string;
  /** What a managed save restores. Like `unboundFilter`, it is read only for a domain that names a network filter. */
  savedXml?: string | null;
  unboundFilter?: boolean;
  /** Set if libvirt would not give some of the XML, which is then empty. */
  unreadable?: { error: string; cpus: number; memoryKiB: number };
}

function read(host: Handle, handle: Handle): RawDomain {
  const reason = [0];
  const state = readOutParam((out) => domain.state(handle, out, reason, 0));
  const active = state !== SHUT_OFF;
  const persistent = !active || domain.persistent(handle) === 1;
  const saved = !active && domain.saved(handle, 0) === 1;
  const definitions = readXml(handle, active, persistent);
  return {
    name: domain.name(handle),
    state,
    reason: reason[0] ?? 0,
    active,
    persistent,
    saved,
    autostart: readOutParam((out) => domain.autostart(handle, out)) === 1,
    ...definitions,
    ...(saved && definitions.xml.includes('<filterref ') && { savedXml: savedXmlOf(handle) }),
    ...(definitions.liveXml.includes('<filterref ') && {
      unboundFilter: hasUnboundFilter(host, definitions.liveXml),
    }),
  };
}

/** Each part is read by itself, so that a worker is still known by its mark if the rest is too large to be sent. */
function readXml(
  handle: Handle,
  active: boolean,
  persistent: boolean,
): Pick<RawDomain, 'xml' | 'mark' | 'liveXml' | 'unreadable'> {
  let error: string | undefined;
  const attempt = (call: () => string | null): string | null => {
    const result = orUnreadable(call, ERROR.noDomain);
    if (result === null || typeof result === 'string') return result;
    error ??= result.error;
    return null;
  };
  const readMark = (): string | null =>
    nullOnError(ERROR.noMetadata, () =>
      domain.metadata(handle, METADATA_ELEMENT, MARK_NAMESPACE, persistent ? AFFECT.config : AFFECT.current),
    );
  const xml = attempt(() => domain.xml(handle, XML.inactive)) ?? '';
  const mark = xml === '' || xml.includes(MARK_NAMESPACE) ? attempt(readMark) : null;
  const liveXml = (active && attempt(() => domain.xml(handle, 0))) || '';
  if (error === undefined) return { xml, mark, liveXml };
  const info = { cpus: 0, maxMemory: 0 };
  orUnreadable(() => domain.info(handle, info));
  return { xml, mark, liveXml, unreadable: { error, cpus: info.cpus, memoryKiB: Number(info.maxMemory) } };
}

export function withDomain<T>(host: Handle, uuid: string, use: (handle: Handle) => T): T {
  return withHandle(domain, domain.find(host, uuid), use);
}

function readDomain(host: Handle, uuid: string): RawDomain | null {
  return nullOnError(ERROR.noDomain, () => withDomain(host, uuid, (handle) => read(host, handle)));
}

export const domainOperations = {
  listDomains: (host: Handle): string[] => listAll(domain, host, 0, uuidOf),
  readDomain,
  readDomains: (host: Handle, uuids: readonly string[]): (RawDomain | null)[] =>
    uuids.map((uuid) => readDomain(host, uuid)),
  uuidOfName: (host: Handle, name: string): string | null =>
    nullOnError(ERROR.noDomain, () => withHandle(domain, domain.findByName(host, name), uuidOf)),
  /** The persistent XML, including passwords, so that redefining the domain loses nothing. */
  definition: (host: Handle, uuid: string): string =>
    withDomain(host, uuid, (handle) => domain.xml(handle, XML.inactive | XML.secure)),
  define: (host: Handle, xml: string): number => domain.free(domain.define(host, xml)),
  setMark: (host: Handle, uuid: string, xml: string, live: boolean): number =>
    withDomain(host, uuid, (handle) => {
      const flags = AFFECT.config | (live ? AFFECT.live : 0);
      return domain.setMetadata(handle, METADATA_ELEMENT, xml, 'drover', MARK_NAMESPACE, flags);
    }),
  setAutostart: (host: Handle, uuid: string, on: boolean): number =>
    withDomain(host, uuid, (handle) => domain.setAutostart(handle, Number(on))),
  start: (host: Handle, uuid: string): number => withDomain(host, uuid, domain.start),
  /** Starts them side by side, and reports no failure: libvirt's error stays on the thread that made the call. */
  async tryStarting(host: Handle, uuids: readonly string[]): Promise<void> {
    const start = async (uuid: string): Promise<void> => {
      const handle = domain.find(host, uuid);
      await domain.startOnAnotherThread(handle).finally(() => domain.free(handle));
    };
    await Promise.allSettled(uuids.map(start));
  },
  save: (host: Handle, uuid: string): number => withDomain(host, uuid, (handle) => domain.save(handle, 0)),
  /** The stream lasts until `closeChannel`, or the helper's end. */
  openChannel: (host: Handle, uuid: string, name: string): Handle =>
    withDomain(host, uuid, (handle) =>
      openStream(host, NONBLOCKING, (channel) => domain.openChannel(handle, name, channel, TAKE_OVER)),
    ),
  /** What has arrived, without waiting for more. */
  readChannel: (_host: Handle, channel: Handle): string => {
    const data = Buffer.alloc(256);
    return data.toString('latin1', 0, Math.max(0, stream.receive(channel, data, data.length)));
  },
  closeChannel: (_host: Handle, channel: Handle): number => withHandle(stream, channel, stream.abort),
  shutdown: (host: Handle, uuid: string): number =>
    withDomain(host, uuid, (handle) => domain.shutdown(handle, ACPI_BUTTON)),
  destroy: (host: Handle, uuid: string): number => withDomain(host, uuid, domain.destroy),
  undefine: (host: Handle, uuid: string, flags: number): number =>
    withDomain(host, uuid, (handle) => domain.undefine(handle, flags)),
};
