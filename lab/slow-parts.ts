import { join } from 'node:path';
import { NODE_VERSIONS } from '../packaging/node.ts';
import { sqliteAddon } from '../packaging/sqlite.ts';
import { buildDeb, NEXT_VERSION } from './deb.ts';
import { buildImage } from './image.ts';
import { releasedTarball } from './npm.ts';
import { checkout } from './places.ts';
import { runShown } from './run.ts';

const apt = (...names: string[]): void => runShown(join(checkout, 'scripts/setup.sh'), ['apt', ...names]);

/** What each part of `test/full` needs in the cache, beyond what scripts/setup.sh puts there. */
const needs: Record<string, (() => void)[]> = {
  packages: [() => buildImage('stock')],
  ignition: [() => buildImage('ignition')],
  metal: [() => buildImage('ignition')],
  deb: [
    () => apt('lintian', 'man-db', 'bash-completion', 'zsh', 'fish'),
    () => buildDeb(),
    () => buildDeb(NEXT_VERSION),
    releasedTarball,
  ],
  'deb-guide': [() => buildDeb()],
  'node-versions': Object.values(NODE_VERSIONS).map((version) => () => sqliteAddon(version)),
};

/** Needs the network, so not in a seal. */
export function prepareFor(part: string): void {
  for (const build of needs[part] ?? []) build();
}
