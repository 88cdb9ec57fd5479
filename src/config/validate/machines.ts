import { isMapping } from '../../common/mappings.ts';
import { spellingHint } from '../../common/spelling.ts';
import { pluralize } from '../../common/text.ts';
import type { ConfigDocument } from '../document.ts';
import { isWorkerName } from '../files/snippets.ts';
import type { ConfigFile } from '../schema/config-file.ts';
import { drivers } from '../schema/sections/power.ts';

type Draft = Partial<ConfigFile>;

const VM_ONLY_KEYS = [
  'hosts',
  'standby',
  'prePull',
  'dataDisks',
  'shares',
  'devices',
  'workerSnippets',
  'firewall',
];

/** Checks the raw document, since the draft omits a list that has an error in it. */
export function isMetal(document: ConfigDocument, pool: string): boolean {
  return document.has(['pools', pool, 'machines']);
}

export function checkMetal(document: ConfigDocument, draft: Draft): void {
  const names = isMapping(document.data.machines) ? Object.keys(document.data.machines) : [];
  if (names.length > 0 && !document.has(['netboot'])) document.addError(['machines'], 'needs netboot');
  for (const name of names.filter((each) => document.has(['machines', each, 'power']))) {
    const [at, kinds] = [['machines', name, 'power'], drivers.keyof().options];
    if (kinds.filter((kind) => document.has([...at, kind])).length !== 1)
      document.addError(at, `needs exactly one of ${kinds.join(', ')}`);
    if (['caFile', 'fingerprint'].every((key) => document.has([...at, 'redfish', key])))
      document.addError([...at, 'redfish'], 'takes caFile or fingerprint, not both');
  }
  checkMachines(document, draft);
  const pools = new Map<string, string>();
  for (const [name, { machines, networks, replicas, autoscale }] of Object.entries(draft.pools ?? {})) {
    if (!machines) continue;
    const at = ['pools', name];
    for (const machine of machines) {
      const hint = spellingHint(machine, names);
      if (!names.includes(machine))
        document.addError([...at, 'machines'], `${JSON.stringify(machine)} is not one of machines${hint}`);
      else if (pools.has(machine))
        document.addError([...at, 'machines'], `${machine} is in the pool ${pools.get(machine)} already`);
      pools.set(machine, name);
    }
    for (const key of VM_ONLY_KEYS.filter((each) => document.has([...at, each])))
      document.addError([...at, key], 'is not for a pool of machines');
    if (document.has([...at, 'workers']))
      document.addError(
        [...at, 'workers'],
        'is not for a pool of machines, which have their own MACs and keep the addresses that they first get',
      );
    if (networks && networks.length > 1)
      document.addError([...at, 'networks'], 'a pool of machines takes one');
    const most = `is more than its ${pluralize(machines.length, 'machine')}`;
    if (replicas > machines.length) document.addError([...at, 'replicas'], most);
    if (autoscale && autoscale.max > machines.length) document.addError([...at, 'autoscale', 'max'], most);
  }
}

function checkMachines(
  document: ConfigDocument,
  { machines = {}, hosts = {}, pools = {}, bootstrap }: Draft,
): void {
  const macs = new Map<string, string>();
  for (const [name, { mac }] of Object.entries(machines)) {
    const at = ['machines', name];
    if (macs.has(mac)) document.addError([...at, 'mac'], `is ${macs.get(mac)}'s too`);
    macs.set(mac, name);
    if (/^(disk|component)s?$/.test(name))
      document.addError(at, 'is a word of `drover delete`; choose another name');
    if (Object.hasOwn(hosts, name)) document.addError(at, 'is the name of one of hosts');
    if (bootstrap?.knownNodes.some((known) => known.name === name))
      document.addError(at, 'is the name of one of bootstrap.knownNodes');
    const pool = Object.keys(pools).find((each) => !isMetal(document, each) && isWorkerName(each, name));
    if (pool) document.addError(at, `is a name that the pool ${pool} gives to a worker`);
  }
}
