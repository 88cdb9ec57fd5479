import { isDeepStrictEqual } from 'node:util';
import type { FailureInfo } from '../../common/fault.ts';
import { formatDuration, HOUR } from '../../common/units.ts';
import type { PoolConfig } from '../../config/config.ts';
import type { Restore } from '../../model/formats/control-plane.ts';
import type { Activity } from '../pass.ts';
import { availableHosts, isForgotten } from '../plan/host/state.ts';
import { retainedDisks } from '../plan/placement/retained-disks.ts';
import { noHostProblem } from '../plan/pool/create-workers.ts';
import { hostObstacle } from '../plan/preflight/host-needs.ts';
import { eventFor } from '../plan/worker/observed-worker.ts';
import { endpointObstacle } from './founding.ts';
import { createMember, shortageOn } from './new-member.ts';
import { CONTROL_PLANE_SUBJECT, type ObservedControlPlane } from './observe.ts';
import { strangersIn } from './quorum.ts';
import { hiddenHost } from './recovery.ts';
import { restoreAttachments } from './restore-volumes.ts';
import { SNAPSHOT_SUBJECTS, takeSnapshotOnce } from './snapshots.ts';
import { staleNodes } from './stale-nodes.ts';
import { templateAt } from './versions.ts';

// A restore starts a new epoch: one new member gets the data, and the others join it as they would any cluster.

/** A restore that could not begin must not surprise a cluster that has recovered meanwhile. */
const PREPARING_TIMEOUT = HOUR;

export function describeOrigin({ origin }: Pick<Restore, 'origin'>): string {
  return origin.kind === 'snapshot'
    ? origin.name
    : origin.kind === 'disk'
      ? `the disk ${origin.member}.${origin.disk}`
      : 'nothing';
}

export function planRestore(plane: ObservedControlPlane, restore: Restore): void {
  const { pass, members, superseded, settings } = plane;
  if (restore.stage === 'preparing') return prepare(plane, restore);
  if (restore.stage === 'cleaning') {
    if (pass.cluster && staleNodes(plane).length === 0)
      plane.update(
        { restore: undefined },
        eventFor(CONTROL_PLANE_SUBJECT, 'Restored', `restored the cluster from ${describeOrigin(restore)}`),
      );
    return;
  }
  plane.wait('Restoring', `restoring the cluster from ${describeOrigin(restore)}`);
  if (members.length === 0 && superseded.length === 0) {
    const obstacle = endpointObstacle(pass, settings);
    // The address of a member that has just been stopped can linger in this host's neighbour cache.
    if (obstacle)
      plane.wait(
        obstacle.reason,
        obstacle.message,
        obstacle.stuck && pass.now > (plane.record.restoredAt ?? 0) + plane.template.shutdownTimeout * 2,
      );
    else createMember(plane, restoringHost(plane, restore, plane.template), restore.origin);
  } else if (
    members.some(({ worker }) => worker.joinedAt !== null) &&
    isDeepStrictEqual(pass.cluster?.claim, pass.world.self.claim)
  )
    plane.update({ restore: { ...restore, stage: 'cleaning' } });
}

/** Proves that the restored member can be made, before any that there is gets stopped. */
function prepare(plane: ObservedControlPlane, restore: Restore): void {
  const { pass, record, members } = plane;
  if (pass.reached(restore.at + PREPARING_TIMEOUT) && plane.etcdMembers) {
    const message = `gave the restore up: it could not begin within ${formatDuration(PREPARING_TIMEOUT)}, and etcd has a quorum`;
    return plane.update(
      { restore: undefined },
      eventFor(CONTROL_PLANE_SUBJECT, 'RestoreAbandoned', message, 'Warning'),
    );
  }
  const obstacle = restoreObstacle(plane, restore);
  if (obstacle)
    return plane.wait(obstacle.reason, `nothing is replaced yet: ${obstacle.message}`, obstacle.stuck);
  plane.wait('Restoring', 'taking a snapshot of what the restore will replace');
  // The disks are kept in any case, so a snapshot that fails stops nothing.
  const last = pass.world.outcomes.get(SNAPSHOT_SUBJECTS.local.key, 'takeSnapshot');
  const failed = last?.failure && !last.running && last.variant === `restore/${restore.at}`;
  if (!plane.current || (plane.etcdMembers && !failed && !takeSnapshotOnce(plane, 'restore', restore.at)))
    return;
  const kept = members.map(({ worker: { member } }) => [member.disk, record.version]);
  plane.update(
    {
      // It must grow, whatever the clock has done.
      epoch: Math.max(pass.now, record.epoch + 1),
      established: true,
      version: restore.version,
      servedVersion: null,
      restore: { ...restore, stage: 'replacing' },
      restoredAt: pass.now,
      keptDisks: { ...record.keptDisks, ...Object.fromEntries(kept) },
    },
    eventFor(
      CONTROL_PLANE_SUBJECT,
      'Restoring',
      `restoring the cluster from ${describeOrigin(restore)}`,
      'Warning',
    ),
  );
}

function restoreObstacle(plane: ObservedControlPlane, restore: Restore): Activity | undefined {
  const { pass, settings, members, superseded } = plane;
  const unseen = [...members, ...superseded].find(
    ({ host, worker }) => !host && !isForgotten(pass, worker.slot.host, worker.id),
  );
  // With no quorum to list etcd's members, only the hosts can show that there are no more of them.
  const vouched = plane.etcdMembers && strangersIn(plane).length === 0;
  const hidden =
    unseen?.worker.slot.host ??
    (vouched ? undefined : hiddenHost(pass, members.length > 0 ? plane.template.hosts : undefined));
  if (hidden) {
    const message = `${hidden} cannot be seen, and a member there could bring the old cluster back. If it is off for good, \`drover host forget ${hidden}\``;
    return { reason: 'HostUnreachable', message, stuck: true };
  }
  const template = templateAt(settings, restore.version);
  const host = restoringHost(plane, restore, template);
  if (typeof host !== 'string') return { ...host, stuck: true };
  const volumes = restoreAttachments(pass, template, restore.origin, host);
  return hostObstacle(pass, template, host) ?? ('reason' in volumes ? volumes : undefined);
}

/** The host that has the disk, or else one with room, and best one that has the snapshot already. */
function restoringHost(
  plane: ObservedControlPlane,
  { origin }: Restore,
  template: PoolConfig,
): string | FailureInfo {
  const { pass, members, superseded } = plane;
  const disk = origin.kind === 'disk' && retainedDisks(pass).find(({ name }) => name === origin.disk);
  if (disk === undefined)
    return { reason: 'NoEtcdDisk', message: `${describeOrigin({ origin })} cannot be found` };
  if (disk && !template.hosts.includes(disk.host))
    return {
      reason: 'NoEtcdDisk',
      message: `the disk is on ${disk.host}, so add that to controlPlane.hosts`,
    };
  const has = (host: string): number =>
    Number(origin.kind === 'snapshot' && pass.host(host)?.storage?.images.has(origin.digest));
  const hosts = availableHosts(pass, template)
    .filter((host) => !disk || disk.host === host)
    .sort((a, b) => has(b) - has(a));
  const shortages = hosts.map((host) => shortageOn(plane, template, host, [...members, ...superseded]));
  return (
    hosts[shortages.indexOf(undefined)] ??
    shortages[0] ??
    noHostProblem(pass, disk ? [disk.host] : template.hosts)
  );
}
