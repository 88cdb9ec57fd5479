import { canonicalIp, familyOf, hostOfUrl } from '../../common/ip.ts';
import { isMapping } from '../../common/mappings.ts';
import { pluralize } from '../../common/text.ts';
import { FAMILIES, reservedAddresses, subnetContains } from '../address-ranges.ts';
import type { ConfigDocument } from '../document.ts';
import { isWorkerName } from '../files/snippets.ts';
import { fixedNicsOf } from '../fixed-slots.ts';
import type { ConfigFile } from '../schema/config-file.ts';
import { type KeyPath, valueAt } from '../schema/key-paths.ts';
import { dnsName } from '../schema/value-types.ts';

type Draft = Partial<ConfigFile>;
type Pool = ConfigFile['pools'][string];

/** `pools.NAME.workers`. */
export function checkFixedSlots(document: ConfigDocument, draft: Draft): void {
  const owners = ownersIn(draft);
  for (const [poolName, pool] of Object.entries(draft.pools ?? {})) {
    if (pool.machines) continue;
    const spellings = spellingsOf(document, ['pools', poolName, 'workers']);
    for (const [name, worker] of Object.entries(pool.workers)) {
      const at = ['pools', poolName, 'workers', spellings.get(name) ?? name];
      if (!isWorkerName(poolName, name))
        document.addError(at, `this pool's workers are named ${poolName}-1, ${poolName}-2 and so on`);
      if (draft.bootstrap?.knownNodes.some((known) => known.name === name))
        document.addError(at, 'is the name of one of bootstrap.knownNodes');
      if (!document.has([...at, 'mac']) && !document.has([...at, 'addresses', 0]))
        document.addError(at, 'needs addresses, mac or both');
      const claim = (path: KeyPath, value: string): void => {
        if (owners.has(value)) document.addError(path, `${value} is ${owners.get(value)}`);
        else owners.set(value, `fixed for ${name} already`);
      };
      for (const [index, address] of worker.addresses.entries()) claim([...at, 'addresses', index], address);
      for (const mac of [worker.mac ?? []].flat()) claim([...at, 'mac'], mac);
      checkNetworks(document, at, draft, pool, worker);
    }
  }
}

/** Each name as the file has it. The schema would let one spelling silently replace another. */
function spellingsOf(document: ConfigDocument, at: KeyPath): Map<string, string> {
  const written = valueAt(document.data, at);
  const spellings = new Map<string, string>();
  for (const typed of isMapping(written) ? Object.keys(written) : []) {
    const name = dnsName.safeParse(typed).data ?? typed;
    if (spellings.has(name)) document.addError([...at, typed], `${name} is listed twice`);
    spellings.set(name, typed);
  }
  return spellings;
}

/** The addresses and MACs that the file gives to something other than a worker, with what that is. */
function ownersIn(draft: Draft): Map<string, string> {
  const { networks = {}, machines = {}, bootstrap, cluster, controlPlane, netboot } = draft;
  const owners = new Map<string, string>();
  const add = (value: string | undefined, what: string): unknown => value && owners.set(value, what);
  for (const [name, network] of Object.entries(networks)) {
    for (const family of FAMILIES) {
      const addressing = network[family];
      for (const address of addressing ? reservedAddresses({ nameservers: [] }, family, addressing) : [])
        add(address, `the first or last address of network ${name}`);
    }
    for (const address of network.nameservers) add(address, `a name server of network ${name}`);
    for (const family of FAMILIES) add(network[family]?.gateway, `the gateway of network ${name}`);
  }
  for (const { name, addresses } of bootstrap?.knownNodes ?? [])
    for (const address of addresses) add(address, `an address of the known node ${name}`);
  for (const [name, { mac }] of Object.entries(machines)) add(mac, `the MAC of the machine ${name}`);
  for (const key of ['supervisor', 'endpoint'] as const) {
    const host = hostOfUrl(cluster?.[key]);
    add(canonicalIp(host ?? ''), `the address of cluster.${key}`);
  }
  add(controlPlane?.address, "the control plane's endpoint");
  add(netboot?.address, 'netboot.address');
  return owners;
}

function checkNetworks(
  document: ConfigDocument,
  at: KeyPath,
  { networks: all = {} }: Draft,
  pool: Pool,
  worker: Pool['workers'][string],
): void {
  const names = pool.networks ?? Object.keys(all);
  const networks = names.flatMap((name) => (Object.hasOwn(all, name) ? (all[name] ?? []) : []));
  // A network that is missing or has a mistake is reported as that.
  const isWhole = (name: string): boolean =>
    all[name]?.dhcp ||
    FAMILIES.every((family) => document.has(['networks', name, family]) === Boolean(all[name]?.[family]));
  if (networks.length === 0 || networks.length < names.length || !names.every(isWhole)) return;
  if (Array.isArray(worker.mac) && worker.mac.length > names.length)
    document.addError(
      [...at, 'mac'],
      `lists more MACs than the pool's ${pluralize(names.length, 'network')}`,
    );
  const placed = fixedNicsOf(worker, networks).flatMap(({ addresses }) => addresses);
  for (const [index, address] of worker.addresses.entries()) {
    if (placed.includes(address)) continue;
    const home = names[networks.findIndex((network) => subnetContains(network, address))];
    const family = familyOf(address) === 'ipv4' ? 'IPv4' : 'IPv6';
    document.addError(
      [...at, 'addresses', index],
      home === undefined
        ? `${address} is outside the subnets of network ${names.join(' and ')}`
        : `${address} is a second ${family} address on network ${home}, where a worker has one`,
    );
  }
}
