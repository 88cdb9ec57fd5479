import { join } from 'node:path';
import { NODE_VERSIONS } from '../../packaging/node.ts';
import { sqliteAddon } from '../../packaging/sqlite.ts';
import { checkout, previousKubernetesVersion } from '../paths.ts';
import { runOnTerminal } from '../run.ts';
import { buildStockHost } from '../services/hosts/stock-host.ts';
import { buildDeb, NEXT_VERSION } from './drover-deb.ts';
import { buildImage } from './images/guest-image.ts';
import { buildStockImage } from './images/stock-image.ts';
import { releasedTarball } from './npm.ts';
import { addPreviousRelease, buildReleases } from './release-mirror.ts';
import { installCoredns } from './tools/coredns.ts';
import { installKubernetes } from './tools/kubernetes.ts';
import { installHostNetworkTools } from './tools/network-tools.ts';

const apt = (...names: string[]): void =>
  runOnTerminal(join(checkout, 'scripts/setup.sh'), ['apt', ...names]);

/** What each part of `test/full`, or a benchmark, needs in the cache, beyond what scripts/setup.sh puts there. */
const prerequisites: Record<string, (() => void)[]> = {
  bridges: [() => apt('python3'), installHostNetworkTools],
  packages: [() => buildImage('stock')],
  'stock-guest': [buildStockImage, buildReleases],
  dhcp: [buildStockImage, buildReleases],
  'broken-network': [buildStockImage, buildReleases],
  ignition: [() => buildImage('ignition')],
  'bundle-benchmark': [buildStockImage, () => buildStockImage('preinstalled'), buildReleases],
  'ignition-bundle': [() => buildImage('ignition'), buildReleases],
  metal: [() => buildImage('ignition'), buildReleases],
  'real-member': [buildStockImage, buildReleases, installCoredns],
  'in-place': [
    buildStockImage,
    buildReleases,
    () => installKubernetes(previousKubernetesVersion),
    addPreviousRelease,
  ],
  members: [() => installKubernetes(previousKubernetesVersion)],
  deb: [
    () => apt('lintian', 'man-db', 'bash-completion', 'zsh', 'fish'),
    () => buildDeb(),
    () => buildDeb(NEXT_VERSION),
    releasedTarball,
  ],
  recipes: [
    () => installKubernetes(previousKubernetesVersion),
    () => buildDeb(),
    () => buildDeb(NEXT_VERSION),
  ],
  'recipes-control-plane': [() => installKubernetes(previousKubernetesVersion), () => buildDeb()],
  'deb-guide': [() => buildDeb()],
  'stock-host': [() => buildStockHost('apparmor'), () => buildDeb()],
  'node-versions': Object.values(NODE_VERSIONS).map((version) => () => sqliteAddon(version)),
};

/** Needs the network, so not in a sandbox. */
export function prepareFor(part: string): void {
  for (const build of prerequisites[part] ?? []) build();
}
