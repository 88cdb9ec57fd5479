import { useEffect, useState } from 'preact/hooks';
import { formatSize } from '../../src/common/units.ts';
import type {
  ControlPlaneResource,
  SnapshotList,
  SnapshotResource,
  TakenSnapshot,
} from '../../src/model/formats/api-resources.ts';
import type { Request } from '../data/action.ts';
import { useLive } from '../data/live.ts';
import { useReading } from '../data/reading.ts';
import { Action } from '../ui/action.tsx';
import { Card } from '../ui/card.tsx';
import { FullTokenOnly } from '../ui/controls-card.tsx';
import { Cautions } from '../ui/fates.tsx';
import { Refusal } from '../ui/message.tsx';
import { useShowMore } from '../ui/show-more.tsx';
import { Time } from '../ui/time.tsx';

const REASONS: Record<SnapshotResource['reason'], string> = {
  scheduled: 'on schedule',
  manual: 'on request',
  upgrade: 'before an upgrade',
  restore: 'before a restore',
};
const PLACES = { local: 'on the host', s3: 'in S3' };

const placesOf = ({ locations }: SnapshotResource): string =>
  locations.map((each) => PLACES[each]).join(' and ');

export function Snapshots({ plane }: { plane: ControlPlaneResource }) {
  const { connected } = useLive();
  // Each listing goes to S3.
  const { value, problem, read } = useReading((client) =>
    client.callSlow<SnapshotList>('GET', 'v1/snapshots'),
  );
  useEffect(() => {
    if (connected) void read();
  }, [plane.lastSnapshot, connected]);
  const [shown, more] = useShowMore(value?.items.toReversed() ?? [], 6);
  const [taken, setTaken] = useState<TakenSnapshot | 'taking' | null>(null);
  const result = taken === 'taking' ? null : taken;

  const take: Request = async (client) => {
    setTaken('taking');
    try {
      setTaken(await client.callSlow<TakenSnapshot>('POST', 'v1/snapshots'));
      void read();
    } catch (error) {
      setTaken(null);
      throw error;
    }
  };
  const unavailable =
    !plane.members.some(({ etcd }) => etcd.healthy) && 'No member is healthy, so no snapshot can be taken.';
  const progress =
    (taken === 'taking' && 'Taking a snapshot. A large one takes minutes.') ||
    (result && `The new snapshot is verified, and is stored ${placesOf(result)}.`);

  return (
    <Card title="Snapshots">
      <FullTokenOnly to="take a snapshot">
        <div class="buttons control inset">
          <p class="muted" role="status">
            {progress || unavailable || 'A snapshot holds the data in etcd and the keys of the cluster.'}
          </p>
          <Action
            label="Take a snapshot"
            subject={`${plane.quorum}`}
            unavailable={unavailable}
            request={take}
          />
        </div>
      </FullTokenOnly>
      <div class="inset">
        <Refusal text={problem} />
        <Cautions texts={[...(result?.warnings ?? []), ...(value?.warnings ?? [])]} />
      </div>
      {value?.items.length === 0 && value.warnings.length === 0 && (
        <p class="empty">There are no snapshots yet.</p>
      )}
      <ul class="rows">
        {shown.map((each) => (
          <li key={each.name}>
            <div class="line">
              <b>
                <Time of={each.time} />
              </b>
              <span class="muted end">
                {[REASONS[each.reason], each.version, formatSize(each.size), placesOf(each)].join(' · ')}
                {each.foreign && ' · of another cluster'}
              </span>
            </div>
            <p class="muted">{each.name}</p>
          </li>
        ))}
      </ul>
      {more}
    </Card>
  );
}
