// A domain's network interfaces. Patterns find them, so that nothing else in a foreign domain can upset a parser.
import { interfacesOf } from '../domain/filter-refs.ts';
import type { RawDomain } from '../helper-process/domains.ts';
import { toXml } from '../xml.ts';

export interface DomainLinks {
  /** The networks and bridges that its live or persistent XML names. */
  names: string[];
  /** While it runs: the id of each NIC's port on a libvirt network, if it has one, by MAC. */
  ports: Map<string, string | undefined>;
}

function macOf(element: string): string {
  return /<mac address='([^']*)'/.exec(element)?.[1] ?? '';
}

export function linksOf({ xml, liveXml }: Pick<RawDomain, 'xml' | 'liveXml'>): DomainLinks {
  const live = interfacesOf(liveXml);
  return {
    names: [...interfacesOf(xml), ...live].flatMap(
      (each) => each.match(/(?<= (network|bridge)=')[^']+/g) ?? [],
    ),
    ports: new Map(live.map((each) => [macOf(each), / portid='([^']*)'/.exec(each)?.[1]])),
  };
}

/** A running domain's NIC as it is, but on another network or bridge. */
export function movedInterface(
  liveXml: string,
  mac: string,
  kind: 'network' | 'bridge',
  name: string,
): string | undefined {
  return interfacesOf(liveXml)
    .find((each) => macOf(each) === mac)
    ?.replace(/type='\w+'/, `type='${kind}'`)
    .replace(/<source [^>]*\/>/, () => toXml({ source: { [`$${kind}`]: name } }));
}
