import type { Join } from '../../src/model/formats/history.ts';
import { formatElapsed } from './format.ts';

export const STAGES = {
  waiting: 'Waiting',
  preparing: 'Preparing',
  booting: 'Booting',
  starting: 'Becoming Ready',
} as const;

export type Stage = keyof typeof STAGES;

const ORDER = Object.keys(STAGES) as Stage[];

export interface Segment {
  stage: Stage | 'unknown';
  offset: number;
  took: number;
}

/** The time that no known stage accounts for is one segment, in the place of the first unknown stage. */
export function segmentsOf({ stages, total }: Join): Segment[] {
  const known = ORDER.reduce((sum, stage) => sum + (stages[stage] ?? 0), 0);
  let rest = Math.max(0, (total ?? known) - known);
  let offset = 0;
  return ORDER.flatMap((stage): Segment[] => {
    const took = stages[stage] ?? rest;
    if (stages[stage] === null) rest = 0;
    offset += took;
    return took > 0
      ? [{ stage: stages[stage] === null ? 'unknown' : stage, offset: offset - took, took }]
      : [];
  });
}

export function describeStages({ stages }: Join): string {
  return ORDER.flatMap((stage) => {
    const took = stages[stage];
    return took === 0 ? [] : `${STAGES[stage]} ${took === null ? 'not known' : formatElapsed(took)}`;
  }).join(' · ');
}

export function describeOutcome({ outcome, total, start }: Join): string {
  const time = total === null ? 'an unknown time' : formatElapsed(total);
  return `${outcome === 'ready' ? 'Ready' : 'Failed'} after ${time}${start === 'standby' ? ', from standby' : ''}`;
}
