import { SECOND } from '../common/units.ts';
import { type ControlPlaneResource, type MemberResource, PHASES } from '../model/formats/api-resources.ts';
import type { GaugeDefinition, Sample } from './gauge-definition.ts';

function ofPlane(read: (plane: ControlPlaneResource) => Sample[]): GaugeDefinition['read'] {
  return ({ controlPlane }) => (controlPlane ? read(controlPlane) : []);
}

/** A member for which `read` gives null has no series. */
function ofMembers(read: (member: MemberResource) => number | boolean | null): GaugeDefinition['read'] {
  return ofPlane(({ members }) =>
    members.flatMap((member): Sample[] => {
      const value = read(member);
      return value === null ? [] : [[value, member.name]];
    }),
  );
}

/** None has a series unless drover runs the control plane. */
export const CONTROL_PLANE_GAUGES: Record<string, GaugeDefinition> = {
  drover_control_plane_members: {
    help: "The control plane's members.",
    labels: ['phase'],
    read: ofPlane(({ members }) =>
      PHASES.filter((phase) => phase !== 'Standby').map((phase) => [
        members.filter((member) => member.phase === phase).length,
        phase,
      ]),
    ),
  },
  drover_control_plane_desired_members: {
    help: 'The number of members that the control plane should have.',
    labels: [],
    read: ofPlane(({ replicas }) => [[replicas]]),
  },
  drover_control_plane_quorum: {
    help: '1 if etcd has a quorum. Absent until the members have been asked.',
    labels: [],
    read: ofPlane(({ quorum }) => (quorum === null ? [] : [[quorum]])),
  },
  drover_member_leader: {
    help: "1 for etcd's leader, and 0 for the other members.",
    labels: ['member'],
    read: ofMembers(({ etcd }) => etcd.role === 'leader'),
  },
  drover_member_etcd_size_bytes: {
    help: "The size of the member's etcd database. Absent while its etcd does not answer.",
    labels: ['member'],
    read: ofMembers(({ etcd }) => etcd.size),
  },
  drover_member_certificate_expiry_timestamp_seconds: {
    help: "When the certificate of the member's API server expires.",
    labels: ['member'],
    read: ofMembers(({ certificateExpiry: time }) => (time === null ? null : Date.parse(time) / SECOND)),
  },
  drover_snapshot_last_timestamp_seconds: {
    help: "When this cluster's newest etcd snapshot on the host was taken (0 if there is none).",
    labels: [],
    read: ofPlane(({ lastSnapshot }) => [[lastSnapshot ? Date.parse(lastSnapshot) / SECOND : 0]]),
  },
  drover_snapshot_interval_seconds: {
    help: 'How often a snapshot is due.',
    labels: [],
    read: ({ config: { controlPlane } }) => (controlPlane ? [[controlPlane.snapshots.every / SECOND]] : []),
  },
};
