import type { MemberResource } from '../../src/model/formats/api-resources.ts';
import { Blockers } from '../ui/blockers.tsx';
import { Message } from '../ui/message.tsx';
import { PhaseBadge } from '../ui/phase-badge.tsx';

function factsOf({ etcd, version, addresses, endpoint, outOfDate }: MemberResource): string {
  return [
    etcd.role ? `etcd ${etcd.role}${etcd.healthy ? '' : ', unhealthy'}` : 'no quorum lists it',
    version,
    addresses[0],
    endpoint && 'holds the endpoint',
    outOfDate.length > 0 && `out of date in ${outOfDate.join(', ')}`,
  ]
    .filter(Boolean)
    .join(' · ');
}

/** `brief` leaves out all but what each is doing. */
export function MemberList({ members, brief }: { members: readonly MemberResource[]; brief?: boolean }) {
  return (
    <ul class="rows states">
      {members.map((member) => (
        <li key={member.id}>
          <div>
            <b>{member.name}</b> on {member.host}
            {!brief && <p class="muted">{factsOf(member)}</p>}
            <p class="muted">
              <Message text={member.message} />
            </p>
            {!brief && <Blockers blockers={member.blockers} />}
          </div>
          <PhaseBadge worker={member} />
        </li>
      ))}
    </ul>
  );
}
