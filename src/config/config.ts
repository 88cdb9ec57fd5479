import type { Nic, WorkerSpec } from '../model/formats/worker.ts';
import type { HostSettings } from '../model/ports/host.ts';
import type { FileContent } from './document.ts';
import type { ComponentsConfig } from './files/components.ts';
import type { ControlPlaneFiles } from './files/control-plane.ts';
import type { SiteConfig } from './files/site.ts';
import type { Snippets } from './files/snippets.ts';
import type { ConfigFile } from './schema/config-file.ts';
import type { UnorderedSetting } from './unordered-list.ts';

type NamedEntry<K extends 'hosts' | 'networks' | 'images' | 'pools' | 'machines'> = ConfigFile[K][string] & {
  name: string;
};

export type HostConfig = NamedEntry<'hosts'> & HostSettings;
export type MachineConfig = NamedEntry<'machines'>;
/** Its ranges include the addresses that are fixed on it. */
export type NetworkConfig = NamedEntry<'networks'> & {
  /** The addresses that are fixed for named workers. In a pool's own list of networks, only those of other pools. */
  withheld: readonly string[];
};
export type ImageConfig = NamedEntry<'images'>;
export type Addressing = NonNullable<NetworkConfig['ipv4']>;

/** What the config fixes of one of a named worker's NICs. drover chooses the rest. */
export interface FixedNic {
  addresses: string[];
  mac: string | undefined;
}

/** By the worker's name, with a NIC for each of its pool's networks. */
export type FixedSlots = ReadonlyMap<string, readonly FixedNic[]>;

export type ClusterConfig = ConfigFile['cluster'] & {
  /** With k3s or RKE2 members: those of their options that last as long as the cluster, if the config chooses them. */
  serverOptions?: Record<string, string>;
};

export interface PoolConfig
  extends Omit<NamedEntry<'pools'>, 'image' | 'networks' | 'hosts' | 'machines' | keyof Snippets>,
    Snippets,
    Pick<WorkerSpec, 'inputs' | 'defaulted'> {
  image: ImageConfig;
  networks: NetworkConfig[];
  /** With `metal`, these are its machines. */
  hosts: string[];
  metal: boolean;
  /** `workers`, from the lowest number up. */
  fixedSlots: FixedSlots;
  /** It is the control plane's template, and no pool. */
  members?: true;
  /** The fingerprinted settings that have a list whose order means nothing, by key. */
  unordered: Record<string, UnorderedSetting>;
  /** The keys that the file gives a value. A missing `replicas` is no request for zero. */
  writtenKeys: string[];
}

export interface ControlPlaneConfig
  extends Pick<
      NonNullable<ConfigFile['controlPlane']>,
      | 'replicas'
      | 'address'
      | 'schedulable'
      | 'apiServer'
      | 'controllerManager'
      | 'scheduler'
      | 'etcd'
      | 'server'
      | 'snapshots'
    >,
    ControlPlaneFiles {
  join: ConfigFile['cluster']['join'];
  version: string;
  /** `dnsName` in full. */
  fqdn: string | undefined;
  /** drover itself answers for that name, so it is gone whenever the daemon is. */
  fqdnNeedsDaemon?: true;
  /** What its members' VMs are made from, as a pool's workers are. */
  template: PoolConfig;
}

/** A checked config: names are resolved and paths absolute. Its site, snippets and components may hold secrets. */
export interface Config
  extends Pick<
    ConfigFile,
    'name' | 'stateDir' | 'api' | 'bootstrap' | 'dns' | 'autoscaler' | 'netboot' | 'access'
  > {
  cluster: ClusterConfig;
  site: SiteConfig;
  components: ComponentsConfig;
  hosts: ReadonlyMap<string, HostConfig>;
  machines: ReadonlyMap<string, MachineConfig>;
  networks: ReadonlyMap<string, NetworkConfig>;
  images: ReadonlyMap<string, ImageConfig>;
  pools: ReadonlyMap<string, PoolConfig>;
  controlPlane?: ControlPlaneConfig;
  /** The settings as the schema has them, for telling what an edit changed. */
  file: ConfigFile;
  /** As the user wrote them, with no defaults. */
  written?: Record<string, unknown>;
  /** By key, for telling that a file has changed while its name has not. */
  fileContents: ReadonlyMap<string, FileContent>;
  /** The config file, and then each file that was read with it. Absent if it was parsed from text. */
  filesRead?: string[];
  warnings: string[];
}

/** The pools and the control plane's template: all that VMs are made from. */
export function templatesOf({ pools, controlPlane }: Config): PoolConfig[] {
  return [...pools.values(), ...(controlPlane ? [controlPlane.template] : [])];
}

/** What a NIC on `network` plugs into on `host`. */
export function attachmentOf(network: NetworkConfig, host: string): Nic['link'] {
  if (network.libvirtNetwork !== undefined) return { kind: 'network', name: network.libvirtNetwork };
  const { bridge } = network;
  return { kind: 'bridge', name: (typeof bridge === 'string' ? bridge : bridge?.[host]) ?? '' };
}

export function isUrl(source: string): boolean {
  return /^https?:\/\//i.test(source);
}

/** One of `dnsNames` without the zone, whether or not the user wrote it in full. */
export function sharedLabel(name: string, zone: string): string {
  return name.endsWith(`.${zone}`) ? name.slice(0, -zone.length - 1) : name;
}

/** Stock cloud images name their default user after their distribution, as they do their file. */
export function sshUserOf({ sshUser, flavor, name, source }: ImageConfig): string | undefined {
  if (sshUser !== undefined || flavor !== 'cloud-init') return sshUser ?? 'core';
  return /debian|ubuntu|fedora|rocky|almalinux/.exec(
    `${source.split('/').at(-1)} ${name}`.toLowerCase(),
  )?.[0];
}
