import { sharedLabel } from '../config.ts';
import type { ConfigDocument } from '../document.ts';
import type { ConfigFile } from '../schema/config-file.ts';

type Draft = Partial<ConfigFile>;

export function checkWildcards(document: ConfigDocument, { dns, pools = {}, networks = {} }: Draft): void {
  if (!dns) return;
  const searched = Object.values(networks).flatMap(({ searchDomains = [] }) => searchDomains);
  for (const [pool, { dnsNames }] of Object.entries(pools)) {
    const at = ['pools', pool, 'dnsNames'];
    for (const name of dnsNames.filter((each) => each.startsWith('*'))) {
      const below = `${sharedLabel(name, dns.zone)}.${dns.zone}`.slice('*.'.length);
      if (dns.hostsFile)
        document.addError(
          at,
          `${name} is a wildcard, which a hosts file cannot hold; list each name, or use dns.serve`,
        );
      else if (searched.includes(below))
        document.addWarning(
          at,
          `${name} also answers for outside names that pods look up, since ${below} is in searchDomains`,
        );
    }
  }
}

/** The cluster must run while the daemon is stopped, and the names of `dns.serve` do not. */
export function checkServedZone(document: ConfigDocument, { dns, cluster, networks = {} }: Draft): void {
  if (!dns?.serve) return;
  for (const key of ['endpoint', 'supervisor'] as const) {
    if (isInZone(cluster?.[key], dns.zone))
      document.addError(
        ['cluster', key],
        `is in ${dns.zone}, so workers would lose the cluster whenever drover stops; give an address`,
      );
  }
  const { host, port } = dns.serve.listen;
  for (const [name, { nameservers }] of Object.entries(networks)) {
    if (port === 53 && nameservers.includes(host))
      document.addWarning(
        ['dns', 'serve', 'listen'],
        `is also the resolver of workers on ${name}, but drover answers only for ${dns.zone}; change one of them`,
      );
  }
}

function isInZone(url: string | undefined, zone: string): boolean {
  const host = URL.parse(url ?? '')?.hostname.replace(/\.$/, '');
  return `.${host}`.endsWith(`.${zone}`);
}
