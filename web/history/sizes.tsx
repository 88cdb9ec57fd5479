import { useState } from 'preact/hooks';
import { DAY } from '../../src/common/units.ts';
import type { PoolHistory } from '../../src/model/formats/history.ts';
import { changeView, useRoute } from '../data/route.ts';
import { describeCounts, peakOf, type Span, spansOf, summaryOf } from '../logic/sizes.ts';
import { Card } from '../ui/card.tsx';
import { Key } from './key.tsx';

const WIDTH = 1000;
const HEIGHT = 100;
/** Keeps the line of the largest size, and of none, inside the picture. */
const MARGIN = 3;

const TIME = new Intl.DateTimeFormat(undefined, {
  month: 'short',
  day: 'numeric',
  hour: 'numeric',
  minute: '2-digit',
});
const EXACT_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium' });

export function Sizes({ pools, until, named }: { pools: PoolHistory[]; until: number; named: boolean }) {
  const week = useRoute().view.get('sizes') === 'week';
  const times = pools.flatMap(({ sizes }) => sizes.map(({ time }) => Date.parse(time)));
  const to = Math.max(until, ...times);
  // A new installation's few minutes would be too thin to see in a whole day.
  const from = Math.max(to - (week ? 7 * DAY : DAY), Math.min(to - 1, ...times));
  const period = (
    <div class="chips end">
      <button type="button" aria-pressed={!week} onClick={() => changeView({ sizes: null })}>
        Day
      </button>
      <button type="button" aria-pressed={week} onClick={() => changeView({ sizes: 'week' })}>
        Week
      </button>
    </div>
  );
  return (
    <Card title="Size over time" class="chart" aside={period}>
      <Key of={{ size: 'Size', ready: 'Ready', unknown: 'Not known' }} />
      <div class="sizes">
        {pools.map(({ pool, sizes }) => (
          <SizeChart key={pool} name={named ? pool : ''} spans={spansOf(sizes, from, to)} />
        ))}
      </div>
    </Card>
  );
}

function SizeChart({ name, spans }: { name: string; spans: Span[] }) {
  const [listing, setListing] = useState(false);
  const [from, to] = [spans[0]?.from ?? 0, spans.at(-1)?.to ?? 0];
  const peak = peakOf(spans);
  const x = (time: number): string => ((WIDTH * (time - from)) / (to - from)).toFixed(2);
  const y = (count: number): number =>
    HEIGHT - MARGIN - Math.round(((HEIGHT - 2 * MARGIN) * count * 10) / peak) / 10;
  const path = (draw: (span: Span, counts: NonNullable<Span['counts']>, index: number) => string): string =>
    spans.map((span, index) => (span.counts ? draw(span, span.counts, index) : '')).join('');
  const box = (span: Span, top: number, bottom: number): string =>
    `M${x(span.from)} ${top}H${x(span.to)}V${bottom}H${x(span.from)}Z`;

  return (
    <figure>
      <figcaption>
        {name && <b>{name}</b>} <span class="muted">{summaryOf(spans)}</span>
      </figcaption>
      <div class="plot" aria-hidden="true">
        <span class="scale" data-from={peak} data-to="0" />
        {/* Its background means unknown, and what is known is painted over that. */}
        <svg
          class="chart-unknown"
          viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
          preserveAspectRatio="none"
          aria-hidden="true"
        >
          <path
            class="chart-none"
            d={path((span, { ready, unknown }) => box(span, 0, y(ready + unknown)) + box(span, y(0), HEIGHT))}
          />
          <path class="chart-ready" d={path((span, { ready }) => box(span, y(ready), y(0)))} />
          <path
            class="chart-size"
            d={path(
              (span, { replicas }, index) =>
                `${spans[index - 1]?.counts ? 'L' : 'M'}${x(span.from)} ${y(replicas)}H${x(span.to)}`,
            )}
          />
        </svg>
        <span class="axis" data-from={TIME.format(from)} data-to={TIME.format(to)} />
      </div>
      <details onToggle={({ currentTarget }) => setListing(currentTarget.open)}>
        <summary>Each change{name && <span class="unseen"> in {name}</span>}</summary>
        {listing && (
          // biome-ignore lint/a11y/noNoninteractiveTabindex: it has to scroll by keyboard
          <ol class="changes" tabIndex={0} aria-label="Changes, newest first">
            {spans.toReversed().map((span) => (
              <li key={span.from}>
                <time dateTime={new Date(span.from).toISOString()}>{EXACT_TIME.format(span.from)}</time>{' '}
                {describeCounts(span.counts)}
              </li>
            ))}
          </ol>
        )}
      </details>
    </figure>
  );
}
