import type { FailureInfo } from '../../common/fault.ts';
import type { ControlPlaneResource, HostResource, PoolResource } from '../../model/formats/api-resources.ts';
import type { AgeStore, StatusOverview } from '../../model/formats/monitoring.ts';
import type { NewEvent } from '../../model/formats/records.ts';
import { isVmId } from '../../model/formats/records.ts';
import type { Verdict } from '../../model/formats/verdict.ts';
import type { Slot } from '../../model/formats/worker.ts';
import { allAddresses, isLeased, providerIdOf } from '../../model/formats/worker.ts';
import type { ClusterFacts, CsrAllowlist, NodeIdentity } from '../../model/ports/cluster.ts';
import type { Pass } from '../pass.ts';
import { hostStateOf } from '../plan/host/state.ts';
import type { Plan } from '../plan/plan.ts';
import { stallsIn } from '../plan/pool/size.ts';
import type { Finding } from '../verdict/finding.ts';
import { type DaemonState, findProblems, verdictOf } from '../verdict/verdict.ts';
import { Ages } from './ages.ts';
import { controlPlaneStatus } from './control-plane.ts';
import { poolStatus } from './pools.ts';
import { hostStatuses, type ServiceStatus, serviceStatuses } from './services-and-hosts.ts';
import { type WorkerStatus, workerStatus } from './workers.ts';

/** The service's own status reports these, so they are not reported again for each worker. */
const REPORTED_BY_SERVICE = new Set(['HostUnreachable', 'ClusterUnreachable']);

const byName = new Intl.Collator('en', { numeric: true }).compare;

/** What users see: the latest plan, put in the API's terms. It reports each problem once, as it begins. */
export class StatusCache implements StatusOverview {
  workers: WorkerStatus[] = [];
  controlPlane: ControlPlaneResource | undefined;
  pools: PoolResource[] = [];
  hosts: HostResource[] = [];
  services: ServiceStatus[] = [];
  warnings: FailureInfo[] = [];
  repairPause: string | undefined;
  /** Null until this daemon is known to hold the claim. */
  csrAllowlist: CsrAllowlist | null = null;
  /** Undefined too while the cluster is unreachable. */
  facts: ClusterFacts | undefined;
  #reported = new Set<string>();
  #findings: Finding[] = [];
  /** Why the last step made no plan, if it made none. */
  #stepFailure: FailureInfo | null = null;
  readonly #report: (event: NewEvent) => void;
  readonly #ages: Ages;

  constructor(report: (event: NewEvent) => void, ageStore?: AgeStore) {
    this.#report = report;
    this.#ages = new Ages(ageStore);
  }

  get warmingUp(): boolean {
    return this.#ages.warmingUp;
  }

  /** Worked out at each call, since the daemon's other parts change between steps. */
  verdict(daemon: DaemonState): Verdict {
    const failures = { ...daemon.failures, planning: this.#stepFailure };
    return verdictOf(this.#ages, this.services, this.#findings, { ...daemon, failures });
  }

  stepFailed(failure: FailureInfo): void {
    this.#stepFailure = failure;
  }

  update(plan: Plan): void {
    const { pass, observedWorkers } = plan;
    const ages = this.#ages;
    // Only now, so that the verdicts since the last step have asked for their ages too.
    ages.endStep();
    ages.beginStep(pass.now, pass.claimed);
    const previous = new Map(this.workers.map((worker) => [worker.id, worker]));
    this.workers = observedWorkers.map((observed) =>
      workerStatus(pass, ages, observed, previous.get(observed.worker.id)),
    );
    this.workers.sort((a, b) => byName(a.name, b.name));
    this.pools = [...pass.world.records.pools.values()].map((record) => {
      const workers = this.workers.filter(({ pool }) => pool === record.name);
      const last = this.pools.find(({ name }) => name === record.name);
      return poolStatus(plan, ages, record, workers, last);
    });
    this.pools.sort((a, b) => byName(a.name, b.name));
    this.controlPlane = controlPlaneStatus(plan, ages);
    this.hosts = hostStatuses(plan);
    this.#updateServices(serviceStatuses(pass));
    const stuck = [...pass.activities].filter(
      ([key, { stuck }]) => stuck && !isVmId(pass.world.records, key) && key !== 'system/dns',
    );
    this.warnings = [...pass.warnings, ...stuck.map(([, { reason, message }]) => ({ reason, message }))];
    this.repairPause = pass.cluster && plan.repairPause;
    this.csrAllowlist = pass.claimed ? csrAllowlistOf(plan) : null;
    this.facts = factsForComponents(pass);
    this.#findings = findProblems(plan, ages, this);
    this.#stepFailure = null;
    this.#reportReadiness(plan);
    this.#reportNewProblems(plan);
  }

  #reportReadiness({ pass }: Plan): void {
    for (const { id, name, host, phase, conditions } of this.workers) {
      const key = `${id}/phase`;
      const before = this.#ages.stateOf(key);
      if (phase === 'Unknown') this.#ages.keep(key);
      else this.#ages.since(key, phase);
      const about = { kind: 'worker', name } as const;
      if (before === 'NotReady' && phase === 'Ready')
        this.#report({ ...about, type: 'Normal', reason: 'ReadyAgain', message: 'it is Ready again' });
      if (before !== 'Ready' || phase !== 'NotReady' || hostStateOf(pass, host) === 'stopped') continue;
      const cause = conditions.find(({ type }) => type === 'Ready')?.message;
      const message = `it is no longer Ready${cause ? `: ${cause}` : ''}`;
      this.#report({ ...about, type: 'Warning', reason: 'NotReady', message });
    }
  }

  #updateServices(services: ServiceStatus[]): void {
    for (const { kind, name, ok, message, connecting } of services) {
      const last = this.services.find((each) => each.kind === kind && each.name === name);
      const wasDown = last !== undefined && !last.ok && !last.connecting;
      if (connecting || ok !== wasDown) continue;
      const about =
        kind === 'libvirt' || kind === 'power'
          ? ({ kind: 'host', name } as const)
          : ({ kind: 'system', name: kind } as const);
      if (ok) this.#report({ ...about, type: 'Normal', reason: 'ServiceBack', message: `${kind} is back` });
      else
        this.#report({
          ...about,
          type: 'Warning',
          reason: 'ServiceDown',
          message: `${kind} is down, retrying: ${message}`,
        });
    }
    this.services = services;
  }

  #reportNewProblems({ stalls, pass }: Plan): void {
    const problems: Omit<NewEvent, 'type'>[] = this.warnings.map((each) => ({
      kind: 'system',
      name: 'drover',
      ...each,
    }));
    for (const [kind, vms] of [
      ['worker', this.workers],
      ['member', this.controlPlane?.members ?? []],
    ] as const) {
      for (const { name, conditions } of vms) {
        const { reason, message } = conditions.find(({ type }) => type === 'Stalled') ?? {};
        if (reason && message) problems.push({ kind, name, reason, message });
      }
    }
    for (const [name, each] of stalls)
      for (const stall of stallsIn(each)) problems.push({ kind: 'pool', name, ...stall });
    if (this.repairPause) {
      problems.push({
        kind: 'system',
        name: 'drover',
        reason: 'RepairPaused',
        message: `repair is paused: ${this.repairPause}`,
      });
    }
    const reported = new Set<string>();
    for (const failure of problems.filter(({ reason }) => !REPORTED_BY_SERVICE.has(reason))) {
      const key = `${failure.kind}/${failure.name}/${failure.reason}`;
      if (!this.#reported.has(key) && !reported.has(key)) this.#report({ type: 'Warning', ...failure });
      reported.add(key);
    }
    for (const [key, event] of pass.oneTimeEvents) {
      if (!this.#reported.has(key)) this.#report(event);
      reported.add(key);
    }
    this.#reported = reported;
  }
}

/** During an upgrade, the endpoint shows the version of whichever member holds it. Add-ons follow the last member. */
function factsForComponents({ claimed, cluster, config, world }: Pass): ClusterFacts | undefined {
  if (!claimed || !cluster) return undefined;
  if (!config.controlPlane) return cluster.facts;
  const record = world.records.controlPlane;
  if (!record?.servedVersion) return undefined;
  // k3s and RKE2 do not publish their ranges.
  const { podCIDRs, serviceCIDRs } = record.identity;
  return { ...cluster.facts, podCIDRs, serviceCIDRs, version: record.servedVersion };
}

/** The nodes and shared tokens whose certificate requests drover decides. */
function csrAllowlistOf({ pass, observedWorkers }: Plan): CsrAllowlist {
  const workers = observedWorkers.flatMap(
    ({ worker: { id, slot, spec, tokenId, joinedAt, failure, removal, role }, node }) => {
      if (!spec || role === 'standby') return [];
      const joined = joinedAt !== null || node !== undefined;
      return {
        ...namesAndAddressesOf(slot),
        ...(isLeased(slot) && { leased: true }),
        worker: { providerID: providerIdOf(id), tokenId, joined, leaving: Boolean(failure || removal) },
      };
    },
  );
  // A member has its first certificate from the CA itself, and never a token.
  const members = [...pass.world.records.members.values()].map(({ slot, member, tokenId }) => ({
    ...namesAndAddressesOf(slot),
    worker: { providerID: providerIdOf(member.nodeId), tokenId, joined: true, leaving: false },
  }));
  const { bootstrap, dns } = pass.config;
  const known = bootstrap.knownNodes.map(({ name, addresses }) => {
    const dnsNames = dns && !name.includes('.') ? [name, `${name}.${dns.zone}`] : [name];
    return { name, dnsNames, addresses, worker: null };
  });
  return {
    identities: [...workers, ...members, ...known],
    sharedTokenIds: [...pass.world.records.sharedTokens.keys()],
  };
}

function namesAndAddressesOf(slot: Slot): Omit<NodeIdentity, 'worker'> {
  const { name, fqdn } = slot;
  return { name, dnsNames: fqdn === null ? [name] : [name, fqdn], addresses: allAddresses(slot) };
}
