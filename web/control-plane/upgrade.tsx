import { compareVersions } from '../../src/common/kubernetes/version.ts';
import type { ControlPlaneResource, WorkerResource } from '../../src/model/formats/api-resources.ts';
import { useLive } from '../data/live.ts';
import { linkTo } from '../data/route.ts';
import { Card } from '../ui/card.tsx';

/** How far the members and the pools have come. It shows until the last worker that follows the version has it. */
export function Upgrade({
  plane: { version, targetVersion, members, replicas },
}: {
  plane: ControlPlaneResource;
}) {
  const { workers, status } = useLive();
  const hasIt = (each: Pick<WorkerResource, 'version'>): boolean =>
    each.version !== null && compareVersions(each.version, targetVersion) === 0;
  const isUnderWay = version !== null && !hasIt({ version });
  const serving = workers.filter(({ standby }) => !standby);
  if (!isUnderWay && !serving.some((each) => !hasIt(each) && each.outOfDate.includes('version'))) return null;

  const done = (all: readonly Pick<WorkerResource, 'version' | 'phase'>[]): number =>
    all.filter((each) => hasIt(each) && each.phase === 'Ready').length;
  const rows = [
    { name: 'Members', link: '', done: done(members), of: replicas },
    ...status.pools.map(({ name, replicas: of }) => {
      const own = serving.filter(({ pool }) => pool === name);
      return { name, link: linkTo(['pools', name]), done: Math.min(of, done(own)), of };
    }),
  ];
  return (
    <Card title={`Upgrade to ${targetVersion}`}>
      <p class="inset muted">
        drover takes a snapshot, then upgrades one member at a time, and then the pools that follow{' '}
        <code>cluster.version</code>.
      </p>
      <ul class="rows">
        {rows
          .filter(({ of }) => of > 0)
          .map(({ name, link, done, of }) => (
            <li key={link}>
              <div class="line">
                {link ? <a href={link}>{name}</a> : <b>{name}</b>}
                <span class="end">
                  {done} of {of} upgraded
                </span>
              </div>
              <div class="meter thin" aria-hidden="true">
                {done > 0 && (
                  <span class={done < of ? 'busy' : 'good'} style={{ width: `${(100 * done) / of}%` }} />
                )}
              </div>
            </li>
          ))}
      </ul>
    </Card>
  );
}
