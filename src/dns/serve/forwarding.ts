// What a user tells their resolver, so that it asks drover. `init` and `doctor` print it, and the lab runs it.
import { isLoopbackAddress } from '../../common/ip.ts';
import type { Config } from '../../config/config.ts';
import { formatServer, type ServerAddress } from '../../config/schema/value-types.ts';
import { ownReverseZones } from './names.ts';

export interface Forwarding {
  /** `dns.zone`, and then the reverse zones that are wholly drover's. */
  zones: [string, ...string[]];
  listen: ServerAddress;
}

export function forwardingOf(config: Pick<Config, 'dns' | 'networks'>): Forwarding | undefined {
  const { dns } = config;
  return dns?.serve && { zones: [dns.zone, ...ownReverseZones(config)], listen: dns.serve.listen };
}

function dnsmasqLines({ zones, listen: { host, port } }: Forwarding): string[] {
  return [
    `server=/${zones.join('/')}/${host}${port === 53 ? '' : `#${port}`}`,
    // Rebind protection drops every answer that has a private address.
    `rebind-domain-ok=/${zones[0]}/`,
  ];
}

function unboundLines({ zones, listen: { host, port } }: Forwarding): string[] {
  return [
    'server:',
    // Unbound denies all of home.arpa and the private reverse zones by itself, and takes an unsigned zone for a forgery.
    ...zones.flatMap((zone) => [`  local-zone: "${zone}." transparent`, `  domain-insecure: "${zone}."`]),
    `  private-domain: "${zones[0]}."`,
    ...(isLoopbackAddress(host) ? ['  do-not-query-localhost: no'] : []),
    ...zones.flatMap((zone) => ['forward-zone:', `  name: "${zone}."`, `  forward-addr: ${host}@${port}`]),
  ];
}

/** A heading for each kind of resolver, with its lines indented below it. */
export function forwardingInstructions(forwarding: Forwarding): string {
  const { zones, listen } = forwarding;
  const [zone, ...reverse] = zones;
  const adGuard = (names: string[]): string[] => [`[/${names.join('/')}/]${formatServer(listen)}`];
  const sections: [string, string[]][] = [
    ['dnsmasq, or Pi-hole (misc.dnsmasq_lines in version 6)', dnsmasqLines(forwarding)],
    ['AdGuard Home, under "Upstream DNS servers"', adGuard([zone])],
    ['AdGuard Home, under "Private reverse DNS servers"', reverse.length > 0 ? adGuard(reverse) : []],
    ['Unbound', unboundLines(forwarding)],
    [
      'A router, under conditional forwarding or domain overrides',
      [`forward ${zone} to ${listen.host}, port ${listen.port}, and exempt it from DNS rebind protection`],
    ],
  ];
  return sections
    .flatMap(([heading, lines]) =>
      lines.length > 0 ? [`${heading}:`, ...lines.map((line) => `  ${line}`)] : [],
    )
    .join('\n');
}
