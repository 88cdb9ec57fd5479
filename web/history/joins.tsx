import type { Join } from '../../src/model/formats/history.ts';
import { describeOutcome, describeStages, STAGES, segmentsOf } from '../logic/joins.ts';
import { Age } from '../ui/age.tsx';
import { Card } from '../ui/card.tsx';
import { useShowMore } from '../ui/show-more.tsx';
import { Key } from './key.tsx';

const AT_FIRST = 5;

export function Joins({ joins }: { joins: Join[] }) {
  const newestFirst = joins.toSorted((a, b) => b.startedAt.localeCompare(a.startedAt));
  const [shown, more] = useShowMore(newestFirst, AT_FIRST);
  // One scale for all, so that the bars can be compared.
  const longest = Math.max(1, ...shown.flatMap(segmentsOf).map(({ offset, took }) => offset + took));
  return (
    <Card title="Time to join" class="chart">
      {joins.length === 0 ? (
        <p class="empty">drover has not seen a worker join yet.</p>
      ) : (
        <>
          <Key of={{ ...STAGES, unknown: 'Not known' }} />
          <ol class="rows joins">
            {shown.map((join) => (
              <li key={join.id}>
                <p class="line">
                  <b>{join.worker}</b>{' '}
                  <span class="muted">
                    began <Age of={join.startedAt} suffix=" ago" />
                  </span>{' '}
                  <span class={`end ${join.outcome}`}>{describeOutcome(join)}</span>
                </p>
                <Bar join={join} longest={longest} />
                <p class="muted">{describeStages(join)}</p>
              </li>
            ))}
          </ol>
          {more}
        </>
      )}
    </Card>
  );
}

function Bar({ join, longest }: { join: Join; longest: number }) {
  const segments = segmentsOf(join);
  const whole = segments.reduce((sum, { took }) => sum + took, 0);
  // With no known end, the unknown part runs to the edge.
  const length = join.total === null ? longest : whole;
  const share = (ms: number, of = length): string => `${(100 * ms) / of}%`;
  return (
    <svg class="chart-unknown" style={{ width: share(length, longest) }} aria-hidden="true">
      {segments.map(
        ({ stage, offset, took }) =>
          stage !== 'unknown' && (
            <rect key={stage} class={`chart-${stage}`} x={share(offset)} width={share(took)} height="100%" />
          ),
      )}
    </svg>
  );
}
