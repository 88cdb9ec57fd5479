// How the CLI and the dashboard word the parts of a plan.
import type { ControlPlaneResource } from './api-resources.ts';
import type { PlanResource } from './plan-resource.ts';

const EFFECTS: Record<PlanResource['changes'][number]['change'], string> = {
  inPlace: 'applied in place',
  rolls: 'makes workers out of date',
  restart: 'needs a restart',
  refused: 'cannot change',
};

export function effectOf(
  { key, change }: PlanResource['changes'][number],
  plane: ControlPlaneResource | undefined,
): string {
  if (change !== 'rolls' || !plane || key.startsWith('pools.')) return EFFECTS[change];
  return `makes ${key.startsWith('controlPlane.') ? 'members' : 'the members and workers that use it'} out of date`;
}

export function fateOf({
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
  const leaves = 'a reload leaves it, as replicas has not been edited';
  // `init` writes 0, and no hint should invite anybody to empty a pool.
  return file > 0 ? `${leaves}; \`drover scale ${pool} ${file}\` sets it` : leaves;
}
