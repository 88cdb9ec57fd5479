import { compareVersions } from '../../common/kubernetes/version.ts';
import { sshUserOf } from '../../config/config.ts';
import type { ControlPlaneResource, MemberResource, Phase } from '../../model/formats/api-resources.ts';
import { API_PORT, urlOf } from '../../model/formats/control-plane.ts';
import { allAddresses, providerIdOf } from '../../model/formats/worker.ts';
import { shortClusterId } from '../../model/ports/snapshots.ts';
import {
  CONTROL_PLANE_SUBJECT,
  type ObservedControlPlane,
  type ObservedMember,
} from '../control-plane/observe.ts';
import { isLeaving } from '../control-plane/quorum.ts';
import { ailmentOf } from '../control-plane/repair.ts';
import { SNAPSHOT_SUBJECTS } from '../control-plane/snapshots.ts';
import { certificateExpiry, outOfDateIn, reasonToMove } from '../control-plane/staleness.ts';
import type { Plan } from '../plan/plan.ts';
import type { Ages } from './ages.ts';
import { draftCondition, withTransitionTimes } from './conditions.ts';
import { guestConditions, vmDetails } from './vm-details.ts';

const iso = (time: number | undefined): string | null =>
  time === undefined ? null : new Date(time).toISOString();

export function controlPlaneStatus(
  { pass, controlPlane: plane }: Plan,
  ages: Ages,
): ControlPlaneResource | undefined {
  const settings = pass.config.controlPlane;
  if (!settings) return undefined;
  const members = plane
    ? [...plane.superseded, ...plane.members].map((member) => memberStatus(plane, ages, member))
    : [];
  const busy =
    members.find(({ phase, message }) => message && phase !== 'Ready' && phase !== 'Pending') ??
    members.find(({ message }) => message);
  const own = pass.activities.get(CONTROL_PLANE_SUBJECT.key);
  const snapshots = Object.values(SNAPSHOT_SUBJECTS).flatMap(
    ({ key }) => pass.world.outcomes.get(key, 'listSnapshots')?.result ?? [],
  );
  const times = snapshots.flatMap(({ cluster, time }) =>
    plane && cluster === shortClusterId(plane.record.identity.id) ? time : [],
  );
  const leader = members.find(({ etcd }) => etcd.role === 'leader');
  return {
    phase: plane ? phaseOf(plane, members) : 'Creating',
    message: own && (own.stuck || !busy) ? own.message : busy ? `${busy.name}: ${busy.message}` : '',
    endpoint: urlOf(plane?.record.identity.address ?? settings.address, API_PORT),
    version: plane?.record.servedVersion ?? null,
    targetVersion: settings.version,
    replicas: plane?.replicas ?? settings.replicas,
    ready: members.filter(({ phase }) => phase === 'Ready').length,
    quorum: plane?.inspection ? plane.etcdMembers !== undefined : null,
    leader: leader?.name ?? null,
    lastSnapshot: times.length > 0 ? iso(Math.max(...times)) : null,
    sshUser: sshUserOf(settings.template.image),
    members,
  };
}

function phaseOf(
  plane: ObservedControlPlane,
  statuses: readonly MemberResource[],
): ControlPlaneResource['phase'] {
  const { record, settings, members, inspection, etcdMembers } = plane;
  if (record.restore) return 'Restoring';
  if (
    !record.established ||
    (record.servedVersion === null && members.some(({ worker }) => worker.joinedAt === null))
  )
    return 'Creating';
  if (members.length === 0) return 'Degraded';
  if (!inspection) return 'Unknown';
  if (statuses.some(({ phase }) => phase === 'Failed' || phase === 'NotReady')) return 'Degraded';
  if (compareVersions(record.servedVersion ?? '', settings.version) !== 0) return 'Upgrading';
  const changing = (member: ObservedMember): unknown =>
    !member.worker.member.voted || isLeaving(member.worker) || reasonToMove(plane, member);
  if (members.length !== plane.replicas || members.some(changing)) return 'Resizing';
  if (
    members.some(({ worker }) => worker.replace) ||
    statuses.some(({ phase, outOfDate }) => phase !== 'Ready' || outOfDate.length > 0)
  )
    return 'Updating';
  return etcdMembers ? 'Ready' : 'Degraded';
}

function memberStatus(plane: ObservedControlPlane, ages: Ages, observed: ObservedMember): MemberResource {
  const { pass, inspection, members } = plane;
  const { worker, name, subject, etcd, listed, healthy, probe, host, domain } = observed;
  const { id, slot, member, failure } = worker;
  const activity = pass.activities.get(subject.key);
  const ailment = worker.joinedAt === null ? undefined : ailmentOf(plane, observed);
  const phase = memberPhase(plane, observed, ailment);
  const outOfDate = outOfDateIn(plane, observed);
  const drafts = [
    draftCondition('Running', host && domain?.state === 'running'),
    draftCondition('EtcdHealthy', probe && healthy, probe && 'reason' in probe.etcd ? probe.etcd : undefined),
    draftCondition('ApiServerReady', probe && probe.apiFailure === null, probe?.apiFailure ?? undefined),
    draftCondition(
      'Ready',
      phase === 'Unknown' ? undefined : phase === 'Ready',
      ailment ? { reason: 'MemberNotReady', message: ailment } : undefined,
    ),
    draftCondition(
      'UpToDate',
      outOfDate.length === 0,
      outOfDate.length > 0 ? { reason: 'OutOfDate', message: outOfDate.join(', ') } : undefined,
    ),
    ...guestConditions(pass, observed),
    ...(failure ? [draftCondition('Failed', true, failure, failure.at)] : []),
    ...(activity?.reason === 'NeededForQuorum' ? [draftCondition(activity.reason, true, activity)] : []),
    ...(activity?.stuck ? [draftCondition('Stalled', true, activity)] : []),
  ];
  const serving = members.filter((each) => each.serving);
  return {
    name,
    id,
    host: slot.host,
    phase,
    message: [worker.removal ? undefined : failure?.message, activity?.message ?? ailment]
      .filter(Boolean)
      .join('; '),
    addresses: allAddresses(slot),
    fqdn: slot.fqdn,
    providerID: providerIdOf(member.nodeId),
    createdAt: new Date(worker.createdAt).toISOString(),
    version: worker.spec?.version ?? null,
    ...vmDetails(pass, observed),
    outOfDate,
    certificateExpiry: iso(certificateExpiry(observed)),
    etcd: {
      role: listed ? (listed.learner ? 'learner' : etcd?.leader ? 'leader' : 'voter') : null,
      healthy,
      voted: Boolean(member.voted),
      disk: `${name}.${member.disk}`,
      size: etcd?.dbSize ?? null,
    },
    endpoint: inspection?.endpointHolder
      ? inspection.endpointHolder === name
      : serving.length === 1 && observed.serving,
    blockers: observed.blockers,
    conditions: withTransitionTimes(ages, id, drafts, undefined),
  };
}

function memberPhase(
  { record }: ObservedControlPlane,
  { worker, probe }: ObservedMember,
  ailment: string | undefined,
): Phase {
  if (worker.removal?.stage === 'deleting' || worker.member.epoch !== record.epoch) return 'Deleting';
  if (worker.removal) return 'Draining';
  if (worker.failure) return 'Failed';
  if (!worker.spec) return 'Pending';
  if (worker.poweredOnAt === null) return 'Provisioning';
  if (worker.joinedAt === null) return 'Joining';
  if (ailment) return 'NotReady';
  return probe ? 'Ready' : 'Unknown';
}
