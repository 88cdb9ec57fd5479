import { z } from 'zod';
import { SNAPSHOT_REASONS } from './control-plane.ts';
import { scheduleResourceSchema } from './schedule.ts';

// What the HTTP API shows. Users' scripts depend on these fields: add, never rename or remove.

const timestamp = z.iso.datetime();
const count = z.number().int();

export const PHASES = [
  'Pending',
  'Provisioning',
  'Joining',
  'Ready',
  'NotReady',
  'Standby',
  'Draining',
  'Deleting',
  'Failed',
  'Unknown',
  'Updating',
] as const;

export const conditionSchema = z.object({
  type: z.string(),
  status: z.enum(['True', 'False', 'Unknown']),
  reason: z.string(),
  message: z.string(),
  since: timestamp,
});

const blockerSchema = z.object({
  worker: z.string(),
  kind: z.enum(['pod', 'budget', 'volume', 'hook']),
  name: z.string(),
  message: z.string(),
  since: timestamp,
});

export const stopBlockerSchema = blockerSchema.omit({ since: true });

export const workerResourceSchema = z.object({
  name: z.string(),
  id: z.string(),
  pool: z.string(),
  host: z.string(),
  phase: z.enum(PHASES),
  message: z.string().describe('What it is doing or waiting for, in one line; empty when all is well'),
  addresses: z.array(z.string()),
  fqdn: z.string().nullable(),
  providerID: z.string(),
  createdAt: timestamp,
  version: z.string().nullable().describe("Its kubelet's version"),
  image: z
    .string()
    .nullable()
    .optional()
    .describe("The config's name for it, or null if the config no longer has it"),
  imageDigest: z.string().optional().describe('Absent, like its size, until it has been given room'),
  cpus: count.optional(),
  memory: count.optional().describe('Bytes'),
  disk: count.optional().describe('Bytes'),
  macs: z.array(z.string()).optional(),
  protected: z.boolean(),
  standby: z.boolean().optional().describe("True while it is in its pool's reserve, parked or not"),
  outOfDate: z.array(z.string()).describe('The settings in which it differs from its pool'),
  certificateExpiry: timestamp.nullable(),
  blockers: z.array(blockerSchema).describe('What holds up its drain'),
  conditions: z.array(conditionSchema),
});

export const memberResourceSchema = workerResourceSchema
  .omit({ pool: true, protected: true, standby: true })
  .extend({
    version: z.string().nullable().describe('The Kubernetes version that its VM was made for'),
    outOfDate: z.array(z.string()).describe('Why it is to get a new VM'),
    certificateExpiry: timestamp.nullable().describe("Of its API server's certificate"),
    etcd: z.object({
      role: z.enum(['leader', 'voter', 'learner']).nullable().describe('Null while no quorum lists it'),
      healthy: z.boolean(),
      voted: z.boolean().describe('It has been a voter, so the cluster can be restored from its disk'),
      disk: z.string().describe('As `drover get disks` names it'),
      size: count.nullable().describe('Bytes in its database'),
    }),
    endpoint: z.boolean().describe("It holds the endpoint's address"),
  });

export const snapshotResourceSchema = z.object({
  name: z.string(),
  time: timestamp,
  reason: z.enum(SNAPSHOT_REASONS),
  version: z.string().describe('The Kubernetes version at which it is restored'),
  size: count.describe('Bytes'),
  locations: z.array(z.enum(['local', 's3'])),
  foreign: z.boolean().describe('It is of another cluster than this one'),
});

export const snapshotListSchema = z.object({
  items: z.array(snapshotResourceSchema),
  warnings: z.array(z.string()).describe('Why a location could not be listed'),
});

export const takenSnapshotSchema = snapshotResourceSchema.extend({
  warnings: z.array(z.string()).describe('Why it is not in S3 yet'),
});

export const restoreResourceSchema = z.object({
  from: z.string(),
  time: timestamp.nullable().describe('When the snapshot was taken; null for a disk'),
  version: z.string().describe('The Kubernetes version at which it is restored'),
  replaces: z.array(z.string()).describe('The members whose VMs go. Their etcd disks are kept'),
  warnings: z.array(z.string()),
});

export const controlPlaneResourceSchema = z.object({
  phase: z.enum([
    'Creating',
    'Ready',
    'Resizing',
    'Updating',
    'Upgrading',
    'Restoring',
    'Degraded',
    'Unknown',
  ]),
  message: z.string().describe('What it is doing or waiting for, in one line; empty when all is well'),
  endpoint: z.string(),
  version: z.string().nullable().describe('What every member and the add-ons have'),
  targetVersion: z.string().describe("The config's"),
  replicas: count.describe('The size asked for'),
  ready: count,
  quorum: z.boolean().nullable().describe('Null until the members have been asked'),
  leader: z.string().nullable(),
  lastSnapshot: timestamp.nullable(),
  sshUser: z.string().optional().describe('Who its sshKeys log in as, if that is known'),
  members: z.array(memberResourceSchema),
});

export const autoscaleResourceSchema = z.object({
  by: z.enum(['drover', 'cluster-autoscaler']),
  min: count,
  max: count,
  floor: count.describe('The autoscaler goes no lower now: min, or more while the schedule says so'),
});

export const poolResourceSchema = z.object({
  name: z.string(),
  replicas: count.describe('The size asked for'),
  ready: count,
  unknown: count.optional().describe('Workers that may be Ready, while the cluster cannot be seen'),
  current: count.describe(
    'Workers that exist, in any phase, but for standbys and those that are down with their host',
  ),
  upToDate: count,
  standby: z
    .object({ wanted: count, current: count, parked: count })
    .optional()
    .describe('Its reserve, if it has or wants one'),
  autoscale: autoscaleResourceSchema.optional().describe('Its limits, if it autoscales'),
  schedule: scheduleResourceSchema.optional(),
  paused: z.boolean(),
  strategy: z.enum(['replace', 'inPlace']).optional().describe('How its workers take a change'),
  image: z.string().nullable().describe('Null, like cpus and memory, for a pool that has left the config'),
  cpus: count.nullable(),
  memory: count.nullable().describe('Bytes for each worker'),
  sshUser: z.string().optional().describe('Who its sshKeys log in as, if that is known'),
  generation: count.describe('Grows with each change of size; the ETag'),
  blockers: z.array(blockerSchema),
  conditions: z.array(conditionSchema),
});

export const hostResourceSchema = z.object({
  name: z.string(),
  kind: z.enum(['hypervisor', 'machine']),
  state: z.enum(['active', 'stopped', 'evacuated', 'forgotten']).describe('As `drover host` has set it'),
  uri: z.string().describe('Empty for a machine'),
  poweredOn: z.boolean().optional().describe('Of a machine that can be reached'),
  reachable: z.boolean(),
  message: z.string(),
  accelerator: z.enum(['kvm', 'tcg']).nullable(),
  cpus: count.nullable(),
  workers: count,
  memory: z
    .object({ total: count, reserved: count, workers: count, foreign: count, free: count })
    .nullable()
    .describe('Bytes'),
  storage: z.object({ capacity: count, available: count, promised: count }).nullable().describe('Bytes'),
});

export const diskResourceSchema = z.object({
  name: z.string().describe('<worker>.<disk>'),
  worker: z.string().describe('The name that it belongs to, which need not have a worker now'),
  disk: z.string(),
  host: z.string(),
  storagePool: z.string(),
  volume: z.string(),
  size: count.describe('Bytes'),
  retained: z.boolean(),
  inUse: z.boolean().describe('By a worker, another domain or an overlay'),
  persistentVolumes: z.array(z.string()).describe('The bound ones that lie on it, if it is retained'),
});

const imageStateSchema = z.object({
  state: z
    .enum(['importing', 'present', 'failed', 'unknown', 'absent'])
    .describe('Unknown while the host cannot be reached; absent if no host has or needs it'),
  message: z.string().describe('How far it has come, or why it failed'),
});

export const imageResourceSchema = z.object({
  name: z.string().describe("The config's name for it, a bundle's name, or else the start of its digest"),
  kind: z.enum(['image', 'bundle', 'snapshot', 'unknown']),
  configured: z.boolean().describe('The config asks for it. Otherwise it is deleted once nothing needs it'),
  digest: z.string().nullable().describe('Null until the file has been read, or the bundle built'),
  size: count.nullable().describe('Bytes, as a VM sees it; null until a hypervisor has it'),
  ...imageStateSchema.shape,
  hosts: z.array(z.object({ name: z.string(), ...imageStateSchema.shape })),
  pools: z.array(z.string()).describe('Those whose new workers get it; control-plane stands for members'),
  workers: z.array(z.string()).describe('The workers and members that were made from it'),
});

export const journalResourceSchema = z.object({
  id: z.string().describe("The worker's or member's"),
  lines: z.array(z.string()).describe('As the guest wrote them; empty if none were read'),
});

export const componentResourceSchema = z.object({
  name: z.string(),
  kind: z.enum(['chart', 'objects']),
  state: z.enum(['Waiting', 'Installing', 'Installed', 'Foreign', 'Failed', 'Unmanaged']),
  version: z.string().nullable().describe('What the cluster has'),
  message: z.string(),
});

export const kubeconfigResourceSchema = z.object({
  kubeconfig: z.string().describe("The file's text, with its token or key"),
  expiresAt: timestamp,
});

export const eventResourceSchema = z.object({
  id: count,
  time: timestamp,
  type: z.enum(['Normal', 'Warning']),
  kind: z.enum(['worker', 'member', 'pool', 'host', 'image', 'component', 'system']),
  name: z.string().describe('What it is about'),
  reason: z.string(),
  message: z.string(),
});

const attentionItemSchema = z.object({
  kind: z.enum(['service', 'worker', 'member', 'pool', 'host', 'image', 'component', 'system']),
  name: z.string(),
  id: z.string().optional().describe("A worker's or member's"),
  state: z.enum(['down', 'failed', 'notReady', 'stuck', 'overdue', 'failing', 'paused']),
  reason: z.string(),
  message: z.string(),
  since: timestamp,
});

export const eventListSchema = z.object({
  items: z.array(eventResourceSchema),
  more: z
    .boolean()
    .describe('More events match: newer ones if the request has `after`, and otherwise older ones'),
  prunedThrough: count
    .optional()
    .describe(
      'Present if some events after the id in `after` are no longer kept: the id of the last of them',
    ),
});

export const statusResourceSchema = z.object({
  name: z.string(),
  version: z.string(),
  startedAt: timestamp,
  healthy: z.boolean().describe('Whether the verdict is healthy'),
  verdict: z.enum(['healthy', 'attention', 'unknown']).describe('Unknown while drover is still connecting'),
  attention: z.array(attentionItemSchema).describe('What needs attention, causes before their effects'),
  services: z.array(
    z.object({
      kind: z.enum(['libvirt', 'power', 'cluster', 'dns']),
      name: z.string(),
      ok: z.boolean(),
      connecting: z.boolean().describe('The first attempt has not ended, so it is neither ok nor down'),
      message: z.string(),
    }),
  ),
  controlPlane: controlPlaneResourceSchema.optional().describe('Only if drover runs it'),
  pools: z.array(poolResourceSchema),
  components: z.array(componentResourceSchema).optional(),
  warnings: z.array(z.object({ reason: z.string(), message: z.string() })),
  earliestCertificateExpiry: z.object({ node: z.string(), time: timestamp }).nullable(),
});

export const joinTokenResourceSchema = z.object({
  token: z.string(),
  endpoint: z.string(),
  caCertHash: z.string().describe("sha256 of the CA's public key, as kubeadm takes it"),
  rotatesAt: timestamp,
  expiresAt: timestamp,
});

/** RFC 9457, with `reason` added. */
export const problemSchema = z.object({
  type: z.string(),
  title: z.string(),
  status: z.number().int(),
  detail: z.string().describe('The cause, and what to do about it'),
  reason: z.string().describe('A stable CamelCase name for the cause'),
});

export type ProblemDetails = z.infer<typeof problemSchema>;

export type Phase = (typeof PHASES)[number];
export type Condition = z.infer<typeof conditionSchema>;
export type StopBlocker = z.infer<typeof stopBlockerSchema>;
export type Blocker = z.infer<typeof blockerSchema>;
export type WorkerResource = z.infer<typeof workerResourceSchema>;
export type PoolResource = z.infer<typeof poolResourceSchema>;
export type HostResource = z.infer<typeof hostResourceSchema>;
export type DiskResource = z.infer<typeof diskResourceSchema>;
export type ImageResource = z.infer<typeof imageResourceSchema>;
export type JournalResource = z.infer<typeof journalResourceSchema>;
export type EventList = z.infer<typeof eventListSchema>;
export type EventResource = z.infer<typeof eventResourceSchema>;
export type StatusResource = z.infer<typeof statusResourceSchema>;
export type AttentionItem = z.infer<typeof attentionItemSchema>;
export type JoinTokenResource = z.infer<typeof joinTokenResourceSchema>;
export type ComponentResource = z.infer<typeof componentResourceSchema>;
export type KubeconfigResource = z.infer<typeof kubeconfigResourceSchema>;
export type MemberResource = z.infer<typeof memberResourceSchema>;
export type ControlPlaneResource = z.infer<typeof controlPlaneResourceSchema>;
export type SnapshotResource = z.infer<typeof snapshotResourceSchema>;
export type SnapshotList = z.infer<typeof snapshotListSchema>;
export type TakenSnapshot = z.infer<typeof takenSnapshotSchema>;
export type RestoreResource = z.infer<typeof restoreResourceSchema>;
