import { formatList, pluralize } from '../../common/text.ts';
import { DAY, formatDuration, HOUR } from '../../common/units.ts';
import { fixedSettingConflicts } from '../../config/cluster-settings.ts';
import type { ControlPlaneConfig } from '../../config/config.ts';
import { isAddressInUse } from '../../local/address-probe.ts';
import type { ControlPlaneRecord } from '../../model/formats/control-plane.ts';
import { isMember, type Member } from '../../model/formats/worker.ts';
import type { EtcdStatus, MemberProbe } from '../../model/ports/members.ts';
import { shortClusterId } from '../../model/ports/snapshots.ts';
import { addressOf } from '../../reconcile/control-plane/observe.ts';
import { localSnapshots } from '../../setup/local-snapshots.ts';
import { type CheckOutcome, type DoctorCheck, fail, pass, warn } from '../check.ts';
import type { DoctorContext } from '../context.ts';

const STATUS = 'see "drover status"';
const LEFT_OUT = 'the checks that need it are left out';
/** The daemon renews them 90 days before their end. */
const EXPIRY_WARNING = 60 * DAY;
const EXPIRY_FAILURE = 7 * DAY;

type Probes = () => Promise<ReadonlyMap<Member, MemberProbe | undefined>>;

export function controlPlaneChecks(context: DoctorContext): DoctorCheck[] {
  const { config, state } = context;
  const settings = config.controlPlane;
  if (!settings) return [];
  const check = (name: string, run: DoctorCheck['run'], needs?: string[]): DoctorCheck => ({
    name,
    needs,
    remedy: STATUS,
    run,
  });
  const overall = check('control-plane', async () => checkState(context));
  if (state.failure) return [overall];
  const { record, members } = state;
  if (!record?.established) {
    const hosts = [...config.hosts.keys()].map((host) => `libvirt/${host}`);
    const address = check('control-plane/address', () => checkAddress(context, settings), hosts);
    if (!record || members.length === 0) return [overall, address];
  }
  let probed: ReturnType<Probes> | undefined;
  const probes: Probes = () => {
    probed ??= probeMembers(context, record);
    return probed;
  };
  const each = members.map((member) => ({
    ...check(`member/${member.slot.name}`, async () => checkMember(member, (await probes()).get(member))),
    remedy: describeRemedy(member),
  }));
  if (!record.established) return [overall, ...each];
  return [
    overall,
    ...each,
    check('quorum', async () => checkQuorum([...(await probes()).values()])),
    check('member-certificates', async () => checkCertificates(await probes(), Date.now())),
    check('snapshot-age', async () => checkSnapshotAge(config.stateDir, settings, record, Date.now())),
  ];
}

function checkState({ config, state: { failure, record, members } }: DoctorContext): CheckOutcome {
  if (failure) return failure;
  if (!record) return pass(`there is no cluster yet, so ${LEFT_OUT}`);
  const conflicts = fixedSettingConflicts(config, record.identity);
  if (conflicts.length > 0) return fail(conflicts.join('\n'), 'put that back in the config');
  if (!record.established) return warn(`the cluster is being made, so ${LEFT_OUT}`, STATUS);
  return pass(`the state has the cluster's keys, and ${pluralize(members.length, 'member')}`);
}

async function checkAddress(
  context: DoctorContext,
  { address, template }: ControlPlaneConfig,
): Promise<CheckOutcome> {
  const found = new Set<string>();
  for (const host of context.config.hosts.values()) {
    const { domains, storage } = (await context.hostCache(host)).view();
    for (const { mark } of domains) if (mark && isMember(mark)) found.add(mark.slot.name);
    for (const { owner } of storage?.keyVolumes ?? []) found.add(owner);
  }
  if (found.size > 0)
    return warn(
      `the hosts have ${formatList([...found])}, of which the state knows nothing`,
      'check stateDir; if the state is lost, the daemon recovers it from them when it starts',
    );
  const [network] = template.networks;
  if (!network?.probe) {
    const why = network?.nat ? 'drover makes its network' : `networks.${network?.name}.probe is false`;
    return pass(`${address} is taken to be free, since ${why}`);
  }
  if (!(await isAddressInUse(address))) return pass(`nothing answers at ${address}`);
  return fail(
    `something already answers at ${address}`,
    'free that address, or choose another for controlPlane.address',
  );
}

async function probeMembers({ state }: DoctorContext, { identity }: ControlPlaneRecord): ReturnType<Probes> {
  // gRPC is slow to load, and only these checks need it.
  const { MemberClients } = await import('../../members/members.ts');
  const clients = new MemberClients(state.access);
  try {
    const { probes } = await clients.inspect(identity.address, state.members.map(addressOf));
    return new Map(state.members.map((member) => [member, probes.get(addressOf(member))]));
  } finally {
    clients.stop();
  }
}

function describeRemedy({ slot: { name } }: Member): string {
  return `see "drover describe ${name}" and "drover console ${name}"`;
}

function etcdOf(probe: MemberProbe | undefined): EtcdStatus | undefined {
  return probe && 'id' in probe.etcd ? probe.etcd : undefined;
}

export function checkMember(member: Member, probe: MemberProbe | undefined): CheckOutcome {
  const etcd = etcdOf(probe);
  const problems = [
    ...(probe && 'reason' in probe.etcd ? [`etcd: ${probe.etcd.message}`] : []),
    ...(etcd && !etcd.members ? ['etcd answers, but serves no reads'] : []),
    ...(etcd?.alarms ?? []).map((alarm) => `etcd has raised the alarm ${alarm}`),
    ...(probe?.apiFailure ? [`API server: ${probe.apiFailure.message}`] : []),
  ];
  if (etcd && problems.length === 0)
    return pass(`its etcd${etcd.leader ? ', the leader,' : ''} and its API server are healthy`);
  const changing = member.removal
    ? 'it is being removed or replaced'
    : member.joinedAt === null && 'it is being made';
  if (changing && !member.failure && !member.member.failures)
    return warn([changing, ...problems].join('\n'), describeRemedy(member));
  return fail(problems.join('\n'), describeRemedy(member));
}

export function checkQuorum(probes: readonly (MemberProbe | undefined)[]): CheckOutcome {
  const serving = probes.flatMap((probe) => etcdOf(probe) ?? []).filter(({ members }) => members);
  const voters = serving[0]?.members?.filter(({ learner }) => !learner);
  if (!voters)
    return fail(
      'no member serves a read, so etcd has no quorum or cannot be reached from here',
      'bring the members back; if they are lost, "drover status" says what "drover restore" can start from',
    );
  const healthy = voters.filter(({ id }) => serving.some((etcd) => etcd.id === id)).length;
  const spare = healthy - (Math.floor(voters.length / 2) + 1);
  const message = `${healthy} of ${pluralize(voters.length, 'voter')} serving, so the quorum ${spare > 0 ? `survives the loss of ${spare}` : 'survives no loss'}`;
  return healthy === voters.length ? pass(message) : warn(message, STATUS);
}

export function checkCertificates(probes: Awaited<ReturnType<Probes>>, now: number): CheckOutcome {
  const [first] = [...probes]
    .flatMap(([{ slot }, probe]) =>
      probe?.certificateExpiry ? { ...slot, end: probe.certificateExpiry } : [],
    )
    .sort((a, b) => a.end - b.end);
  if (!first) return warn('no API server is ready, so it is not known when their certificates end', STATUS);
  const message = `those of ${first.name} expire first, on ${new Date(first.end).toISOString().slice(0, 10)}`;
  if (first.end - now > EXPIRY_WARNING) return pass(message);
  const remedy = `the daemon should have renewed them: ${STATUS}, or run "drover replace ${first.name}"`;
  return (first.end - now > EXPIRY_FAILURE ? warn : fail)(message, remedy);
}

export function checkSnapshotAge(
  stateDir: string,
  { snapshots: { every } }: ControlPlaneConfig,
  { identity, epoch }: ControlPlaneRecord,
  now: number,
): CheckOutcome {
  const newest = localSnapshots(stateDir).files.find(
    ({ cluster, time, partial }) => !partial && cluster === shortClusterId(identity.id) && time < now + HOUR,
  );
  const age = Math.max(0, now - (newest?.time ?? epoch));
  const remedy = 'run "drover snapshot", which says why if it fails';
  const late = age > 2 * every;
  if (!newest) return (late ? fail : warn)('the cluster has no snapshot on this machine', remedy);
  const message = `the last snapshot, ${newest.name}, is ${formatDuration(age)} old`;
  return late ? fail(`${message}, and one is due every ${formatDuration(every)}`, remedy) : pass(message);
}
