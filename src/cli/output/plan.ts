import { pluralize } from '../../common/text.ts';
import type { ControlPlaneResource } from '../../model/formats/api-resources.ts';
import type { PlanResource } from '../../model/formats/plan-resource.ts';
import { effectOf, fateOf } from '../../model/formats/plan-text.ts';
import { section } from './format.ts';

/** Members first, and no kind that has none. */
export function byKind(
  names: string[],
  plane: ControlPlaneResource | undefined,
): [kind: string, names: string[]][] {
  const members = names.filter((name) => plane?.members.some((member) => member.name === name));
  const groups = { member: members, worker: names.filter((name) => !members.includes(name)) };
  return Object.entries(groups).filter(([, each]) => each.length > 0);
}

function valuesOf({ from, to }: PlanResource['changes'][number]): string {
  return from === undefined && to === undefined ? '' : `${from ?? '(not set)'} -> ${to ?? '(not set)'}`;
}

export function renderPlan(
  { changes, sizes = [], steps, warnings, skipped = [], removes, replaces, restarts = [] }: PlanResource,
  plane: ControlPlaneResource | undefined,
): string {
  const settings = changes.map((change) => [
    change.key,
    `${change.contents ? 'its file has changed: ' : ''}${effectOf(change, plane)}`,
    valuesOf(change),
  ]);
  const summarize = (names: string[], verb: string): string[] =>
    byKind(names, plane).map(
      ([kind, each]) => `${pluralize(each.length, kind)} would be ${verb}: ${each.join(', ')}`,
    );
  return [
    ...(settings.length > 0 ? section('Settings', settings) : ['No setting has changed.']),
    ...section(
      'Sizes that differ from the file',
      sizes.map((size) => [size.pool, `${size.live} now, ${size.file} in the file`, fateOf(size)]),
    ),
    ...section(
      'First steps',
      steps.map(({ kind, name, message }) => [`${kind}/${name}`, message]),
    ),
    ...section(
      'Warnings',
      warnings.map((warning) => [warning]),
    ),
    ...section(
      'Files that were not compared',
      skipped.map((key) => [key]),
    ),
    ...(changes.some(({ change }) => change === 'rolls') &&
    [...removes, ...replaces, ...restarts].length === 0
      ? ['Nothing would be replaced or restarted now.']
      : []),
    ...summarize(removes, 'removed'),
    ...summarize(replaces, 'replaced'),
    ...summarize(restarts, 'drained and restarted in place'),
  ].join('\n\n');
}
