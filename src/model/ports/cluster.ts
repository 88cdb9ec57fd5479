import type { Amounts } from '../../common/kubernetes/quantity.ts';
import type { PodSummary } from '../kubernetes/pod.ts';
import type { DisruptionBudget, Workload } from '../kubernetes/workload.ts';
import type { Observed, Observer } from './observed.ts';

/** What the cluster says about itself. */
export interface ClusterFacts {
  /** The API server's, such as `v1.34.3`. */
  version: string;
  /** The kubeconfig's server. */
  server: string;
  caPem: string;
  /** From the kubelet-config ConfigMap or the DNS Service; empty or null where the cluster does not say. */
  dns: readonly string[];
  domain: string | null;
  /** From the kubeadm-config ConfigMap; empty where there is none. */
  podCIDRs: readonly string[];
  serviceCIDRs: readonly string[];
  /** The cluster's RBAC would approve any client certificate that one of drover's tokens asks for. */
  blanketApproval: boolean;
}

export interface Taint {
  key: string;
  value?: string;
  effect: 'NoSchedule' | 'PreferNoSchedule' | 'NoExecute';
}

export interface NodeView {
  name: string;
  uid: string;
  resourceVersion: string;
  providerID: string | null;
  ready: boolean;
  /** The Ready condition's message. */
  message: string;
  /** The kubelet is alive, and lacks only a network plugin. */
  noNetworkPlugin: boolean;
  unschedulable: boolean;
  kubeletVersion: string;
  /** Of the boot in which its kubelet last reported. */
  bootId: string;
  addresses: readonly string[];
  labels: Readonly<Record<string, string>>;
  annotations: Readonly<Record<string, string>>;
  taints: readonly Taint[];
  /** Only while a pool autoscales. */
  resources?: { capacity: Amounts; allocatable: Amounts };
}

/** Null removes a label or annotation. `taints` is the whole list. */
export interface NodePatch {
  labels?: Record<string, string | null>;
  annotations?: Record<string, string | null>;
  taints?: Taint[];
  unschedulable?: boolean;
}

export interface PodView extends PodSummary {
  /** The disruption budgets that select it. They are in its namespace. */
  budgets: readonly Omit<DisruptionBudget, 'selector'>[];
}

/** `namespace/name` of each of its budgets that allows no disruption now. */
export function exhaustedBudgets({ budgets }: PodView): string[] {
  return budgets.flatMap(({ namespace, name, disruptionsAllowed }) =>
    disruptionsAllowed === 0 ? `${namespace}/${name}` : [],
  );
}

/** A bound PersistentVolume that only certain nodes can reach. */
export interface PinnedVolume {
  name: string;
  /** `namespace/name` of its claim. */
  claim: string;
  nodes: readonly string[];
  /** Where its data is on the node, for a local or hostPath volume. */
  path?: string;
  /** A pod on one of those nodes has it as a generic ephemeral volume. */
  ephemeral?: true;
}

/** A volume that is attached to a node, or has not finished detaching. */
export interface AttachedVolume {
  /** Its PersistentVolume's, or else the name that the Node gives it. */
  name: string;
  /** `namespace/name` of its claim. */
  claim?: string;
}

export interface BootstrapToken {
  id: string;
  secret: string;
  expiresAt: number;
  /** The id of the worker that it was minted for; null for the shared token. */
  worker: string | null;
}

/** Which daemon runs this installation. */
export interface InstallationClaim {
  machine: string;
  stateDir: string;
}

export interface ClusterView {
  facts: ClusterFacts;
  /** Every Node, foreign ones too, by name. */
  nodes: ReadonlyMap<string, NodeView>;
  pinnedVolumes: readonly PinnedVolume[];
  /** This installation's tokens, by id. `intact`: its group and usages are as drover writes them. */
  tokens: ReadonlyMap<string, BootstrapToken & { intact: boolean }>;
  /** The RBAC that this installation's tokens need exists, unchanged. */
  rbacIntact: boolean;
  claim: InstallationClaim | null;
  podsOn(node: string): readonly PodView[];
  /** Only while drover autoscales a pool. */
  workload?: Observed<Workload>;
}

/** One node, read from the API server itself and not from an informer's cache. */
export interface LiveNodeRead {
  node: NodeView | null;
  pods: readonly PodView[];
  pinnedVolumes: readonly PinnedVolume[];
  attachedVolumes: readonly AttachedVolume[];
}

/**
 * The cluster, for one installation. Every call is idempotent, has a deadline, and rejects with a Fault.
 * For removals "already gone" is success.
 */
export interface Cluster extends Observer<ClusterView> {
  /** Creates the claim if there is none, or replaces it when taking over. */
  claim(claim: InstallationClaim, takeOver: boolean): Promise<void>;
  ensureRbac(): Promise<void>;
  /** Creates or corrects it. Rejects with `TokenTaken` if a Secret of that id is not this installation's. */
  putToken(token: BootstrapToken): Promise<void>;
  /** Reads afresh, and deletes only a Secret that has this installation's label. */
  deleteToken(id: string): Promise<void>;

  /** Only that very Node, by UID; and when taints change, only if it is still at that version. */
  patchNode(node: NodeView, patch: NodePatch): Promise<void>;
  /** Reads afresh, and deletes only a Node that has this providerID. */
  deleteNode(name: string, providerID: string): Promise<void>;
  /** Deletes the Secret in which k3s or RKE2 ties a node name to its password, unless a Node has that name. */
  forgetNodePassword(name: string, distribution: string): Promise<void>;
  readNodeLive(node: string): Promise<LiveNodeRead>;
  /** Through the eviction API, by UID. Resolves to null if accepted or gone, else to the server's refusal. */
  evict(pod: PodView): Promise<string | null>;
}

/** A node whose certificate requests drover decides. */
export interface NodeIdentity {
  /** Its Node's name. */
  name: string;
  /** The DNS names and addresses that its serving certificate may carry. */
  dnsNames: readonly string[];
  addresses: readonly string[];
  /** Its address comes by DHCP, so a request for another one may only be early. */
  leased?: boolean;
  /** Null for one of `knownNodes`. */
  worker: { providerID: string; tokenId: string; joined: boolean; leaving: boolean } | null;
}

/** The nodes and shared tokens whose certificate requests drover decides. */
export interface CsrAllowlist {
  identities: readonly NodeIdentity[];
  /** Shared tokens that are still in force. */
  sharedTokenIds: readonly string[];
}

export interface CsrDecision {
  /** The CSR's name. */
  request: string;
  /** The identity that asked, if it is known. */
  node: string | null;
  kind: 'client' | 'serving';
  approved: boolean;
  reason: string;
  message: string;
}

/** A certificate that the cluster issued to a node on the CSR allowlist. */
export interface IssuedCertificate {
  node: string;
  kind: 'client' | 'serving';
  notBefore: number;
  notAfter: number;
}
