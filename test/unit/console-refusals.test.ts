import t from 'tap';
import { DaemonOperations } from '../../src/operations/daemon-operations.ts';

t.test('a log in a storage pool that cannot be read is not passed off as empty', async (t) => {
  const worker = { id: 'a', slot: { name: 'general-1', host: 'local' }, poweredOnAt: null };
  const records = { members: new Map(), workers: new Map([['a', worker]]) };
  const host = { view: () => ({ known: true, value: { storage: null } }) };
  const operations = new DaemonOperations({
    engine: { world: () => ({ records }) },
    hosts: new Map([['local', host]]),
  });
  t.equal(
    (await operations.console('general-1', 0)).data.length,
    0,
    'a VM that has never run has written nothing',
  );
  worker.poweredOnAt = 1;
  await t.rejects(operations.console('general-1', 0), { kind: 'unavailable', reason: 'StorageUnavailable' });
});
