import '../lab/sandbox/enter-as-root.ts';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { prepareDrover, run, startCluster, startLibvirt, until, virsh } from '../lab/lab.ts';
import { droverProgram } from '../lab/services/drover.ts';
import { Service } from '../lab/services/service.ts';
import { DEFAULT_SOCKET } from '../src/config/defaults.ts';
import { formatRatio, formatTime, medians, report, timed } from './measure.ts';

const [libvirt, cluster] = await Promise.all([startLibvirt(), startCluster()]);
const config = { api: undefined, pools: { general: { replicas: 3 } } };
const drover = await prepareDrover({ libvirt, cluster, config });
const serve = [process.execPath, droverProgram, 'serve', '--config', drover.configFile];
await new Service('drover', serve, async () => existsSync(DEFAULT_SOCKET)).start();
await until('three workers', async () => (await virsh('list', '--name')).split('\n').length === 3, 120_000);
const naming = join(drover.dir, 'naming.yaml');
writeFileSync(naming, `${readFileSync(drover.configFile, 'utf8')}api: {socket: ${DEFAULT_SOCKET}}\n`);

const get = (file) => () =>
  timed(() => run(process.execPath, [droverProgram, 'get', 'workers', '--config', file]));
const { usual, named, bare } = await medians(31, {
  usual: get(drover.configFile),
  named: get(naming),
  bare: () => timed(() => run(process.execPath, ['-e', '0'])),
});
for (const [measure, ms] of [
  ['`drover get workers`', usual],
  ['The same, with `api.socket` in the config', named],
]) {
  report({
    measure,
    result: `${formatTime(ms)}, ${formatRatio(ms, bare)}`,
    beside: `\`node -e 0\`: ${formatTime(bare)}`,
    target: 'at most 1.8×',
    met: ms <= 1.8 * bare,
  });
}
