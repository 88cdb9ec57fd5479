import { z } from 'zod';
import { GiB, MINUTE } from '../../../common/units.ts';
import { key } from '../key.ts';
import * as v from '../value-types.ts';
import { pool } from './pools.ts';

const args = (program: string): z.ZodPrefault<z.ZodType<Record<string, string>>> =>
  key(
    z
      .record(
        z
          .string()
          .regex(/^[a-z][a-z0-9-]*$/, 'expected the name of a flag without its dashes, such as event-ttl'),
        z
          .union([z.string().regex(/^\P{Cc}*$/u, 'expected one line of text'), z.number(), z.boolean()])
          .transform(String),
      )
      .prefault({}),
    'rolls',
    `More flags for ${program}, by name.`,
  );

const oidc = z.strictObject({
  issuer: key(
    // Not normalised: it must match the tokens' `iss` to the letter, a trailing slash included.
    v.parsed('an https:// URL with no user, query or fragment', (text) =>
      /^https:\/\/[^\s?#@]+$/.test(text) && URL.canParse(text) ? text : undefined,
    ),
    'rolls',
    "The issuer's URL, exactly as its tokens give it.",
  ),
  clientId: key(v.text, 'rolls', 'The audience that tokens must have.'),
  usernameClaim: key(v.text.optional(), 'rolls', 'The claim that names the user. Default: sub.'),
  groupsClaim: key(v.text.optional(), 'rolls', "The claim that lists the user's groups. Default: none."),
  caFile: key(
    v.text.optional(),
    'rolls',
    "The CA of the issuer's certificate. Default: those that members trust.",
  ),
});

const apiServer = z.strictObject({
  sans: key(
    z.array(v.hostName).prefault([]),
    'rolls',
    "More names and addresses for the API server's certificate.",
  ),
  args: args('kube-apiserver'),
  oidc: key(oidc.optional(), 'rolls', 'Accept the tokens of an OpenID Connect issuer.'),
  auditPolicyFile: key(v.text.optional(), 'rolls', 'An audit policy. Each member keeps its own log.'),
  allowFrom: key(
    z.array(v.subnetOrAddress).optional(),
    'rolls',
    "The subnets that may connect, besides the cluster's own machines and drover. Default: anyone.",
  ),
});

const etcd = z.strictObject({
  args: args('etcd'),
  disk: key(
    v.size(GiB).prefault('8GiB'),
    'rolls',
    "The size of each member's thin etcd disk. It never shrinks.",
  ),
  storagePool: key(
    v.libvirtName.optional(),
    'rolls',
    "An existing libvirt storage pool for the etcd disk. Default: the host's storagePool.",
  ),
});

const s3 = z.strictObject({
  endpoint: key(v.webUrl, 'inPlace', "The server's URL."),
  bucket: key(v.libvirtName, 'inPlace', 'The bucket, which must already exist.'),
  folder: key(v.text.optional(), 'inPlace', "A folder in the bucket. Default: the installation's name."),
  region: key(v.libvirtName.prefault('us-east-1'), 'inPlace', 'The region that requests are signed for.'),
  credentialsFile: key(v.text, 'inPlace', 'A file with aws_access_key_id and aws_secret_access_key.'),
  caFile: key(v.text.optional(), 'inPlace', "The CA of the server's certificate."),
  passphraseFile: key(
    v.text,
    'inPlace',
    'A one-line file with the passphrase that encrypts the uploads. Keep a copy elsewhere.',
  ),
});

const snapshots = z.strictObject({
  every: key(v.duration(MINUTE).prefault('12h'), 'inPlace', 'How often etcd is backed up.'),
  keep: key(
    v.number(z.int().min(1).max(1000)).prefault(5),
    'inPlace',
    'How many snapshots of each kind drover keeps, on the host and in S3.',
  ),
  s3: key(s3.optional(), 'inPlace', 'An S3 bucket that gets an encrypted copy of each snapshot.'),
});

const { shape } = pool;

export const controlPlane = z.strictObject({
  replicas: key(
    v
      .number(z.int())
      .refine((count) => [1, 3, 5].includes(count), 'must be 1, 3 or 5, since etcd needs a majority')
      .prefault(1),
    'inPlace',
    'How many members there are: 1, 3 or 5. Taking the key out leaves the size as it is.',
  ),
  address: key(
    v.address,
    'refused',
    "The API's endpoint, on port 6443: a free address outside the network's ranges.",
  ),
  dnsName: key(v.dnsName.optional(), 'rolls', "A name in dns.zone for the API's address."),
  schedulable: key(z.boolean().prefault(false), 'inPlace', 'Let ordinary pods run on members.'),
  image: shape.image,
  networks: key(
    shape.networks,
    'rolls',
    "Names of entries in `networks`. The members' addresses and the endpoint are on the first. Default: the only network.",
  ),
  hosts: key(shape.hosts, 'rolls', 'The hosts that members are spread over. Default: all.'),
  cpus: key(shape.cpus, 'rolls', 'Virtual CPUs for each member.'),
  memory: key(shape.memory, 'rolls', 'Memory for each member.'),
  disk: shape.disk,
  labels: shape.labels,
  taints: shape.taints,
  sshKeys: shape.sshKeys,
  kubelet: shape.kubelet,
  snippets: shape.snippets,
  joinTimeout: key(shape.joinTimeout, 'inPlace', 'How long a member may take from power-on until it serves.'),
  shutdownTimeout: shape.shutdownTimeout,
  minReady: key(
    v.duration(0).prefault('30s'),
    'inPlace',
    'How long all members must have served before one is replaced.',
  ),
  drain: shape.drain,
  repair: shape.repair,
  apiServer: apiServer.prefault({}),
  controllerManager: z.strictObject({ args: args('kube-controller-manager') }).prefault({}),
  scheduler: z.strictObject({ args: args('kube-scheduler') }).prefault({}),
  etcd: etcd.prefault({}),
  server: key(shape.agent, 'rolls', 'Options for a k3s or RKE2 server, as in its config.yaml.'),
  snapshots: snapshots.prefault({}),
});
