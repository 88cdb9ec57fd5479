import { readdirSync } from 'node:fs';
import t from 'tap';
import { DAY, HOUR } from '../../src/common/units.ts';
import {
  checkCertificates,
  checkMember,
  checkQuorum,
  checkSnapshotAge,
} from '../../src/doctor/checks/control-plane.ts';

const now = Date.parse('2030-01-02T00:00:00Z');
const member = (more = {}) => ({ slot: { name: 'control-plane-1' }, joinedAt: 1, member: {}, ...more });
const listed = [...['1', '2', '3'].map((id) => ({ id, learner: false })), { id: '4', learner: true }];
const up = (id, more = {}) => ({ etcd: { id, alarms: [], members: listed, ...more }, apiFailure: null });
const refused = { reason: 'Refused', message: 'refused' };
const down = { etcd: refused, apiFailure: refused };

t.test('a member fails for its etcd or its API server, unless drover is changing it', async (t) => {
  t.match(checkMember(member(), up('1', { leader: true })), { status: 'pass', message: /the leader/ });
  for (const [probe, message] of [
    [down, /etcd: refused\nAPI server: refused/],
    [{ ...up('1'), apiFailure: refused }, /^API server: refused$/],
    [up('1', { members: undefined }), /serves no reads/],
    [up('1', { alarms: ['NOSPACE'] }), /alarm NOSPACE/],
  ])
    t.match(checkMember(member(), probe), { status: 'fail', message, remedy: /describe control-plane-1/ });
  t.equal(checkMember(member({ joinedAt: null }), down).status, 'warn');
  t.equal(checkMember(member({ joinedAt: null, member: { failures: 1 } }), down).status, 'fail');
});

t.test("quorum counts etcd's own voters, and no learner", async (t) => {
  t.match(checkQuorum([up('1'), up('2'), up('3')]), { status: 'pass', message: /3 of 3 .* loss of 1/ });
  t.match(checkQuorum([up('1'), up('2'), down, up('4')]), { status: 'warn', message: /2 of 3 .* no loss/ });
  t.match(checkQuorum([up('1', { members: undefined }), down, down]), { status: 'fail', remedy: /restore/ });
});

t.test('the certificates that end first decide', async (t) => {
  const ending = (...days) =>
    checkCertificates(
      new Map(
        days.map((left, index) => [
          member({ slot: { name: `m${index}` } }),
          { certificateExpiry: now + left * DAY },
        ]),
      ),
      now,
    );
  t.match(ending(300, 89), { status: 'pass', message: /m1 expire first, on 2030-04-01/ });
  t.same([ending(300, 30).status, ending(3, 300).status, ending().status], ['warn', 'fail', 'warn']);
});

t.test("only this cluster's whole snapshots count, and none is touched", async (t) => {
  const snapshots = {
    '20300101T000000Z-scheduled-v1.34.3-1a2b3c4d.tar': '',
    '20300101T230000Z-manual-v1.34.3-1a2b3c4d.tar.partial': '',
    '20300101T230000Z-manual-v1.34.3-ffffffff.tar': '',
    '20400101T230000Z-manual-v1.34.3-1a2b3c4d.tar': '',
  };
  const dir = t.testdir({ snapshots });
  const check = (every, id = '1a2b3c4d-', epoch = 0) =>
    checkSnapshotAge(dir, { snapshots: { every } }, { identity: { id }, epoch }, now);
  t.match(check(12 * HOUR), { status: 'pass', message: /20300101T000000Z.* is 1d old/ });
  t.match(check(6 * HOUR), { status: 'fail', message: /due every 6h/ });
  t.same([check(HOUR, '00000000', now - HOUR).status, check(HOUR, '00000000').status], ['warn', 'fail']);
  t.equal(readdirSync(`${dir}/snapshots`).length, 4);
});
