import type { FailureInfo } from '../../../common/fault.ts';
import { MINUTE, SECOND } from '../../../common/units.ts';
import { filteredLinks } from '../../../config/filtered-links.ts';
import { isLoopback } from '../../../config/validate/cross-key-rules.ts';
import type { Nic } from '../../../model/formats/worker.ts';
import { CANARY, FIREWALL_NOT_ENFORCED } from '../../../model/ports/firewall.ts';
import type { PlanSubject } from '../../effects.ts';
import type { Pass } from '../../pass.ts';
import type { ObservedWorker } from '../worker/observed-worker.ts';

// Whether a host really enforces a pool's filter.

const CHECK_EVERY = MINUTE;
const RECHECK_EVERY = 10 * SECOND;

export interface PoolOnHost {
  pool: string;
  host: string;
  subject: PlanSubject;
  workers: ObservedWorker[];
}

/** What a host sends to its own VMs is never filtered, so only on another machine does a filter apply to drover. */
export function isAnotherMachine(uri: string): boolean {
  return Boolean(URL.parse(uri)?.hostname) && !isLoopback(uri);
}

/** What the host itself shows to be wrong. Undefined until it has been asked. */
export function knownProblems(
  pass: Pass,
  { pool, host, subject, workers }: PoolOnHost,
): readonly FailureInfo[] | undefined {
  const config = pass.config.pools.get(pool);
  const current = config?.hosts.includes(host) ? filteredLinks(config, host) : [];
  // Workers keep their links until a roll replaces them.
  const older = workers.flatMap(({ worker }) =>
    worker.slot.nics.map(({ link }) => ({ ...link, tagged: false })),
  );
  const filtered = [
    ...new Map([...older, ...current].map((link) => [`${link.kind} ${link.name}`, link])).values(),
  ];
  // The links are in the key, so that an answer about others never passes for theirs.
  const about = { ...subject, key: `${subject.key}/${JSON.stringify(filtered)}` };
  const failed = pass.world.outcomes.get(about.key, 'checkNeeds')?.result?.length;
  const effect = { kind: 'checkNeeds', host, needs: { links: [], filtered } } as const;
  return pass.poll(about, effect, failed ? RECHECK_EVERY : CHECK_EVERY).result;
}

/** Another machine's kernel cannot be read, so drover sends one of its workers a packet that must not arrive. */
export function provenLeak(pass: Pass, { host, subject, workers }: PoolOnHost): FailureInfo | undefined {
  if (!isAnotherMachine(pass.config.hosts.get(host)?.uri ?? '')) return undefined;
  const natNetworks = pass.hypervisor(host)?.natNetworks;
  // On the way into a NAT network the packet may be refused, which would pass for the worker's answer.
  const canBeTested = (nic: Nic | undefined): boolean =>
    nic !== undefined && nic.addresses.length > 0 && !natNetworks?.has(nic.link.name);
  const nic = workers.find(
    ({ worker, domain }) =>
      worker.joinedAt !== null &&
      domain?.state === 'running' &&
      domain.filter?.complete &&
      canBeTested(worker.slot.nics[0]),
  )?.worker.slot.nics[0];
  if (!nic) return undefined;
  const about = { ...subject, key: `${subject.key}/canary` };
  const { addresses } = nic;
  const failed = pass.world.outcomes.get(about.key, 'probeFirewall')?.result;
  const interval = failed ? RECHECK_EVERY : CHECK_EVERY;
  const { result } = pass.poll(about, { kind: 'probeFirewall', addresses }, interval, addresses.join());
  if (!result) return undefined;
  const message =
    `${host} does not enforce the firewall: ${result} answered on port ${CANARY.port}, which it closes. Load ` +
    'br_netfilter and set its sysctls there, as docs/guides/firewall.md shows';
  return { reason: FIREWALL_NOT_ENFORCED, message };
}
