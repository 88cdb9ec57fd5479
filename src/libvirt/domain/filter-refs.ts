// A domain's references to network filters. libvirt writes this XML itself and escapes its text, so patterns will do.
import type { FilterUse } from '../../model/ports/firewall.ts';
import { filterName, poolOfFilter } from '../firewall/names.ts';
import type { RawDomain } from '../helper-process/domains.ts';
import { INTERFACE } from '../helper-process/protocol.ts';
import { METADATA, toXml } from '../xml.ts';

const FILTERREF = /<filterref filter='([^']*)'(?:\/>|>.*?<\/filterref>)/s;

export function interfacesOf(xml: string): string[] {
  return xml.replace(METADATA, '').match(INTERFACE) ?? [];
}

/** Undefined if it names none of this installation's filters. */
export function parseFilterUse(installation: string, raw: RawDomain): FilterUse | undefined {
  const definitions = [raw.xml, raw.liveXml, raw.savedXml ?? ''];
  if (!definitions.some((xml) => xml.includes('<filterref '))) return undefined;
  const named = definitions
    .flatMap(interfacesOf)
    .map((nic) => poolOfFilter(installation, FILTERREF.exec(nic)?.[1]));
  const pools = [...new Set(named.filter((pool) => pool !== undefined))];
  if (pools.length === 0) return undefined;
  return { pools, complete: !raw.unboundFilter && named.every((pool) => pool === pools[0]) };
}

/** An interface with the pool's filter, or with none of this installation's. It can have only one. */
export function withFilter(nic: string, installation: string, pool: string | null): string {
  const current = poolOfFilter(installation, FILTERREF.exec(nic)?.[1]) ?? null;
  if (current === pool) return nic;
  const wanted = pool === null ? '' : toXml({ filterref: { $filter: filterName(installation, pool) } });
  return nic.replace(FILTERREF, '').replace(/<\/interface>$/, (end) => wanted + end);
}

/** The same for every interface of a definition. */
export function withFilters(xml: string, installation: string, pool: string | null): string {
  const [metadata = ''] = METADATA.exec(xml) ?? [];
  const end = xml.indexOf(metadata) + metadata.length;
  return xml.slice(0, end) + xml.slice(end).replace(INTERFACE, (nic) => withFilter(nic, installation, pool));
}
