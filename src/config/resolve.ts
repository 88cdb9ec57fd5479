import { homedir } from 'node:os';
import { join } from 'node:path';
import {
  type Config,
  type ControlPlaneConfig,
  type HostConfig,
  isUrl,
  type PoolConfig,
  sharedLabel,
} from './config.ts';
import type { ConfigDocument } from './document.ts';
import type { ComponentsConfig } from './files/components.ts';
import type { ControlPlaneFiles } from './files/control-plane.ts';
import type { SiteConfig } from './files/site.ts';
import type { Snippets } from './files/snippets.ts';
import { fixedAddressesOf, fixedSlotsOf, withFixedAddresses } from './fixed-slots.ts';
import { natNetworkName } from './nat-networks.ts';
import { membersEntry, type PoolEntry, poolEntries } from './pool-entries.ts';
import { inputsOf } from './roll-fingerprints.ts';
import type { ConfigFile } from './schema/config-file.ts';
import { valueAt } from './schema/key-paths.ts';
import { chosenServerOptions } from './server-options.ts';
import { hostsFor, rolloutOf } from './validate/hardware.ts';

/** The settings for first boot and components, with the files that they name read in. */
export interface ReferencedFiles {
  site: SiteConfig;
  components: ComponentsConfig;
  /** By pool. */
  snippets: ReadonlyMap<string, Snippets>;
  controlPlane: ControlPlaneFiles;
}

/** Turns a file that has passed every check into the form that the rest of drover uses. */
export function resolveConfig(
  document: ConfigDocument,
  parsed: ConfigFile,
  { site, components, snippets, controlPlane }: ReferencedFiles,
): Config {
  const file = withDefaults(parsed);
  const images = mapOf(file.images, (image, name) => ({
    ...image,
    name,
    source: isUrl(image.source) ? image.source : document.resolvePath(image.source),
  }));
  const fixed = Object.values(file.pools).flatMap(fixedAddressesOf);
  const networks = mapOf(file.networks, (network, name) => ({
    ...withFixedAddresses(name, file, network, fixed),
    ...(network.nat && { libvirtNetwork: natNetworkName(file.name, network) }),
  }));
  const resolvePool = ({ name, at, pool: written }: PoolEntry): PoolConfig => {
    const pool = { ...written, ...choicesOf(file, written), ...mustGet(snippets, name), name };
    const own = new Set(fixedAddressesOf(pool));
    const withheld = own.size > 0 ? fixed.filter((address) => !own.has(address)) : fixed;
    const attached = pool.networks.map((network) => ({ ...mustGet(networks, network), withheld }));
    return {
      ...pool,
      ...inputsOf(file, document.data, { ...pool, at }, { site, ...controlPlane }),
      hosts: pool.machines ?? pool.hosts,
      metal: pool.machines !== undefined,
      writtenKeys: Object.keys(written).filter(
        (key) => (valueAt(document.data, [...at, key]) ?? null) !== null,
      ),
      sshKeys: [...file.site.sshKeys.filter((key) => !pool.sshKeys.includes(key)), ...pool.sshKeys],
      rollout: rolloutOf(document, name, written),
      version: pool.version ?? file.cluster.version,
      image: mustGet(images, pool.image),
      networks: attached,
      fixedSlots: fixedSlotsOf(written, attached),
    };
  };
  const pools = new Map(poolEntries({ pools: file.pools }).map((entry) => [entry.name, resolvePool(entry)]));
  const serverOptions = chosenServerOptions(file, components);
  const { netboot } = file;
  const hostsFile = file.dns?.hostsFile;
  return {
    name: file.name,
    stateDir: document.resolvePath(file.stateDir),
    api: { ...file.api, socket: document.resolvePath(file.api.socket) },
    cluster: { ...file.cluster, ...(serverOptions && { serverOptions }) },
    bootstrap: file.bootstrap,
    autoscaler: file.autoscaler,
    dns: file.dns && {
      ...file.dns,
      hostsFile: hostsFile && { ...hostsFile, path: document.resolvePath(hostsFile.path) },
    },
    site,
    components,
    access: file.access,
    hosts: mapOf(file.hosts, (host, name) => resolveHost(document, host, name)),
    machines: mapOf(file.machines, (machine, name) => ({ ...machine, name })),
    netboot: netboot && {
      ...netboot,
      kernel: document.resolvePath(netboot.kernel),
      initrd: document.resolvePath(netboot.initrd),
      busybox: document.resolvePath(netboot.busybox),
      ipxe: document.resolvePath(netboot.ipxe),
    },
    networks,
    images,
    pools,
    ...(file.controlPlane && {
      controlPlane: resolveControlPlane(
        file,
        file.controlPlane,
        controlPlane,
        resolvePool(membersEntry(file.controlPlane)),
      ),
    }),
    file,
    fileContents: document.fileContents,
    // The loader fills these in, after its own checks.
    warnings: [],
  };
}

type Choices = { image: string; networks: string[]; hosts: string[] };

function choicesOf(file: ConfigFile, pool: PoolEntry['pool']): Choices {
  return {
    image: pool.image ?? Object.keys(file.images).join(),
    networks: pool.networks ?? Object.keys(file.networks),
    hosts: hostsFor(pool, file.hosts),
  };
}

function withDefaults(file: ConfigFile): ConfigFile {
  const { controlPlane } = file;
  return {
    ...file,
    pools: Object.fromEntries(mapOf(file.pools, (pool) => ({ ...pool, ...choicesOf(file, pool) }))),
    ...(controlPlane && {
      controlPlane: { ...controlPlane, ...choicesOf(file, membersEntry(controlPlane).pool) },
    }),
  };
}

const CONTROL_PLANE_ROLE = 'node-role.kubernetes.io/control-plane';

function resolveControlPlane(
  { cluster, dns }: ConfigFile,
  settings: NonNullable<ConfigFile['controlPlane']>,
  files: ControlPlaneFiles,
  pool: PoolConfig,
): ControlPlaneConfig {
  const { dnsName, schedulable } = settings;
  const reserved =
    !schedulable &&
    !pool.taints.some(({ key, effect }) => key === CONTROL_PLANE_ROLE && effect === 'NoSchedule');
  const labels = {
    // k3s and RKE2 set the role themselves, to this value.
    [CONTROL_PLANE_ROLE]: cluster.join === 'kubeadm' ? '' : 'true',
    ...(!schedulable && { 'node.kubernetes.io/exclude-from-external-load-balancers': '' }),
  };
  return {
    ...settings,
    ...files,
    join: cluster.join,
    version: cluster.version ?? '',
    fqdn: dns && dnsName && `${sharedLabel(dnsName, dns.zone)}.${dns.zone}`,
    ...(dns?.serve && { fqdnNeedsDaemon: true }),
    template: {
      ...pool,
      members: true,
      // A server is an agent too.
      agent: settings.server,
      // For what counts disks. Each member's own has a name of its own.
      dataDisks: { etcd: { size: settings.etcd.disk, storagePool: settings.etcd.storagePool, retain: true } },
      labels: { ...labels, ...pool.labels },
      taints: reserved ? [{ key: CONTROL_PLANE_ROLE, effect: 'NoSchedule' }, ...pool.taints] : pool.taints,
    },
  };
}

function resolveHost(document: ConfigDocument, host: ConfigFile['hosts'][string], name: string): HostConfig {
  const session = URL.parse(host.uri)?.pathname === '/session';
  const data = session ? (process.env.XDG_DATA_HOME ?? join(homedir(), '.local/share')) : '/var/lib';
  return {
    ...host,
    name,
    storagePath: document.resolvePath(host.storagePath ?? join(data, 'libvirt/images', host.storagePool)),
    ...(host.consolePath && { consolePath: document.resolvePath(host.consolePath) }),
  };
}

function mapOf<A, B>(entries: Record<string, A>, make: (entry: A, name: string) => B): Map<string, B> {
  return new Map(Object.entries(entries).map(([name, entry]) => [name, make(entry, name)]));
}

function mustGet<T>(entries: ReadonlyMap<string, T>, name: string): T {
  const entry = entries.get(name);
  if (entry === undefined) throw new Error(`${name} was not checked`);
  return entry;
}
