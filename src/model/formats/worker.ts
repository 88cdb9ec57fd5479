import { z } from 'zod';

// These schemas are a stored format, in SQLite and in domain marks: add optional fields, change none.

const time = z.number();

const nicSchema = z.object({
  /** The config's name for the network. */
  network: z.string(),
  /** Kept here so that a reservation can be released after the network has left the config. */
  link: z.object({ kind: z.enum(['bridge', 'network']), name: z.string() }),
  mac: z.string(),
  /** Canonical, IPv4 first. */
  addresses: z.array(z.string()),
  /** Its guest asks a DHCP server. The first NIC's `addresses` then has the lease, once drover has confirmed it. */
  dhcp: z.literal(true).optional(),
});

/** A worker's name, host and addresses, which can outlast the instance that fills the slot. */
export const slotSchema = z.object({
  name: z.string(),
  pool: z.string(),
  host: z.string(),
  /** No trailing dot. Null when the worker was made without DNS. */
  fqdn: z.string().nullable(),
  /** The first gives the Node its addresses. */
  nics: z.array(nicSchema),
});

const dataDiskSchema = z.object({
  name: z.string(),
  /** Bytes. */
  size: z.number(),
  /** Defaults to the host's storage pool. */
  storagePool: z.string().optional(),
  mount: z.string().optional(),
  /** It belongs to the slot's name, not to the instance. */
  retain: z.boolean(),
});

const specSchema = z.object({
  cpus: z.number(),
  /** Bytes, as is `disk`. */
  memory: z.number(),
  disk: z.number(),
  firmware: z.enum(['bios', 'uefi']),
  /** Absent for cloud-init. */
  flavor: z.enum(['fedora-coreos', 'flatcar']).optional(),
  /** `sha256:<hex>` or `sha512:<hex>` of the image's source, before decompression. */
  imageDigest: z.string(),
  /** Of its bundle, if its image has `install: bundle`. */
  bundleDigest: z.string().optional(),
  /** More base volumes that it reads at first boot, by the serial number of their disks. */
  attachments: z.record(z.string(), z.string()).optional(),
  /** The Kubernetes version that the worker was made for. */
  version: z.string(),
  /** A fingerprint of each setting that rolls the pool, by config key. */
  inputs: z.record(z.string(), z.string()),
  /** The keys of `inputs` that the user had left to drover's defaults. */
  defaulted: z.array(z.string()),
  /** The labels and taints (`key:effect`) that its kubelet may register with, which drover must be able to undo. */
  registers: z.object({ labels: z.array(z.string()), taints: z.array(z.string()) }).optional(),
  dataDisks: z.array(dataDiskSchema).optional(),
  shares: z.array(z.object({ name: z.string(), source: z.string(), readOnly: z.boolean() })).optional(),
  /** The host devices that are passed through, with their PCI addresses. */
  devices: z.array(z.object({ name: z.string(), addresses: z.array(z.string()) })).optional(),
  /** Its guest has drover's agent. */
  agent: z.boolean().optional(),
  /** By network. */
  mtus: z.record(z.string(), z.number()).optional(),
  /**
   * Set if its first boot waits to be woken. Fingerprints of the settings that rebuild a standby but roll
   * no worker.
   */
  standby: z.record(z.string(), z.string()).optional(),
});

const removalSchema = z.object({
  at: time,
  cause: z.enum(['scaleDown', 'request', 'roll', 'repair', 'failed', 'lost', 'nameTaken']),
  force: z.boolean(),
  /**
   * `draining` can be cancelled. `deleting` cannot, but goes back to draining if the worker turns out to be
   * in use.
   */
  stage: z.enum(['draining', 'deleting']),
  /** It was deleted by name, and its pool shrinks instead of replacing it. */
  shrinks: z.boolean().optional(),
  /** The autoscaler chose it, and keeps it after all if it turns out to be needed. */
  unneeded: z.boolean().optional(),
});

const failureSchema = z.object({ at: time, reason: z.string(), message: z.string() });

/** A drained restart of the same VM: a change in place or, with no `settings`, a reboot. */
const updateSchema = z.object({
  at: time,
  stage: z.enum(['draining', 'stopping', 'applying', 'verifying']),
  /** When the stage began. */
  since: time,
  /** The config keys that it changes. */
  settings: z.array(z.string()),
  /** It is not drained. */
  force: z.boolean().optional(),
  /** The spec to go back to. It is set once the worker's own `spec` is the new one. */
  from: specSchema.optional(),
  /** Whether the guest's files have been changed, if they need to be. */
  guest: z.enum(['due', 'done']).optional(),
  /** The last boot that its Node reported before it was stopped. */
  bootId: z.string().optional(),
  /** It is being put back. Its `spec` is the old one again, and `from` the one that was given up. */
  undoing: z.boolean().optional(),
});

/** Where the first member of an etcd cluster gets its data. Every later one gets them from its peers. */
export const originSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('new') }),
  z.object({ kind: z.literal('snapshot'), name: z.string(), path: z.string(), digest: z.string() }),
  z.object({ kind: z.literal('disk'), member: z.string(), disk: z.string() }),
]);

/** What a member of the control plane has beyond a worker's fields. */
export const membershipSchema = z.object({
  /** The cluster's id. */
  cluster: z.uuid(),
  /** When its etcd cluster was founded or restored. A restore supersedes every member of an earlier epoch. */
  epoch: time,
  /** Takes the place of the instance's UUID in its Node's providerID, so that the Node outlasts the instance. */
  nodeId: z.uuid(),
  /** The name of its retained etcd disk. No name is used twice, so a blank disk never passes for a lost one. */
  disk: z.string(),
  /** Kept until its etcd has been seen to serve. */
  origin: originSchema.optional(),
  /** Its disk has been made, and from then on may hold data. */
  hasDisk: z.boolean().optional(),
  /** etcd has listed it as a voter. */
  voted: z.boolean().optional(),
  /** Another member is to take its place, on a host that has fewer. */
  move: z.boolean().optional(),
  /** Its instances in a row that were given up because they did not serve. */
  failures: z.number().int().optional(),
  /** This instance applies kube-proxy and CoreDNS at its version. */
  addons: z.boolean().optional(),
  /** A fingerprint of the subnets from which this instance takes connections. */
  allowed: z.string().optional(),
  /** This instance's root disk outlives it, since pods may have left data there. */
  keepRoot: z.boolean().optional(),
  /** The user asked for its replacement while its etcd was unwell, so it may be stopped with no proof of quorum. */
  overruled: z.boolean().optional(),
});

/** What a domain's mark holds of its worker: enough to rebuild the record. */
export const markFieldsSchema = z.object({
  /** The domain's UUID. */
  id: z.uuid(),
  /** Grows with each change to a marked field, so that the newer of mark and record can be told. */
  revision: z.number().int(),
  createdAt: time,
  tokenId: z.string(),
  spec: specSchema,
  /** `member` keeps a drover that knows no control planes from taking one for a worker. */
  role: z.enum(['active', 'standby', 'member']),
  member: membershipSchema.optional(),
  /** When it was activated, if it was a parked standby then. */
  wokenAt: time.optional(),
  /** It was made for a worker that was down with its host, and is the first to go when that one is back. */
  standIn: z.boolean().optional(),
  protected: z.boolean(),
  /** A user asked for it to be replaced. */
  replace: z.union([z.boolean(), z.literal('ifOutOfDate')]),
  /** When its Node was first seen. */
  joinedAt: time.nullable(),
  removal: removalSchema.nullable(),
  update: updateSchema.optional(),
  /** It halts its pool's changes in place for as long as the config's fingerprint is `target`. */
  updateFailure: failureSchema.extend({ target: z.string() }).optional(),
  /** With `inTurn`, the reboot waits until the rest of its pool is Ready. */
  rebootRequest: z.enum(['inTurn', 'drained', 'forced']).optional(),
  /** A fingerprint of the SSH keys that its guest is known to have. */
  sshKeys: z.string().optional(),
});

/** The VM or physical machine that fills a slot. */
export const instanceSchema = markFieldsSchema.extend({
  /** Null while it waits for room; nothing outside is touched until then. */
  spec: specSchema.nullable(),
  /** Erased once the worker has joined or failed. */
  tokenSecret: z.string().nullable(),
  /** When its volumes, records and token were all in place. From then on its disk holds data. */
  provisionedAt: time.nullable(),
  poweredOnAt: time.nullable(),
  /** When its Node was first Ready. */
  readyAt: time.optional(),
  failure: failureSchema.nullable(),
  /** The end of its journal when it failed to join. It may hold secrets. */
  journal: z.array(z.string()).optional(),
  /** Since when it has been down with its host, and has not counted towards its pool's size. */
  absent: time.optional(),
  /** Of the pods that ignore a cordon, the UIDs of those that the drain which began `at` evicts. */
  evictOnce: z.object({ at: time, pods: z.array(z.string()) }).optional(),
  /** A reboot to repair it. Kept until it is Ready again. */
  reboot: z.object({ at: time, stage: z.enum(['stopping', 'done']) }).optional(),
});

export type Nic = z.infer<typeof nicSchema>;
export type DataDisk = z.infer<typeof dataDiskSchema>;
export type Slot = z.infer<typeof slotSchema>;
export type WorkerSpec = z.infer<typeof specSchema>;
export type Update = z.infer<typeof updateSchema>;
export type Removal = z.infer<typeof removalSchema>;
export type Worker = z.infer<typeof instanceSchema> & { slot: Slot };
/** A worker that has been given room on its host. */
export type AdmittedWorker = Worker & { spec: WorkerSpec };

export type Origin = z.infer<typeof originSchema>;
export type Membership = z.infer<typeof membershipSchema>;

/** A member of the control plane. Its VM is recorded as a worker's is. */
export type Member = Worker & { member: Membership };

export function isMember<T extends Pick<Worker, 'member'>>(vm: T): vm is T & Pick<Member, 'member'> {
  return vm.member !== undefined;
}

/** The id in the providerID of its Node. */
export function nodeIdOf({ id, member }: Pick<Worker, 'id' | 'member'>): string {
  return member?.nodeId ?? id;
}

/** The digests of the base volumes that it needs. */
export function baseVolumesOf({ imageDigest, bundleDigest, attachments = {} }: WorkerSpec): string[] {
  return [imageDigest, ...(bundleDigest ? [bundleDigest] : []), ...Object.values(attachments)];
}

export function isAdmitted<T extends Worker>(worker: T): worker is T & AdmittedWorker {
  return worker.spec !== null;
}

/** A standby does not count towards its pool's size. */
export function isStandby({ role }: Pick<Worker, 'role'>): boolean {
  return role === 'standby';
}

const PROVIDER_ID_PREFIX = 'drover://';

export function providerIdOf(id: string): string {
  return PROVIDER_ID_PREFIX + id;
}

/** The addresses of the worker's Node and DNS name. */
export function nodeAddresses(slot: Slot): string[] {
  return slot.nics[0]?.addresses ?? [];
}

/** Its Node's address comes from a DHCP server. */
export function isLeased(slot: Slot): boolean {
  return slot.nics[0]?.dhcp === true;
}

/** The NICs whose addresses drover chooses. */
export function staticNics({ nics }: Slot): Nic[] {
  return nics.filter(({ dhcp }) => !dhcp);
}

export function allAddresses(slot: Slot): string[] {
  // Each pass calls this several times for each worker, and flatMap is slow.
  const addresses: string[] = [];
  for (const nic of slot.nics) addresses.push(...nic.addresses);
  return addresses;
}
