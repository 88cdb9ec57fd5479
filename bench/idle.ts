import '../lab/sandbox/enter.ts';
import { prepareSite } from '../test/support/lab/site.ts';
import { measureIdle } from './idle-daemon.ts';

const site = await prepareSite({ teardown() {} }, { config: { pools: { general: { replicas: 10 } } } });
await measureIdle(site, '10 workers', () => site.untilReady(10));
process.exit();
