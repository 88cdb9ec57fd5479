import { z } from 'zod';
import { MiB, SECOND } from '../../../common/units.ts';
import { MAX_REPLICAS } from '../../defaults.ts';
import { key } from '../key.ts';
import * as v from '../value-types.ts';
import { poolAutoscale } from './autoscaler.ts';
import { firewall } from './firewall.ts';
import { poolHardware } from './hardware.ts';
import { poolSchedule } from './schedule.ts';
import { kubeletSettings } from './site.ts';

const drain = z.strictObject({
  forceAfterTimeout: key(
    z.boolean().prefault(false),
    'inPlace',
    'Past the timeout, only a pinned volume still blocks.',
  ),
  timeout: key(v.duration(SECOND).prefault('10m'), 'inPlace', 'A drain that takes longer is flagged.'),
  detachTimeout: key(
    v.duration(0).prefault('5m'),
    'inPlace',
    "How long an emptied worker's volumes may take to detach before it is stopped regardless.",
  ),
  evictUnmanaged: key(
    z.boolean().prefault(false),
    'inPlace',
    'Evict pods that no controller would make again.',
  ),
});

const rollout = z.strictObject({
  strategy: key(
    v.oneOf('replace', 'inPlace').prefault('replace'),
    'inPlace',
    'inPlace: restart the same VM for a change of cpus, memory, disk sizes, resolvers, routes, kubelet or version.',
  ),
  trigger: key(
    v.oneOf('auto', 'manual').prefault('auto'),
    'inPlace',
    'manual: only `drover roll` replaces workers.',
  ),
  maxSurge: key(
    v.number(z.int().min(0)).prefault(1),
    'inPlace',
    'Workers beyond the size during a roll. With retained disks, fixed workers, devices or machines, 0 by default.',
  ),
  maxUnavailable: key(
    v.number(z.int().min(0)).prefault(0),
    'inPlace',
    'Workers short of the size during a roll. With retained disks, fixed workers, devices or machines, 1 by default.',
  ),
  minReady: key(v.duration(0).prefault('30s'), 'inPlace', 'How long a new worker must stay Ready to count.'),
  beforeDelete: key(
    v.command.optional(),
    'inPlace',
    'A command that must exit 0 before each old worker goes: a list of arguments, or a line for sh.',
  ),
});

const repair = z.strictObject({
  after: key(v.duration(SECOND).prefault('5m'), 'inPlace', 'How long a Node is NotReady before each step.'),
  action: key(
    v.oneOf('none', 'reboot', 'replace').prefault('replace'),
    'inPlace',
    'The furthest it may go: none, reboot or replace.',
  ),
});

const fixedSlot = z.strictObject({
  addresses: key(
    z.array(v.address).prefault([]),
    'rolls',
    "At most one of each family on each of the pool's networks. They may lie outside the ranges.",
  ),
  mac: key(
    z.union([z.array(v.vmMac).min(1), v.vmMac]).optional(),
    'rolls',
    "Its MAC on the first network, or a list in the order of the pool's networks.",
  ),
});

export const pool = z.strictObject({
  replicas: key(
    v.number(z.int().min(0).max(MAX_REPLICAS)).prefault(0),
    'inPlace',
    'The size at first, and when this changes. Taking the key out leaves the size as it is.',
  ),
  standby: key(
    v.number(z.int().min(0).max(MAX_REPLICAS)).prefault(0),
    'inPlace',
    'Workers beyond the size that are kept booted and saved to disk, to join in seconds.',
  ),
  prePull: key(
    z
      .array(z.string().regex(/^[a-zA-Z0-9[][\w.:/@[\]-]*$/, 'expected the name of a container image'))
      .prefault([]),
    'inPlace',
    'Container images that a standby pulls before it is saved. An edit rebuilds the standbys.',
  ),
  autoscale: key(poolAutoscale.optional(), 'inPlace', 'Lets pods decide the size. Default: off.'),
  schedule: key(
    poolSchedule.prefault([]),
    'inPlace',
    "Sizes by the clock: up to 50 of `{cron, replicas, timeZone}`. The zone is the host's by default.",
  ),
  image: key(v.text.optional(), 'rolls', 'One of images. Default: the only one.'),
  networks: key(
    z.array(v.text).min(1).optional(),
    'rolls',
    "The first gives the Node's addresses. Default: the only one.",
  ),
  hosts: key(
    z.array(v.text).min(1).optional(),
    'rolls',
    'Where workers may run. Default: all that have its devices.',
  ),
  workers: key(
    z.record(v.dnsName, fixedSlot).prefault({}),
    'rolls',
    'Fixed addresses and MACs, by the name of the worker. A change rolls only that worker.',
  ),
  placement: key(
    v.oneOf('spread', 'pack').prefault('spread'),
    'inPlace',
    'For new workers: spread them over the hosts, or pack one host before the next.',
  ),
  machines: key(
    z.array(v.text).min(1).optional(),
    'rolls',
    'Makes it a pool of physical machines. cpus, memory and disk then only tell the autoscaler what to expect.',
  ),
  version: key(v.kubernetesVersion.optional(), 'rolls', 'Default: cluster.version.'),
  cpus: key(v.number(z.int().min(1).max(255)).prefault(2), 'rolls', 'Virtual CPUs for each worker.'),
  memory: key(v.size(16 * MiB).prefault('4GiB'), 'rolls', 'Memory for each worker.'),
  disk: key(v.size(MiB).prefault('20GiB'), 'rolls', 'The size of the thin root disk.'),
  ...poolHardware,
  labels: key(z.record(v.metadataKey, v.labelValue).prefault({}), 'inPlace', 'Node labels.'),
  annotations: key(
    z.record(v.metadataKey, z.string().max(16384)).prefault({}),
    'inPlace',
    'Node annotations.',
  ),
  taints: key(z.array(v.taint).prefault([]), 'inPlace', 'Node taints, as key=value:Effect.'),
  dnsNames: key(
    z.array(v.dnsNameOrWildcard).prefault([]),
    'inPlace',
    "Names in dns.zone, or wildcards such as `'*.apps'`, that point at all the pool's Ready workers.",
  ),
  firewall: key(firewall.optional(), 'inPlace', 'Filters what reaches its workers. Default: open.'),
  sshKeys: key(
    z.array(v.sshKey).prefault([]),
    'inPlace',
    "Public keys for the image's default user, besides the site's.",
  ),
  kubelet: key(kubeletSettings, 'rolls', "Fields of KubeletConfiguration, over the site's."),
  agent: key(
    z.record(z.string(), z.union([z.string(), z.number(), z.boolean(), z.array(z.string())])).prefault({}),
    'rolls',
    'Options for a k3s or RKE2 agent, as in its config.yaml.',
  ),
  snippets: key(
    z.array(v.snippet).prefault([]),
    'rolls',
    "Files that add to first boot, in the image's own format. One given as `{template: FILE}` has variables.",
  ),
  workerSnippets: key(
    z.record(v.dnsName, z.array(v.snippet)).prefault({}),
    'rolls',
    'More snippets, by the name of the one worker that gets them.',
  ),
  beforeJoin: key(
    z.array(v.command).prefault([]),
    'rolls',
    'Commands that must pass in the guest before it joins.',
  ),
  afterJoin: key(
    z.array(v.command).prefault([]),
    'rolls',
    'Commands to run in the guest once it has started to join.',
  ),
  joinTimeout: key(v.duration(SECOND).prefault('15m'), 'inPlace', 'From power-on until the Node registers.'),
  keepFailed: key(
    v.duration(0).prefault(0),
    'inPlace',
    'How long a worker that failed to join is left running, for a look inside.',
  ),
  shutdownTimeout: key(v.duration(0).prefault('60s'), 'inPlace', 'Then the power is cut.'),
  drain: drain.prefault({}),
  rollout: rollout.prefault({}),
  repair: repair.prefault({}),
});
