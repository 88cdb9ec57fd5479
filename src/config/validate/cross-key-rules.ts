import { canonicalIp, familyOf, hostOfUrl, isLoopbackAddress } from '../../common/ip.ts';
import { isMapping } from '../../common/mappings.ts';
import { formatSize, GiB } from '../../common/units.ts';
import { addressCount, FAMILIES } from '../address-ranges.ts';
import { isUrl, sharedLabel } from '../config.ts';
import type { ConfigDocument } from '../document.ts';
import { checkExternalGrpc } from '../files/external-grpc.ts';
import { isWorkerName } from '../files/snippets.ts';
import { fixedAddressesOf, fixedOn, withFixedAddresses } from '../fixed-slots.ts';
import { poolEntries } from '../pool-entries.ts';
import type { ConfigFile } from '../schema/config-file.ts';
import type { KeyPath } from '../schema/key-paths.ts';
import { checkControlPlane } from './control-plane.ts';
import { checkServedZone, checkWildcards } from './dns.ts';
import { checkFirewalls } from './firewall.ts';
import { checkFixedSlots } from './fixed-slots.ts';
import { checkHardware, hostsFor, rolloutOf } from './hardware.ts';
import { checkHomePaths } from './home-paths.ts';
import { checkMetal, isMetal } from './machines.ts';
import { checkNetworks } from './networks.ts';
import { checkNodeMetadata } from './node-metadata.ts';
import { checkPackageAccess } from './package-access.ts';
import { checkReference, namesIn } from './references.ts';
import { checkRewrites } from './rewrites.ts';
import { checkSshKeys } from './ssh-keys.ts';

type Draft = Partial<ConfigFile>;

/**
 * The rules that span keys. `draft` omits the parts that failed the schema, so presence is checked in the raw
 * document.
 */
export function checkRules(document: ConfigDocument, draft: Draft): void {
  checkNetworks(document, draft);
  checkImages(document, draft);
  checkPools(document, draft);
  checkFixedSlots(document, draft);
  checkControlPlane(document, draft);
  checkPackageAccess(document, draft);
  checkRewrites(document, draft);
  checkSshKeys(document, draft);
  checkHosts(document, draft);
  checkHardware(document, draft);
  checkMetal(document, draft);
  checkFirewalls(document, draft);
  checkDnsKeys(document);
  checkDnsNames(document, draft);
  checkWildcards(document, draft);
  checkServedZone(document, draft);
  checkKnownNodes(document, draft);
  checkExternalGrpc(document, draft);
  checkHomePaths(document, draft);
}

function checkImages(document: ConfigDocument, draft: Draft): void {
  for (const [name, { source: from }] of Object.entries(draft.images ?? {})) {
    const at = ['images', name];
    if (isUrl(from) && !URL.canParse(from)) document.addError([...at, 'source'], 'is not a valid URL');
    if (isUrl(from) && !document.has([...at, 'checksum'])) document.addError(at, 'a URL needs a checksum');
    if (!isUrl(from) && /^\w+:\/\//.test(from))
      document.addError([...at, 'source'], 'expected a path or an http(s) URL');
  }
}

function checkPools(document: ConfigDocument, draft: Draft): void {
  const demand = new Map<string, number>();
  for (const { name, at, pool } of poolEntries(draft)) {
    const chosen = (key: string, section: 'hosts' | 'networks' | 'images', given?: string[]): string[] => {
      const names = namesIn(document, draft, section);
      for (const each of given ?? []) checkReference(document, [...at, key], each, section, names);
      if (given && new Set(given).size < given.length) document.addError([...at, key], 'lists a name twice');
      if (section !== 'hosts' && names.length !== 1 && !document.has([...at, key])) {
        document.addError([...at, key], `is required unless ${section} has exactly one entry`);
      }
      return given ?? names;
    };
    chosen('image', 'images', pool.image === undefined ? undefined : [pool.image]);
    const all = chosen('hosts', 'hosts', pool.hosts);
    const hosts = pool.devices.length > 0 || pool.machines ? hostsFor(pool, draft.hosts ?? {}) : all;
    for (const network of chosen('networks', 'networks', pool.networks)) {
      demand.set(network, (demand.get(network) ?? 0) + pool.replicas + pool.standby);
      const bridge = draft.networks?.[network]?.bridge;
      const without = hosts.filter((host) => isMapping(bridge) && !Object.hasOwn(bridge, host));
      if (without.length > 0)
        document.addError(at, `network ${network} names no bridge for ${without.join(', ')}`);
    }
    checkNodeMetadata(document, at, pool);
    const { maxSurge, maxUnavailable } = rolloutOf(document, name, pool);
    if (maxSurge + maxUnavailable === 0) {
      document.addError([...at, 'rollout'], 'maxSurge and maxUnavailable cannot both be 0');
    }
    if (pool.rollout.strategy === 'inPlace') {
      if (pool.machines) document.addError([...at, 'rollout', 'strategy'], 'inPlace is only for VMs');
      if (maxUnavailable === 0 && document.has([...at, 'rollout', 'maxUnavailable']))
        document.addError(
          [...at, 'rollout', 'maxUnavailable'],
          'must be at least 1 with strategy: inPlace, since the worker is restarted',
        );
    }
    if (Object.keys(pool.agent).length > 0 && draft.cluster?.join.startsWith('kube'))
      document.addError([...at, 'agent'], 'is only for join: k3s and rke2');
    if (pool.memory < GiB)
      document.addWarning([...at, 'memory'], `${formatSize(pool.memory)} is very little for a node`);
    if (pool.disk < 4 * GiB)
      document.addWarning([...at, 'disk'], `${formatSize(pool.disk)} leaves little room for images`);
  }
  checkAddressCounts(document, draft, demand);
}

function checkAddressCounts(
  document: ConfigDocument,
  { pools = {}, networks = {} }: Draft,
  demand: ReadonlyMap<string, number>,
): void {
  for (const [name, network] of Object.entries(networks)) {
    // A fixed address counts only as far as its own pool has replicas for it.
    const unused = Object.values(pools).flatMap((pool) => {
      const here = fixedOn(name, pool, networks);
      const used = new Set(
        FAMILIES.flatMap((family) => here.filter((ip) => familyOf(ip) === family).slice(0, pool.replicas)),
      );
      return fixedAddressesOf(pool).filter((address) => !used.has(address));
    });
    const wanted = demand.get(name) ?? 0;
    const count = addressCount(withFixedAddresses(name, { pools, networks }, network, unused));
    if (wanted > count)
      document.addError(['networks', name], `has addresses for ${count}, but replicas add up to ${wanted}`);
  }
}

function checkHosts(document: ConfigDocument, draft: Draft): void {
  const pools = Object.keys(draft.pools ?? {});
  const onlyMachines = document.has(['machines']) && pools.every((name) => isMetal(document, name));
  if (namesIn(document, draft, 'hosts').length === 0 && !onlyMachines)
    document.addError(['hosts'], 'must not be empty');
  const owners = new Map<string, string>();
  for (const [name, { uri }] of Object.entries(draft.hosts ?? {})) {
    if (owners.has(uri)) document.addError(['hosts', name], `has the same uri as ${owners.get(uri)}`);
    owners.set(uri, name);
  }
  const endpoint = draft.cluster?.endpoint;
  if (endpoint !== undefined && isLoopback(endpoint)) {
    document.addWarning(['cluster', 'endpoint'], 'is a loopback address, which workers cannot reach');
  }
}

export function isLoopback(url: string): boolean {
  const host = hostOfUrl(url) ?? '';
  return host === 'localhost' || isLoopbackAddress(canonicalIp(host) ?? '');
}

function checkDnsKeys(document: ConfigDocument): void {
  const keys = (at: KeyPath): number => ['keyFile', 'key'].filter((key) => document.has([...at, key])).length;
  const at = ['dns', 'rfc2136'];
  const providers = ['serve', 'rfc2136', 'hostsFile'].filter((each) => document.has(['dns', each]));
  if (document.has(['dns']) && providers.length !== 1)
    document.addError(['dns'], 'needs exactly one of serve, rfc2136 and hostsFile');
  if (document.has(at) && keys(at) !== 1) document.addError(at, 'needs either keyFile or key');
  if (keys([...at, 'reverse']) > 1) document.addError([...at, 'reverse'], 'takes keyFile or key, not both');
}

function checkDnsNames(document: ConfigDocument, { pools = {}, machines = {}, dns }: Draft): void {
  for (const [name, { dnsNames }] of Object.entries(pools)) {
    const at = ['pools', name, 'dnsNames'];
    if (dnsNames.length > 0 && !document.has(['dns'])) document.addError(at, 'needs dns');
    for (const each of dnsNames) {
      const short = dns ? sharedLabel(each, dns.zone) : each;
      if (Object.hasOwn(machines, short) || Object.keys(pools).some((pool) => isWorkerName(pool, short)))
        document.addError(at, `${each} is a worker's name`);
      if (dns && (each === dns.zone || short.length + dns.zone.length > 252))
        document.addError(at, `${each} cannot be a name under ${dns.zone}`);
    }
  }
}

function checkKnownNodes(document: ConfigDocument, draft: Draft): void {
  const names = new Set<string>();
  for (const [index, { name }] of (draft.bootstrap?.knownNodes ?? []).entries()) {
    if (names.has(name)) document.addError(['bootstrap', 'knownNodes', index], `${name} is listed twice`);
    names.add(name);
  }
  if (draft.bootstrap?.sharedToken && !document.has(['bootstrap', 'knownNodes'])) {
    document.addWarning(
      ['bootstrap', 'sharedToken'],
      'lets no machine join until bootstrap.knownNodes names one',
    );
  }
}
