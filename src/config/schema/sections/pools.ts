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
    'Force a drain once drain.timeout has passed. A pinned PersistentVolume still blocks it.',
  ),
  timeout: key(
    v.duration(SECOND).prefault('10m'),
    'inPlace',
    'How long a drain may take before drover flags it.',
  ),
  detachTimeout: key(
    v.duration(0).prefault('5m'),
    'inPlace',
    "How long drover waits for a drained Node's volumes to detach before it stops the VM anyway.",
  ),
  evictUnmanaged: key(
    z.boolean().prefault(false),
    'inPlace',
    'Also evict pods that have no controller to recreate them.',
  ),
});

const rollout = z.strictObject({
  strategy: key(
    v.oneOf('replace', 'inPlace').prefault('replace'),
    'inPlace',
    'replace makes new VMs. inPlace restarts the same VM for a change of cpus, memory, disk sizes, resolvers, routes, kubelet or version.',
  ),
  trigger: key(
    v.oneOf('auto', 'manual').prefault('auto'),
    'inPlace',
    'auto rolls the pool as soon as it changes. manual waits for `drover roll`.',
  ),
  maxSurge: key(
    v.number(z.int().min(0)).prefault(1),
    'inPlace',
    'How many extra workers a roll may add. The default is 0 with retained disks, fixed workers, devices or machines.',
  ),
  maxUnavailable: key(
    v.number(z.int().min(0)).prefault(0),
    'inPlace',
    'How many workers may be missing during a roll. The default is 1 with retained disks, fixed workers, devices or machines.',
  ),
  minReady: key(
    v.duration(0).prefault('30s'),
    'inPlace',
    'How long a new worker must stay Ready before the roll goes on.',
  ),
  beforeDelete: key(
    v.command.optional(),
    'inPlace',
    'A command that must exit 0 before each old worker goes: a list of arguments, or a line for sh.',
  ),
});

const repair = z.strictObject({
  after: key(
    v.duration(SECOND).prefault('5m'),
    'inPlace',
    'How long a Node must be NotReady before drover reboots it, and again before drover replaces it.',
  ),
  action: key(
    v.oneOf('none', 'reboot', 'replace').prefault('replace'),
    'inPlace',
    'The most that repair may do: none, reboot or replace.',
  ),
});

const fixedSlot = z.strictObject({
  addresses: key(
    z.array(v.address).prefault([]),
    'rolls',
    "The worker's addresses: at most one IPv4 and one IPv6 on each network. They may lie outside the ranges.",
  ),
  mac: key(
    z.union([z.array(v.vmMac).min(1), v.vmMac]).optional(),
    'rolls',
    "The worker's MAC on the first network, or a list of MACs in the order of the pool's networks.",
  ),
});

export const pool = z.strictObject({
  replicas: key(
    v.number(z.int().min(0).max(MAX_REPLICAS)).prefault(0),
    'inPlace',
    "The pool's first size. Editing this value sets the size again, and removing the key leaves the size as it is.",
  ),
  standby: key(
    v.number(z.int().min(0).max(MAX_REPLICAS)).prefault(0),
    'inPlace',
    'How many extra workers to keep booted and saved to disk, so that they can join in seconds.',
  ),
  prePull: key(
    z
      .array(z.string().regex(/^[a-zA-Z0-9[][\w.:/@[\]-]*$/, 'expected the name of a container image'))
      .prefault([]),
    'inPlace',
    'Container images that a standby pulls before it is saved. An edit rebuilds the standbys.',
  ),
  autoscale: key(
    poolAutoscale.optional(),
    'inPlace',
    'Grow and shrink the pool to fit the pods. Default: off.',
  ),
  schedule: key(
    poolSchedule.prefault([]),
    'inPlace',
    "Sizes to set at given times: up to 50 entries of `{cron, replicas, timeZone}`. The default zone is the host's.",
  ),
  image: key(
    v.text.optional(),
    'rolls',
    'The name of an entry in `images`. It may be left out if there is only one.',
  ),
  networks: key(
    z.array(v.text).min(1).optional(),
    'rolls',
    "Names of entries in `networks`. The Node's addresses are on the first. Default: the only network.",
  ),
  hosts: key(
    z.array(v.text).min(1).optional(),
    'rolls',
    "The hosts that the pool's workers may run on. Default: all that have the pool's devices.",
  ),
  workers: key(
    z.record(v.dnsName, fixedSlot).prefault({}),
    'rolls',
    'Fixed addresses and MACs, by the name of the worker. A change rolls only that worker.',
  ),
  placement: key(
    v.oneOf('spread', 'pack').prefault('spread'),
    'inPlace',
    'Where new workers go: `spread` shares them among the hosts, and `pack` fills one host before the next.',
  ),
  machines: key(
    z.array(v.text).min(1).optional(),
    'rolls',
    'The physical machines that make up the pool. cpus, memory and disk then only tell the autoscaler what to expect.',
  ),
  version: key(
    v.kubernetesVersion.optional(),
    'rolls',
    "The pool's Kubernetes version. Default: cluster.version.",
  ),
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
  firewall: key(
    firewall.optional(),
    'inPlace',
    "Limits the traffic that reaches the pool's workers. Default: no firewall.",
  ),
  sshKeys: key(
    z.array(v.sshKey).prefault([]),
    'inPlace',
    "Public SSH keys for the image's default user, in addition to site.sshKeys.",
  ),
  kubelet: key(kubeletSettings, 'rolls', 'Fields of KubeletConfiguration, which override site.kubelet.'),
  agent: key(
    z.record(z.string(), z.union([z.string(), z.number(), z.boolean(), z.array(z.string())])).prefault({}),
    'rolls',
    'Options for a k3s or RKE2 agent, as in its config.yaml.',
  ),
  snippets: key(
    z.array(v.snippet).prefault([]),
    'rolls',
    'Files of cloud-init or Ignition config to add to first boot. A file given as `{template: FILE}` can use variables.',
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
  joinTimeout: key(
    v.duration(SECOND).prefault('15m'),
    'inPlace',
    'How long a worker may take from power-on until its Node registers.',
  ),
  keepFailed: key(
    v.duration(0).prefault(0),
    'inPlace',
    'How long to leave a worker running after it fails to join, so that you can log in to it.',
  ),
  shutdownTimeout: key(
    v.duration(0).prefault('60s'),
    'inPlace',
    'How long a shutdown may take before drover cuts the power.',
  ),
  drain: drain.prefault({}),
  rollout: rollout.prefault({}),
  repair: repair.prefault({}),
});
