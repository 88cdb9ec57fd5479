// npm run screenshot: retakes docs/images/dashboard.png. The daemon, libvirt, BIND and Kubernetes are real.
// To keep it quick, the VMs have no OS and the tests' kubelet joins in their place.
import '../lab/sandbox/enter.ts';
import { readFileSync, writeFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import { join } from 'node:path';
import { scratch, virsh } from '../lab/lab.ts';
import { checkout } from '../lab/paths.ts';
import { startBrowser } from '../lab/services/browser.ts';
import { MiB } from '../src/common/units.ts';
import { prepareSite } from '../test/support/lab/site.ts';

// In MiB: at most a twentieth of this machine, so that all fit. The VMs leave nearly all of it untouched.
const unit = 2 ** Math.floor(Math.log2(totalmem() / MiB / 20));
const pool = (replicas: number, cpus: number, units: number) => ({
  replicas,
  cpus,
  memory: `${units * unit}MiB`,
  image: 'debian',
  networks: ['lan'],
  disk: '20GiB',
});
const config = {
  api: { listen: '127.0.0.1:7480' },
  hosts: { local: { reservedMemory: `${2 * unit}MiB` } },
  pools: { general: pool(3, 1, 2), ingress: pool(2, 1, 1), batch: pool(1, 2, 2) },
};
const [site, browser] = await Promise.all([
  prepareSite({ teardown() {} }, { name: 'homelab', config }),
  startBrowser(),
]);

const foreign = join(scratch(), 'nas.xml');
writeFileSync(
  foreign,
  `<domain type="qemu"><name>nas</name><memory unit="MiB">${3 * unit}</memory><os><type>hvm</type></os></domain>`,
);
await virsh('create', foreign);
await site.drover.start();
await site.untilReady(6);
await site.scale(2, 'batch');
await site.untilPhase('batch-2', 'Joining');

const width = 1280;
const page = await browser.newPage({ viewport: { width, height: 880 }, deviceScaleFactor: 1.25 });
const token = readFileSync(join(site.drover.stateDir, 'api.token'), 'utf8').trim();
await page.goto(`http://127.0.0.1:7480/#token=${token}`);
await page.getByRole('row', { name: /batch-2/ }).waitFor();
// The picture ends below the chart of the pools' sizes.
const chart = await page.getByRole('region', { name: 'Size over time' }).boundingBox();
const clip = { x: 0, y: 0, width, height: Math.ceil((chart?.y ?? 0) + (chart?.height ?? 0)) + 12 };
await page.screenshot({ path: join(checkout, 'docs/images/dashboard.png'), fullPage: true, clip });
await browser.close();
process.exit();
