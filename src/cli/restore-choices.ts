import { type DaemonClient, NO_TIMEOUT } from '../api-client/client.ts';
import type { DiskResource, MemberResource, SnapshotList } from '../model/formats/api-resources.ts';
import { CONTROL_PLANE } from '../model/formats/control-plane-name.ts';
import { age } from './output/format.ts';

export interface RestoreChoice {
  name: string;
  kind: 'member' | 'snapshot' | 'disk';
  /** What it holds, in words. */
  data: string;
}

/** Members' own data come first, since they are newer than any snapshot. Then snapshots, the newest first. */
export async function restoreChoices(
  client: DaemonClient,
  signal?: AbortSignal,
): Promise<{ choices: RestoreChoice[]; warnings: string[] }> {
  const [members, disks, { items, warnings }] = await Promise.all([
    client.list<MemberResource>('/v1/members', {}, signal),
    client.list<DiskResource>('/v1/disks', {}, signal),
    client.call<SnapshotList>('/v1/snapshots', { signal, idleTimeout: NO_TIMEOUT }),
  ]);
  const survivors = members
    .filter(({ etcd }) => etcd.voted && disks.some(({ name }) => name === etcd.disk))
    // One whose etcd is silent may have stopped long ago.
    .sort((a, b) => Number(b.etcd.size !== null) - Number(a.etcd.size !== null));
  const kept = disks.filter(
    ({ name, worker, disk }) =>
      worker.startsWith(`${CONTROL_PLANE}-`) &&
      disk.startsWith('etcd-') &&
      !members.some(({ etcd }) => etcd.disk === name),
  );
  const choices = [
    ...survivors.map(({ name, etcd }): RestoreChoice => {
      const data = etcd.size === null ? 'as when its etcd stopped' : 'current';
      return { name, kind: 'member', data };
    }),
    ...items.toReversed().map(({ name, time, locations, foreign }): RestoreChoice => {
      const data = `${age(time)} old, ${locations.join(' and ')}${foreign ? ', of another cluster' : ''}`;
      return { name, kind: 'snapshot', data };
    }),
    ...kept.map(({ name, host }): RestoreChoice => {
      return { name, kind: 'disk', data: `as before an earlier restore, on ${host}` };
    }),
  ];
  return { choices, warnings };
}
