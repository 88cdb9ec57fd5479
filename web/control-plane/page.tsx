import { useLive } from '../data/live.ts';
import { RecentEvents } from '../events/recent.tsx';
import { Card } from '../ui/card.tsx';
import { PageTitle } from '../ui/page-title.tsx';
import { Certificates } from './certificates.tsx';
import { MemberList } from './members.tsx';
import { Snapshots } from './snapshots.tsx';
import { PlaneBadge, Summary } from './summary.tsx';
import { Upgrade } from './upgrade.tsx';

export function ControlPlanePage() {
  const plane = useLive().status.controlPlane;
  return (
    <>
      <PageTitle text="Control plane">{plane && <PlaneBadge plane={plane} />}</PageTitle>
      {plane ? (
        <div class="columns">
          <div class="wide">
            <Upgrade plane={plane} />
            <Card title="Members">
              <MemberList members={plane.members} />
            </Card>
          </div>
          <div class="narrow">
            <Card title="Summary">
              <Summary plane={plane} />
            </Card>
            <Certificates members={plane.members} />
          </div>
          <div class="wide">
            <Snapshots plane={plane} />
            <RecentEvents about={{ kind: 'member' }} />
          </div>
        </div>
      ) : (
        <p class="card empty">
          <b>drover does not run this cluster's control plane</b>
          The config has no <code>controlPlane</code>.
        </p>
      )}
    </>
  );
}
