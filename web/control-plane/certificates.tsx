import { DAY } from '../../src/common/units.ts';
import type { MemberResource } from '../../src/model/formats/api-resources.ts';
import { useLive } from '../data/live.ts';
import { counted } from '../logic/format.ts';
import { Card } from '../ui/card.tsx';
import { Time } from '../ui/time.tsx';

/** Each member's, and a worker's if that is the first in the cluster to expire. */
export function Certificates({ members }: { members: readonly MemberResource[] }) {
  const { status, takenAt } = useLive();
  const earliest = status.earliestCertificateExpiry;
  const ends = new Map(members.flatMap(({ name, certificateExpiry: time }) => (time ? [[name, time]] : [])));
  if (earliest) ends.set(earliest.node, earliest.time);
  return (
    <Card title="Certificates">
      <p class="inset muted">drover renews them before they expire, as long as it runs.</p>
      <ul class="rows states">
        {[...ends]
          .sort((a, b) => a[1].localeCompare(b[1]))
          .map(([name, time]) => {
            const left = Date.parse(time) - takenAt;
            return (
              <li key={name}>
                <div>
                  <b>{name}</b>
                  <p class="muted">
                    <Time of={time} />
                  </p>
                </div>
                {left > 0 ? `${counted(Math.floor(left / DAY), 'day')} left` : <b>Expired</b>}
              </li>
            );
          })}
      </ul>
    </Card>
  );
}
