import t from 'tap';
import { sentenceOf } from '../../web/logic/event-text.ts';

process.env.TZ = 'Asia/Tokyo';
const NOW = Date.parse('2030-06-01T00:00:00Z');
const told = (message, reason = 'Requested', name = 'w') =>
  sentenceOf({ id: 1, time: '', type: 'Normal', kind: 'pool', name, reason, message }, NOW, ['far']);

t.test('a request is told as who asked for what', async (t) => {
  for (const [request, asked] of [
    ['PUT /v1/pools/w/scale {"replicas":12}', 'scale w to 12'],
    ['POST /v1/pools/w/roll', 'roll w'],
    ['POST /v1/pools/w/roll?all=false', 'roll w'],
    ['POST /v1/pools/w/roll?all', 'replace every worker of w'],
    ['POST /v1/workers/w/reboot?force=true&cancel=1', 'call off the reboot of w'],
    ['POST /v1/hosts/w/stop?force=false', 'stop w'],
    ['POST /v1/hosts/w/stop?force=true', 'stop w with no drain'],
    ['POST /v1/hosts/w/forget {"poweredOff":true}', 'forget w'],
    ['POST /v1/workers/w/exec to run uname', 'run uname in w'],
    ['DELETE /v1/workers/w?shrink=false', 'delete w'],
    ['DELETE /v1/workers/w?shrink=true', 'delete w and shrink its pool'],
    ['DELETE /v1/workers/w?force&shrink=1', 'delete w by force and shrink its pool'],
    ['DELETE /v1/disks/w-1.data?force=true', 'delete the disk w-1.data'],
    ['POST /v1/restore {"from":"old","dryRun":true}', 'check a restore from old'],
    ['POST /v1/restore {"from":"old","dryRun":false}', 'restore the cluster from old'],
    ['NodeGroupIncreaseSize 2', 'grow w by 2'],
  ])
    t.equal(told(`${request}, by the full token from ::1`), `The full token from ::1 asked to ${asked}.`);
  t.equal(
    told('POST /v1/reload, by uid 0 (pid 7) on the socket'),
    'uid 0 (pid 7) on the socket asked to apply the config.',
  );
  t.equal(told('POST /v2/new, by somebody'), 'POST /v2/new, by somebody.', 'an unknown one stays whole');
});

t.test('a phrase becomes a sentence, and names keep their spelling', async (t) => {
  t.equal(told('created its disk', 'Created'), 'Created its disk.');
  for (const text of ['far is stopped.', 'w-1 failed.', 'etcd has no quorum.'])
    t.equal(told(text, 'Other'), text);
  t.match(told('it is tried at 2030-06-01T01:02:03Z', 'Failed'), /^It is tried at 10.02.03/);
});
