import { formatList } from '../../common/text.ts';
import { isMember } from '../../model/formats/worker.ts';
import type { Pass } from '../pass.ts';
import { isEtcdDisk, retainedDisks } from '../plan/placement/retained-disks.ts';
import { CONTROL_PLANE_SUBJECT, type ControlPlaneContext, type ObservedControlPlane } from './observe.ts';
import { plannedOutage } from './outage.ts';
import { QUORUM_GRACE } from './quorum.ts';

// What is wrong with the control plane as a whole.

export function reportHealth(plane: ObservedControlPlane): void {
  const { pass, record, members, etcdMembers, inspection } = plane;
  if (etcdMembers) warnOfLeftovers(pass);
  if (
    etcdMembers ||
    !inspection ||
    !record.established ||
    record.restore?.stage === 'preparing' ||
    (plannedOutage(pass.world.records) && !members.some(({ diskLost }) => diskLost))
  )
    return;
  if (!pass.reached(pass.since('etcd/quorumless') + QUORUM_GRACE)) return;
  // Alerts go by the reason, and whatever else was waiting now waits for this.
  const other = pass.activities.get(CONTROL_PLANE_SUBJECT.key);
  pass.activities.delete(CONTROL_PLANE_SUBJECT.key);
  pass.setActivity(CONTROL_PLANE_SUBJECT, 'QuorumLost', describeLostQuorum(plane), true);
  if (other?.stuck && !other.reason.startsWith('Waiting'))
    pass.setActivity(CONTROL_PLANE_SUBJECT, other.reason, other.message, true);
}

function warnOfLeftovers(pass: Pass): void {
  const inUse = new Set(
    [...pass.world.records.members.values()].flatMap(({ member, spec }) => [
      member.disk,
      ...(spec?.dataDisks ?? []).map(({ name }) => name),
    ]),
  );
  const disks = retainedDisks(pass);
  const kept = disks.filter((disk) => isEtcdDisk(pass, disk) && !inUse.has(disk.name));
  if (kept.length > 0) {
    const names = formatList(kept.map(({ owner, name }) => `${owner}.${name}`));
    pass.warnings.push({
      reason: 'EtcdDisksKept',
      message: `etcd disks from before a restore are kept: ${names}. Remove each with \`drover delete disk\` when you are sure`,
    });
  }
  for (const { name: host, storagePool } of pass.config.hosts.values())
    for (const { owner, name } of pass.hypervisor(host)?.storage?.keyVolumes ?? []) {
      if (inUse.has(name) || disks.some((disk) => disk.name === name)) continue;
      const remove = `virsh vol-delete --pool ${storagePool} drover.${pass.config.name}.${owner}.${name}.keys`;
      const message = `${host} has a copy of the cluster's keys for the disk ${owner}.${name}, which cannot be found. If that disk is gone for good, run \`${remove}\` there`;
      pass.warnings.push({ reason: 'KeysLeft', message });
    }
}

/** A surviving member's own data are newer than any snapshot, so they are offered first. */
function describeLostQuorum({ members }: ObservedControlPlane): string {
  const voters = members.filter(({ worker }) => worker.member.voted);
  const answering = voters.filter(({ etcd }) => etcd);
  const [best] = voters
    .filter(({ disk }) => disk)
    .sort((a, b) => (b.etcd?.appliedIndex ?? -1) - (a.etcd?.appliedIndex ?? -1));
  const stopped = voters.find(({ hostStopped, down }) => hostStopped && down)?.worker.slot.host;
  return [
    voters.length > 0
      ? `etcd has no quorum: ${answering.length} of its ${voters.length} members answer, so drover destroys nothing.`
      : 'the cluster has no members left, and must be restored.',
    ...(stopped ? [`\`drover host start ${stopped}\` starts the one there.`] : []),
    best
      ? `If it cannot be mended, \`drover restore ${best.name}\` starts again from that member's data, and \`drover get snapshots\` lists the older choices`
      : '`drover restore` lists what it can be restored from',
  ].join(' ');
}

export function warnIfUnmanaged(pass: Pass, { marks }: ControlPlaneContext): void {
  const names = new Set(
    [...marks.filter(isMember), ...pass.world.records.members.values()].map(({ slot }) => slot.name),
  );
  if (names.size === 0) return;
  const message = `the config has no controlPlane, so ${formatList([...names])} run on as they are, with no repair, renewal or snapshots. Put it back to have them looked after`;
  pass.warnings.push({ reason: 'ControlPlaneNotConfigured', message });
}
