import {
  domain,
  filter,
  filterBinding,
  type Handle,
  listAll,
  NativeError,
  nullOnError,
  orUnreadable,
  withHandle,
} from './bindings.ts';
import { ERROR, INTERFACE } from './protocol.ts';

const XML_SECURE = 1;

/** Null if the image cannot be read, in which case nothing is restored from it either. */
export function savedXmlOf(handle: Handle, flags = 0): string | null {
  const xml = orUnreadable(() => domain.savedXml(handle, flags));
  return typeof xml === 'string' ? xml : null;
}

/** Whether some NIC names a filter whose rules somebody has taken off it, as `virsh nwfilter-binding-delete` does. */
export function hasUnboundFilter(host: Handle, liveXml: string): boolean {
  return (liveXml.match(INTERFACE) ?? []).some((nic) => {
    const tap = nic.includes('<filterref ') && /<target dev='([^']+)'/.exec(nic)?.[1];
    try {
      if (tap) filterBinding.free(filterBinding.find(host, tap));
      return false;
    } catch (error) {
      return error instanceof NativeError && error.code === ERROR.noFilterBinding;
    }
  });
}

export const filterOperations = {
  listFilters: (host: Handle): string[] => listAll(filter, host, 0, filter.name),
  readFilter: (host: Handle, name: string): string | null =>
    nullOnError(ERROR.noFilter, () =>
      withHandle(filter, filter.find(host, name), (handle) => filter.xml(handle, 0)),
    ),
  defineFilter: (host: Handle, xml: string): number => filter.free(filter.define(host, xml)),
  undefineFilter: (host: Handle, name: string): number =>
    withHandle(filter, filter.find(host, name), filter.undefine),
  /** The definition that a managed save restores, including passwords. */
  savedDefinition: (host: Handle, uuid: string): string | null =>
    withHandle(domain, domain.find(host, uuid), (handle) => savedXmlOf(handle, XML_SECURE)),
  defineSaved: (host: Handle, uuid: string, xml: string): number =>
    withHandle(domain, domain.find(host, uuid), (handle) => domain.defineSaved(handle, xml, 0)),
};
