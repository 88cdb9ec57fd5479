import { buildImage } from './image.ts';

/** What each part of `test/full` needs in the cache, beyond what scripts/setup.sh puts there. */
const needs: Record<string, (() => void)[]> = {
  packages: [() => buildImage('stock')],
  ignition: [() => buildImage('ignition')],
  metal: [() => buildImage('ignition')],
};

/** Needs the network, so not in a seal. */
export function prepareFor(part: string): void {
  for (const build of needs[part] ?? []) build();
}
