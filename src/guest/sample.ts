import { type Family, familyOf } from '../common/ip.ts';
import { FAMILIES, usableAddresses } from '../config/address-ranges.ts';
import { fixedSettingsOf } from '../config/cluster-settings.ts';
import type { ControlPlaneConfig } from '../config/config.ts';
import { attachmentOf, type Config, type NetworkConfig, type PoolConfig } from '../config/config.ts';
import { PLACEHOLDER, withoutSecrets } from '../config/files/site.ts';
import { nodeAddresses } from '../model/formats/worker.ts';
import { etcdDisks } from './control-plane/disks.ts';
import { memberGuest } from './control-plane/guest.ts';
import { type Guest, guestCluster, snippetsFor } from './guest.ts';
import { agentWithoutSecrets, kubeletWithoutSecrets } from './hide-secrets.ts';
import { labelsToRegister } from './node-labels.ts';

/** Placeholders for the values that only a running daemon knows. */
export interface SampleGuestOptions {
  name: string;
  version?: string;
  server?: string;
  caPem?: string;
}

export const SAMPLE_TOKEN = 'sample.0000000000000000';
const SAMPLE_ID = '00000000-0000-4000-8000-000000000000';
const VERSIONS = { kubelet: 'v1.34.3', kubeadm: 'v1.34.3', k3s: 'v1.34.3+k3s1', rke2: 'v1.34.3+rke2r1' };
const NO_CA = "the cluster's CA\n";

/** A worker as its pool would make it, with placeholders for its secrets. */
export function sampleGuest(config: Config, pool: PoolConfig, sample: SampleGuestOptions): Guest {
  const { name, server = 'https://192.0.2.2:6443', caPem = NO_CA } = sample;
  const version = sample.version ?? pool.version ?? VERSIONS[config.cluster.join];
  const [host = ''] = pool.hosts;
  const fixed = pool.fixedSlots.get(name);
  const nics = pool.networks.map((network, index) => ({
    network: network.name,
    link: attachmentOf(network, host),
    mac: fixed?.[index]?.mac ?? `52:54:00:00:00:${index.toString(16).padStart(2, '0')}`,
    ...(network.dhcp && { dhcp: network.dhcp }),
    addresses: FAMILIES.flatMap(
      (family) =>
        fixed?.[index]?.addresses.find((address) => familyOf(address) === family) ??
        sampleAddress(config, network, family) ??
        [],
    ),
  }));
  const guest: Guest = {
    id: SAMPLE_ID,
    slot: { name, pool: pool.name, host, fqdn: config.dns ? `${name}.${config.dns.zone}` : null, nics },
    pool: { ...pool, agent: agentWithoutSecrets(pool.agent), kubelet: kubeletWithoutSecrets(pool.kubelet) },
    labels: labelsToRegister(config, pool, host),
    taints: pool.taints,
    site: { ...withoutSecrets(config.site), kubelet: kubeletWithoutSecrets(config.site.kubelet) },
    snippets: snippetsFor(pool, name),
    version,
    cluster: guestCluster(config, {
      version,
      server,
      caPem,
      dns: [],
      domain: null,
      podCIDRs: [],
      serviceCIDRs: [],
    }),
    token: SAMPLE_TOKEN,
  };
  return pool.members && config.controlPlane ? sampleMember(config, config.controlPlane, guest) : guest;
}

/** The first that is not fixed for a worker, unless all are. */
function sampleAddress(config: Config, network: NetworkConfig, family: Family): string | undefined {
  const fixed = new Set(config.networks.get(network.name)?.withheld);
  for (const address of usableAddresses(network, family)) if (!fixed.has(address)) return address;
  return usableAddresses(network, family).next().value;
}

/** The member that founds the cluster. */
function sampleMember(
  config: Config,
  settings: ControlPlaneConfig,
  { id, slot, version, site, pool }: Guest,
): Guest {
  const pair = { cert: PLACEHOLDER, key: PLACEHOLDER };
  const keys = {
    ca: pair,
    etcdCa: pair,
    frontProxyCa: pair,
    endpointClient: pair,
    serviceAccount: { publicKey: PLACEHOLDER, key: PLACEHOLDER },
    encryptionKey: PLACEHOLDER,
    serverToken: PLACEHOLDER,
  };
  const identity = { ...fixedSettingsOf(config.cluster, settings.address), id, keys };
  return memberGuest({ ...config, site }, { ...settings, template: pool, server: pool.agent }, identity, {
    id,
    nodeId: id,
    slot,
    version,
    dataDisks: etcdDisks(settings, 'etcd-000000', undefined),
    source: null,
    start: 'new',
    epoch: 0,
    peers: [{ name: slot.name, address: nodeAddresses(slot)[0] ?? '' }],
    appliesAddons: true,
  });
}
