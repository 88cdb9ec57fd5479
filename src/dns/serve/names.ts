// What `dns.serve` answers for. It follows from the config and the records alone, so it is known from the start.
import { boundsOf, familyOf, numberToIp } from '../../common/ip.ts';
import { SECOND } from '../../common/units.ts';
import { type Config, sharedLabel } from '../../config/config.ts';
import type { Cidr } from '../../config/schema/value-types.ts';
import { type Records, vmsIn } from '../../model/formats/records.ts';
import { nodeAddresses } from '../../model/formats/worker.ts';
import { reverseName } from '../rfc2136/records.ts';

export interface ServedNames {
  installation: string;
  zone: string;
  /** The server's own, which the zone's apex has. */
  address: string;
  /** In seconds. */
  ttl: number;
  /** The reverse zones in which every address is drover's. */
  reverseZones: readonly string[];
  /** The addresses of workers and members, by name. Each gets a PTR record. */
  machines: ReadonlyMap<string, readonly string[]>;
  /** Those of `dnsNames` and the endpoint. Null where they are not known yet. */
  shared: ReadonlyMap<string, readonly string[] | null>;
  /** False while the records may still lack a worker that exists. */
  complete: boolean;
}

const MAX_TTL = 2 ** 31 - 1;

export function servedNames(config: Config, records: Records, complete: boolean): ServedNames | undefined {
  if (!config.dns?.serve) return undefined;
  const { zone, ttl, serve } = config.dns;
  const inZone = (fqdn: string): boolean => fqdn.endsWith(`.${zone}`);
  const machines = new Map<string, string[]>();
  for (const { slot, spec } of vmsIn(records)) {
    // Until it is admitted, its address may yet turn out to be another machine's.
    if (spec && slot.fqdn && inZone(slot.fqdn))
      machines.set(slot.fqdn, [...(machines.get(slot.fqdn) ?? []), ...nodeAddresses(slot)]);
  }
  return {
    installation: config.name,
    zone,
    address: serve.listen.host,
    ttl: Math.min(Math.round(ttl / SECOND), MAX_TTL),
    reverseZones: ownReverseZones(config),
    machines,
    shared: new Map([...sharedAddresses(config, zone, records)].filter(([fqdn]) => inZone(fqdn))),
    complete,
  };
}

function sharedAddresses(
  config: Config,
  zone: string,
  { pools, workers }: Records,
): Map<string, string[] | null> {
  const shared = new Map<string, string[] | null>();
  for (const pool of new Set([...config.pools.keys(), ...pools.keys()])) {
    const { dnsNames = [], dnsWorkers } = pools.get(pool) ?? {};
    const addresses = dnsWorkers?.flatMap((id) => {
      const worker = workers.get(id);
      return worker ? nodeAddresses(worker.slot) : [];
    });
    const wanted = config.pools.get(pool)?.dnsNames.map((each) => `${sharedLabel(each, zone)}.${zone}`);
    for (const fqdn of wanted ?? dnsNames) {
      const others = shared.get(fqdn) ?? null;
      shared.set(fqdn, addresses ? [...(others ?? []), ...addresses] : others);
    }
  }
  const { controlPlane } = config;
  if (controlPlane?.fqdn) shared.set(controlPlane.fqdn, [controlPlane.address]);
  return shared;
}

/** Only a NAT network is wholly drover's. On any other, an address that no worker has may be a neighbour's. */
export function ownReverseZones({ networks }: Pick<Config, 'networks'>): string[] {
  return [...networks.values()]
    .filter(({ nat }) => nat)
    .flatMap(({ ipv4, ipv6 }) => [ipv4, ipv6].flatMap((each) => (each ? zonesWithin(each.subnet) : [])));
}

/** A label stands for 8 bits of an IPv4 address, or 4 of an IPv6 one, so a subnet may need several zones. */
function zonesWithin(subnet: Cidr): string[] {
  const family = familyOf(subnet.address);
  const [width, step] = family === 'ipv4' ? [32, 8] : [128, 4];
  const dropped = Math.floor((width - subnet.prefix) / step);
  if (dropped === 0) return [];
  const size = 1n << BigInt(dropped * step);
  const start = boundsOf(subnet)[0];
  return Array.from({ length: 2 ** ((width - subnet.prefix) % step) }, (_, index) =>
    reverseName(numberToIp(start + BigInt(index) * size, family))
      .split('.')
      .slice(dropped)
      .join('.'),
  );
}
