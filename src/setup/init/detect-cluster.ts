import type { V1ConfigMap, V1EndpointSlice, V1Node, V1ServiceCIDR } from '@kubernetes/client-node';
import type { KubeApi } from '../../cluster/client/api.ts';
import { nullOn } from '../../cluster/client/api-faults.ts';
import { SYSTEM_NAMESPACE } from '../../cluster/ownership.ts';
import { nodeSource, nodeViewOf } from '../../cluster/resources/nodes.ts';
import { SECOND } from '../../common/units.ts';
import * as v from '../../config/schema/value-types.ts';
import { isLoopback } from '../../config/validate/cross-key-rules.ts';

export interface DetectedCluster {
  version: string;
  /** `kubelet` suits any distribution that drover does not know. */
  join: 'kubeadm' | 'k3s' | 'rke2' | 'kubelet';
  /** Absent if the API server has only loopback or wildcard addresses, which workers cannot use. */
  endpoint?: string;
  nodeAddresses: string[];
  /** Those of pods and Services, as far as the API shows them. */
  ranges: string[];
}

export async function detectCluster(api: KubeApi, server: string): Promise<DetectedCluster> {
  const version = await api.version(15 * SECOND, new AbortController().signal);
  const [kubeadm, nodes, endpoint, services] = await Promise.all([
    systemConfigMap(api, 'kubeadm-config'),
    api.list(nodeSource.target, (node: V1Node) => ({
      ...nodeViewOf(node),
      ranges: node.spec?.podCIDRs ?? [],
    })),
    isLocal(server) ? advertisedEndpoint(api) : server,
    serviceRanges(api),
  ]);
  const nodeAddresses = nodes.items.flatMap(({ addresses }) => addresses);
  const ofKubeadm =
    kubeadm?.data?.ClusterConfiguration?.match(/(?<=(pod|service)Subnet: ["']?)[\w.:/,]+/g) ?? [];
  const written = [
    ...ofKubeadm.flatMap((list) => list.split(',')),
    ...nodes.items.flatMap((node) => node.ranges),
    ...services,
  ];
  const ranges = written.flatMap((range) => v.cidr.safeParse(range).data ?? []);
  return { version, join: joinFor(version, kubeadm !== null), endpoint, nodeAddresses, ranges };
}

/** Kubernetes lists them since 1.33. They only guide a choice, so a cluster that does not say is no error. */
async function serviceRanges(api: KubeApi): Promise<string[]> {
  const target = { apiVersion: 'networking.k8s.io/v1', resource: 'servicecidrs' };
  const listed = await api.call<{ items: V1ServiceCIDR[] }>('list', target).catch(() => undefined);
  return listed?.items.flatMap(({ spec }) => spec?.cidrs ?? []) ?? [];
}

export function systemConfigMap(api: KubeApi, name: string): Promise<V1ConfigMap | null> {
  const target = { apiVersion: 'v1', resource: 'configmaps', namespace: SYSTEM_NAMESPACE, name };
  return api.call<V1ConfigMap>('get', target).catch(nullOn(404));
}

export function joinFor(version: string, hasKubeadmConfig: boolean): DetectedCluster['join'] {
  if (/[+-]k3s/.test(version)) return 'k3s';
  if (/[+-]rke2/.test(version)) return 'rke2';
  return hasKubeadmConfig ? 'kubeadm' : 'kubelet';
}

/** k3d writes the wildcard address into its kubeconfigs. */
export function isLocal(url: string): boolean {
  return isLoopback(url) || ['0.0.0.0', '[::]'].includes(new URL(url).hostname);
}

/** Where the API server tells pods to find it. */
async function advertisedEndpoint(api: KubeApi): Promise<string | undefined> {
  const target = { apiVersion: 'discovery.k8s.io/v1', resource: 'endpointslices', namespace: 'default' };
  const slice = await api.call<V1EndpointSlice>('get', { ...target, name: 'kubernetes' }).catch(nullOn(404));
  return (slice?.endpoints ?? [])
    .flatMap(({ addresses }) => addresses)
    .map((ip) => `https://${ip.includes(':') ? `[${ip}]` : ip}:${slice?.ports?.[0]?.port ?? 6443}`)
    .find((url) => !isLocal(url));
}
