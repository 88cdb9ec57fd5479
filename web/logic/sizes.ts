import { formatDuration } from '../../src/common/units.ts';
import type { PoolSize } from '../../src/model/formats/history.ts';

export interface Span {
  from: number;
  to: number;
  /** Null where nothing is known. */
  counts: PoolSize['counts'];
}

/** They cover all the time from `from` to `to`. */
export function spansOf(sizes: readonly PoolSize[], from: number, to: number): Span[] {
  const starts = [
    { at: from, counts: null },
    ...sizes.map(({ time, counts }) => ({ at: Date.parse(time), counts })),
  ];
  return starts
    .map(({ at, counts }, index) => ({ from: Math.max(at, from), to: starts[index + 1]?.at ?? to, counts }))
    .filter((span, index) => span.to > span.from || index === sizes.length);
}

/** The most workers that the chart has to show. */
export function peakOf(spans: readonly Span[]): number {
  const heights = spans.map(({ counts }) =>
    counts ? Math.max(counts.replicas, counts.ready + counts.unknown) : 0,
  );
  return Math.max(1, ...heights);
}

export function describeCounts(counts: Span['counts']): string {
  if (!counts) return 'not known';
  const { replicas, ready, unknown } = counts;
  return `size ${replicas}, ${ready} Ready${unknown > 0 ? `, ${unknown} not known` : ''}`;
}

export function summaryOf(spans: readonly Span[]): string {
  const sizes = spans.flatMap(({ counts }) => counts?.replicas ?? []);
  if (sizes.length === 0) return 'Nothing is known of this time.';
  const [least, most] = [Math.min(...sizes), Math.max(...sizes)];
  const lasting = (text: string, holds: (counts: Span['counts']) => boolean): string => {
    const total = spans.reduce((sum, { from, to, counts }) => sum + (holds(counts) ? to - from : 0), 0);
    const time = formatDuration(total);
    return time === '0s' ? '' : ` ${text} for ${time}.`;
  };
  return (
    `Size ${least === most ? least : `${least} to ${most}`}.` +
    lasting(
      'Short of Ready workers',
      (counts) => counts !== null && counts.ready + counts.unknown < counts.replicas,
    ) +
    lasting('Not known', (counts) => counts === null || counts.unknown > 0)
  );
}
