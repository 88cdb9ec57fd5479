import { pluralize } from '../../common/text.ts';
import type { ControlPlaneResource } from '../../model/formats/api-resources.ts';
import type { PlanResource } from '../../model/formats/plan-resource.ts';
import { section } from './format.ts';

const EFFECTS: Record<PlanResource['changes'][number]['change'], string> = {
  inPlace: 'applied in place',
  rolls: 'makes workers out of date',
  restart: 'needs a restart',
  refused: 'cannot change',
};

/** Members first, and no kind that has none. */
export function byKind(
  names: string[],
  plane: ControlPlaneResource | undefined,
): [kind: string, names: string[]][] {
  const members = names.filter((name) => plane?.members.some((member) => member.name === name));
  const groups = { member: members, worker: names.filter((name) => !members.includes(name)) };
  return Object.entries(groups).filter(([, each]) => each.length > 0);
}

function effectOf(
  { key, change }: PlanResource['changes'][number],
  plane: ControlPlaneResource | undefined,
): string {
  if (change !== 'rolls' || !plane || key.startsWith('pools.')) return EFFECTS[change];
  return `makes ${key.startsWith('controlPlane.') ? 'members' : 'the members and workers that use it'} out of date`;
}

function valuesOf({ from, to }: PlanResource['changes'][number]): string {
  return from === undefined && to === undefined ? '' : `${from ?? '(not set)'} -> ${to ?? '(not set)'}`;
}

function fateOf({
  pool,
  live,
  file,
  after,
  autoscaled,
  scheduled,
}: NonNullable<PlanResource['sizes']>[number]): string {
  if (autoscaled) return 'its autoscaler sets the size';
  if (after !== live) return `a reload sets it to ${after}`;
  if (scheduled) return 'a reload leaves it; its schedule sets the size';
  return `a reload leaves it, as replicas has not been edited; \`drover scale ${pool} ${file}\` sets it`;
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
