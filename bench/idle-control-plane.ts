import '../lab/sandbox/enter-as-root.ts';
import { until } from '../lab/lab.ts';
import { preparePlayedSite } from '../test/support/lab/played-site.ts';
import { measureIdle } from './idle-daemon.ts';

const site = await preparePlayedSite({ teardown() {} }, { pools: { general: { replicas: 10 } } });
await measureIdle(site, '10 workers and a control plane', async () => {
  await site.untilMembers(1);
  await site.untilReady(10);
  const taken = async () => (await site.events()).some(({ reason }) => reason === 'SnapshotTaken');
  await until('the first snapshot', taken, 300_000);
});
process.exit();
