import '../lab/sandbox/enter.ts';
import { rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { run, scratch, until } from '../lab/lab.ts';
import { guestImage } from '../lab/prepare/images/guest-image.ts';
import { formatSize } from '../src/common/units.ts';
import { reload } from '../test/support/lab/checks.ts';
import { startSite } from '../test/support/lab/site.ts';
import { eventsOf } from './events.ts';
import { formatRatio, formatTime, medians, report, timed } from './measure.ts';

const site = await startSite({ teardown() {} });
const events = await eventsOf(site.drover.socket);
const [source, copy] = [guestImage(), join(scratch(), 'copy.qcow2')];
const checksum = `sha256:${(await run('sha256sum', [source])).split(' ')[0]}`;
const imported = async () => (await site.events()).some(({ reason }) => reason === 'ImageImported');
await until("the import of the lab's blank image", imported);

async function byDrover() {
  const added = {
    images: { large: { source, checksum, install: 'preinstalled' } },
    pools: { large: { replicas: 0, image: 'large', networks: ['lan'] } },
  };
  const took = await timed(() => Promise.all([events.next('ImageImported'), reload(site, added)]));
  const removed = { images: { large: undefined }, pools: { large: undefined } };
  await Promise.all([events.next('ImageRemoved'), reload(site, removed)]);
  return took;
}

async function byHand() {
  const took = await timed(async () => {
    await run('sha256sum', [source]);
    await run('qemu-img', ['convert', '-O', 'qcow2', source, copy]);
  });
  rmSync(copy);
  return took;
}

const { drover, bare } = await medians(7, { drover: byDrover, bare: byHand });
report({
  measure: `Importing an image of ${formatSize(statSync(source).size)}`,
  result: `${formatTime(drover)}, ${formatRatio(drover, bare)}`,
  beside: `\`sha256sum\` and \`qemu-img convert\`: ${formatTime(bare)}`,
  target: 'at most 1.3×',
  met: drover <= 1.3 * bare,
});
process.exit();
