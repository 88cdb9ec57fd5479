// The addresses on which components must agree with the cluster.
import { canonicalIp, type Family, familyOf, hostOfUrl, isLoopbackAddress } from '../../common/ip.ts';
import type { Config } from '../../config/config.ts';
import type { ClusterFacts } from '../../model/ports/cluster.ts';
import { UnknownValueError } from './chart-preset.ts';

export interface ApiAddress {
  url: string;
  /** Without brackets. */
  host: string;
  port: string;
  loopback: boolean;
}

export function podRanges({ cluster }: Config, facts: ClusterFacts): readonly string[] {
  const ranges = cluster.podCIDRs ?? facts.podCIDRs;
  if (ranges.length === 0)
    throw new UnknownValueError("the cluster does not say what its pods' ranges are; set cluster.podCIDRs");
  return ranges;
}

export function ofFamily(ranges: readonly string[], family: Family): string[] {
  return ranges.filter((range) => familyOf(range) === family);
}

/** For components that accept at most one range of each IP family. */
export function onePerFamily(ranges: readonly string[], what: string): readonly string[] {
  if (new Set(ranges.map(familyOf)).size < ranges.length)
    throw new UnknownValueError(
      `${what} takes one pod range of each IP family; set cluster.podCIDRs to those`,
    );
  return ranges;
}

export function apiAddress({ cluster }: Config, facts: ClusterFacts): ApiAddress {
  const url = cluster.endpoint ?? facts.server;
  const { port, protocol } = new URL(url);
  const host = hostOfUrl(url) ?? '';
  const loopback = /(^|\.)localhost\.?$/.test(host) || isLoopbackAddress(canonicalIp(host) ?? '');
  return { url, host, port: port || (protocol === 'http:' ? '80' : '443'), loopback };
}

/** For pods on the host's network. A loopback `cluster.endpoint` is deliberate: each node then runs a load balancer. */
export function apiFromNodes(config: Config, facts: ClusterFacts): ApiAddress {
  const api = apiAddress(config, facts);
  if (api.loopback && config.cluster.endpoint === undefined)
    throw new UnknownValueError(
      `nodes cannot reach the API server at the kubeconfig's ${api.url}; set cluster.endpoint`,
    );
  return api;
}
