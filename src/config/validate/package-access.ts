import { canonicalIp, hostOfUrl } from '../../common/ip.ts';
import { FAMILIES, subnetContains } from '../address-ranges.ts';
import type { ConfigDocument } from '../document.ts';
import { poolEntries } from '../pool-entries.ts';
import type { ConfigFile } from '../schema/config-file.ts';

type Draft = Partial<ConfigFile>;
type Network = ConfigFile['networks'][string];

/** Warns of each pool that downloads as it boots, and whose networks give it no way to. */
export function checkPackageAccess(document: ConfigDocument, draft: Draft): void {
  const { images = {}, networks = {} } = draft;
  for (const { at, pool } of poolEntries(draft)) {
    if (images[pool.image ?? Object.keys(images)[0] ?? '']?.install !== 'packages') continue;
    const own = (pool.networks ?? Object.keys(networks)).flatMap((each) => networks[each] ?? []);
    const missing = missingSettings(own, firstHop(draft));
    if (missing.length > 0)
      document.addWarning(
        at,
        `its image has install: packages, which downloads at first boot, but its networks have no ${missing.join(' and no ')}; ` +
          'add what is missing, set site.proxy, or use install: bundle',
      );
  }
}

/** The host that a worker connects to, if the config names a proxy or a mirror. */
function firstHop({ site, cluster }: Draft): string | undefined {
  const mirror = cluster?.join.startsWith('kube') ? site?.packages.repository : site?.agentInstaller;
  const url = site?.proxy?.https ?? site?.proxy?.http ?? mirror;
  return hostOfUrl(url);
}

function missingSettings(networks: Network[], host: string | undefined): string[] {
  if (networks.some(({ dhcp }) => dhcp)) return [];
  const address = canonicalIp(host ?? '');
  const routed = networks.some((network) => FAMILIES.some((family) => network[family]?.gateway));
  const resolves = networks.some(({ nameservers }) => nameservers.length > 0);
  // A proxy or mirror given by name may be on the workers' own subnet, and need no gateway.
  const near = address ? networks.some((network) => subnetContains(network, address)) : host !== undefined;
  return [...(routed || near ? [] : ['gateway']), ...(resolves || address ? [] : ['nameservers'])];
}
