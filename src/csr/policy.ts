import { Fault } from '../common/fault.ts';
import { canonicalIp } from '../common/ip.ts';
import { DAY, SECOND } from '../common/units.ts';
import {
  CLIENT_SIGNER,
  NODE_USER,
  NODES_GROUP,
  SERVING_SIGNER,
  TOKEN_USER,
  tokenGroup,
} from '../model/kubernetes/tls-bootstrap.ts';
import type { CsrAllowlist, CsrDecision, NodeIdentity, NodeView } from '../model/ports/cluster.ts';
import { type CsrContents, type CsrField, parseCsr } from './pkcs10.ts';

/** The controller manager's default of a year, with some slack. */
const MAX_LIFETIME_DAYS = 367;

/** Who created a CSR, as authenticated by the API server, and for which signer. */
export interface CsrOrigin {
  username: string;
  groups: readonly string[];
  signerName: string;
}

export interface CsrRequest extends CsrOrigin {
  name: string;
  usages: readonly string[];
  pem: string;
  /** Absent leaves the lifetime to the signer, as a kubelet does. */
  expirationSeconds?: number;
}

export interface CsrPolicyContext {
  installation: string;
  allowlist: CsrAllowlist;
  nodes: ReadonlyMap<string, Pick<NodeView, 'providerID'>>;
}

type Requester =
  { by: 'node' | 'workerToken'; identity: NodeIdentity } | { by: 'sharedToken'; identity: null };

/** Null leaves the request pending: it is somebody else's, or not yet known to be drover's or true. */
export function decide(request: CsrRequest, context: CsrPolicyContext): CsrDecision | null {
  const requester = requesterOf(request, context);
  if (!requester) return null;
  const kind = kindOf(request);
  const decision = { request: request.name, node: requester.identity?.name ?? null, kind };
  try {
    if (requester.by !== 'node' && request.signerName !== CLIENT_SIGNER) {
      throw new Fault('WrongSigner', `a join token may not ask the signer ${quote(request.signerName)}`);
    }
    const contents = parseCsr(request.pem);
    const name = nodeNameIn(contents.subject);
    const identity = requester.identity ?? knownNode(name, context.allowlist);
    decision.node = identity.name;
    if (name !== identity.name)
      throw new Fault('WrongName', `${identity.name} asked for the name ${quote(name)}`);
    if (requester.by !== 'node') checkMayJoin(identity, context);
    checkUsages(request.usages, kind);
    checkLifetime(request);
    if (kind === 'serving' && awaitsLease(contents, identity)) return null;
    checkExtensions(contents, kind, identity);
    const message = `${kind} certificate for ${name}, which matches drover's inventory`;
    return { ...decision, approved: true, reason: 'DroverApproved', message };
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    return { ...decision, approved: false, reason: error.reason, message: error.message };
  }
}

export function kindOf({ signerName }: CsrOrigin): CsrDecision['kind'] {
  return signerName === SERVING_SIGNER ? 'serving' : 'client';
}

/** Whether the CSR could be drover's to decide, judging only by its user, groups and signer. */
export function mayBeOurs({ username, groups, signerName }: CsrOrigin, installation: string): boolean {
  if (username.startsWith(TOKEN_USER)) return groups.includes(tokenGroup(installation));
  // Network plugins create CSRs for other signers in a node's name, and have approvers of their own.
  const kubeletSigner = signerName === CLIENT_SIGNER || signerName === SERVING_SIGNER;
  return username.startsWith(NODE_USER) && groups.includes(NODES_GROUP) && kubeletSigner;
}

/** Whether `node` is in the allowlist, and the CSR's creator may request a certificate for it. */
export function mayRequestFor(origin: CsrOrigin, node: string, context: CsrPolicyContext): boolean {
  const requester = requesterOf(origin, context);
  if (requester?.by !== 'sharedToken') return requester?.identity.name === node;
  return context.allowlist.identities.some(({ name, worker }) => name === node && !worker);
}

function requesterOf(
  origin: CsrOrigin,
  { installation, allowlist, nodes }: CsrPolicyContext,
): Requester | null {
  if (!mayBeOurs(origin, installation)) return null;
  if (origin.username.startsWith(TOKEN_USER)) {
    const id = origin.username.slice(TOKEN_USER.length);
    const identity = allowlist.identities.find(({ worker }) => worker?.tokenId === id);
    if (identity) return { by: 'workerToken', identity };
    return allowlist.sharedTokenIds.includes(id) ? { by: 'sharedToken', identity: null } : null;
  }
  const requesterName = origin.username.slice(NODE_USER.length);
  const node = nodes.get(requesterName);
  // A worker registers with its providerID, so a Node with none or with another is not that worker.
  const identity = allowlist.identities.find(
    ({ name, worker }) =>
      name === requesterName && (!worker || !node || node.providerID === worker.providerID),
  );
  return identity ? { by: 'node', identity } : null;
}

function nodeNameIn(subject: CsrField[]): string {
  const name = subject.find(({ kind }) => kind === 'CN')?.value ?? '';
  const hasNodesGroup = subject.some(({ kind, value }) => kind === 'O' && value === NODES_GROUP);
  if (subject.length === 2 && hasNodesGroup && name.startsWith(NODE_USER))
    return name.slice(NODE_USER.length);
  const given = subject.map(({ kind, value }) => `${kind}=${value}`).join(', ');
  throw new Fault(
    'WrongSubject',
    `the subject is ${quote(given)}, not O=${NODES_GROUP}, CN=${NODE_USER}<name>`,
  );
}

function knownNode(wanted: string, { identities }: CsrAllowlist): NodeIdentity {
  const identity = identities.find(({ name, worker }) => name === wanted && !worker);
  if (identity) return identity;
  throw new Fault(
    'UnknownNode',
    `the shared token asked for ${quote(wanted)}, which is not in bootstrap.knownNodes`,
  );
}

function checkMayJoin({ name, worker }: NodeIdentity, { nodes }: CsrPolicyContext): void {
  const node = nodes.get(name);
  if (worker?.leaving) throw new Fault('WorkerLeaving', `${name} is being removed`);
  if (worker && (worker.joined || node?.providerID === worker.providerID)) {
    throw new Fault(
      'AlreadyJoined',
      `${name} has joined, so it must renew with its certificate, not its token`,
    );
  }
  if (!node) return;
  const advice = worker ? "is not this worker's" : 'must be deleted before the machine can join again';
  throw new Fault('NodeExists', `a Node named ${name} exists, and ${advice}`);
}

function checkUsages(usages: readonly string[], kind: CsrDecision['kind']): void {
  const needed = ['digital signature', kind === 'client' ? 'client auth' : 'server auth'];
  const extra = usages.find((usage) => usage !== 'key encipherment' && !needed.includes(usage));
  if (extra !== undefined)
    throw new Fault('WrongUsages', `a ${kind} certificate may not have the usage ${quote(extra)}`);
  const missing = needed.find((usage) => !usages.includes(usage));
  if (missing) throw new Fault('WrongUsages', `a ${kind} certificate needs the usage ${quote(missing)}`);
}

/** A certificate cannot be revoked, and not every signer shortens what it is asked for. */
function checkLifetime({ expirationSeconds = 0 }: CsrRequest): void {
  if (expirationSeconds * SECOND <= MAX_LIFETIME_DAYS * DAY) return;
  throw new Fault(
    'LifetimeTooLong',
    `expirationSeconds is ${expirationSeconds}, which is more than ${MAX_LIFETIME_DAYS} days`,
  );
}

/** A kubelet asks as soon as it has a new lease, which drover has yet to confirm. If it never can, the worker says why. */
function awaitsLease({ altNames }: CsrContents, identity: NodeIdentity): boolean {
  const foreign = altNames.filter((altName) => !isOwn(altName, identity));
  return identity.leased === true && foreign.length === 1 && foreign[0]?.kind === 'iPAddress';
}

function checkExtensions(
  { altNames, extras }: CsrContents,
  kind: CsrDecision['kind'],
  identity: NodeIdentity,
): void {
  if (extras[0]) throw new Fault('ForbiddenExtension', `the request may not carry ${quote(extras[0])}`);
  const foreign = altNames.find((altName) => kind === 'client' || !isOwn(altName, identity));
  if (foreign) {
    const own = [...identity.dnsNames, ...identity.addresses].join(', ');
    const rule = kind === 'client' ? 'a client certificate has none' : `${identity.name} has only ${own}`;
    throw new Fault(
      'ForeignAltName',
      `the request asks for ${foreign.kind} ${quote(foreign.value)}, but ${rule}`,
    );
  }
  if (kind === 'serving' && altNames.length === 0) {
    throw new Fault('NoAltName', 'a serving certificate needs a DNS name or an address');
  }
}

function isOwn({ kind, value }: CsrField, { dnsNames, addresses }: NodeIdentity): boolean {
  if (kind === 'dNSName') return dnsNames.some((name) => normalizeDnsName(name) === normalizeDnsName(value));
  const address = kind === 'iPAddress' ? canonicalIp(value) : undefined;
  return address !== undefined && addresses.some((own) => canonicalIp(own) === address);
}

function normalizeDnsName(name: string): string {
  return name.toLowerCase().replace(/\.$/, '');
}

/** The requester chose this text, and it goes into logs and events. */
function quote(text: string): string {
  return `"${text.slice(0, 256).replace(/[^ -~]|"/g, '?')}"`;
}
