import type { SiteLogin } from '../../config/files/site.ts';
import { ENVIRONMENT_FILE } from '../first-boot/runner.ts';
import { dropIn, type Guest, type GuestSetup } from '../guest.ts';
import { unitOf } from '../join/k3s-rke2/role.ts';

/** In place of a range that neither the config nor the cluster names. */
const PRIVATE = ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', 'fc00::/7'];

/** First boot and the services that download use the proxy. Nothing in the cluster is reached through it. */
export function proxySetup(guest: Guest): Partial<GuestSetup> {
  const { proxy } = guest.site;
  if (!proxy) return {};
  const urls = Object.entries({ http: proxy.http, https: proxy.https }).flatMap(([scheme, url]) =>
    url === undefined ? [] : { scheme, url: withLogin(url, proxy.login) },
  );
  const variables = [
    ...urls.map(({ scheme, url }) => [`${scheme}_proxy`, url]),
    ['no_proxy', noProxyEntries(guest).join()],
  ];
  // Programs differ over the case that they read.
  const environment = variables.flatMap(([name = '', value]) => [
    `${name}=${value}\n`,
    `${name.toUpperCase()}=${value}\n`,
  ]);
  const { join } = guest.cluster;
  const services =
    join === 'k3s' || join === 'rke2'
      ? [unitOf(join, guest)]
      : ['containerd.service', 'kubelet.service', 'docker.service'];
  const files = [
    { path: ENVIRONMENT_FILE, mode: 0o600, content: environment.join('') },
    ...services.map((unit) => dropIn(unit, 'proxy', `[Service]\nEnvironmentFile=${ENVIRONMENT_FILE}\n`)),
  ];
  // A snippet's packages and later upgrades are installed outside drover's steps.
  const apt = {
    path: '/etc/apt/apt.conf.d/90drover-proxy',
    mode: proxy.login ? 0o600 : 0o644,
    content: urls.map(({ scheme, url }) => `Acquire::${scheme}::Proxy "${url}";\n`).join(''),
  };
  return { files: guest.pool.image.flavor === 'cloud-init' ? [...files, apt] : files };
}

function withLogin(url: string, login: SiteLogin | undefined): string {
  if (!login) return url;
  const [user, password] = [login.username, login.password].map((text) =>
    encodeURIComponent(text).replace(/[!'()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16)}`),
  );
  return url.replace('://', `://${user}:${password}@`);
}

function noProxyEntries({ cluster, site, slot }: Guest): string[] {
  const { endpoint, supervisor = endpoint, podCIDRs, serviceCIDRs } = cluster;
  const entries = [
    ...['localhost', '127.0.0.1', '::1', slot.name, '.svc', `.${cluster.domain}`],
    ...[endpoint, supervisor].map((url) => new URL(url).hostname.replace(/[[\]]/g, '')),
    ...cluster.nodes,
    ...(slot.nics.some(({ dhcp }) => dhcp) ? PRIVATE : []),
    ...[podCIDRs, serviceCIDRs].flatMap((ranges) => (ranges.length > 0 ? ranges : PRIVATE)),
    ...(site.proxy?.noProxy ?? []),
  ];
  return [...new Set(entries)];
}
