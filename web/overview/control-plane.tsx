import { MemberList } from '../control-plane/members.tsx';
import { PlaneBadge, Summary } from '../control-plane/summary.tsx';
import { useLive } from '../data/live.ts';
import { linkTo } from '../data/route.ts';
import { Card } from '../ui/card.tsx';

export function ControlPlane() {
  const plane = useLive().status.controlPlane;
  if (!plane) return null;
  const aside = (
    <>
      <PlaneBadge plane={plane} />
      <a class="end" href={linkTo(['control-plane'])} aria-label="Details of the control plane">
        Details
      </a>
    </>
  );
  // The page has all the members. Here one is listed only while there is something to say about it.
  const busy = plane.members.filter(({ phase, message }) => phase !== 'Ready' || message);
  return (
    <Card title="Control plane" aside={aside}>
      <Summary plane={plane} brief />
      <MemberList members={busy} brief />
    </Card>
  );
}
