import { useLive } from '../data/live.ts';
import { linkTo } from '../data/route.ts';
import { History } from '../history/history.tsx';
import { concernsOf, warningsOf } from '../logic/attention.ts';
import { counted } from '../logic/format.ts';
import { Age } from '../ui/age.tsx';
import { Badge } from '../ui/badge.tsx';
import { Events } from '../ui/events.tsx';
import { Heading } from '../ui/heading.tsx';
import { Concerns } from './attention.tsx';
import { ControlPlane } from './control-plane.tsx';
import { Components, Health } from './health.tsx';
import { Hosts } from './hosts.tsx';
import { Pools } from './pools.tsx';
import { Workers } from './workers.tsx';

export function Overview() {
  const { status, workers, hosts, events, connected } = useLive();
  return (
    <>
      <div class="title">
        <Heading text={status.name} />
        {status.healthy && connected && <Badge tone="good">Nothing needs attention</Badge>}
        {status.verdict === 'unknown' && connected && <Badge tone="busy">Connecting</Badge>}
        <p class="muted end">
          {counted(workers.length, 'worker')} · {counted(hosts.length, 'host')} · drover {status.version}, up{' '}
          <Age of={status.startedAt} />
        </p>
        <a href={linkTo(['plan'])}>Config changes</a>
      </div>
      <Concerns heading="Needs attention" items={concernsOf(status, workers)} />
      <Concerns heading="Warnings" items={warningsOf(status)} />
      <Pools />
      <div class="columns">
        <div class="wide">
          <Workers />
          <History />
        </div>
        <div class="narrow">
          <ControlPlane />
          <Hosts />
          <Health />
          <Components />
        </div>
        <div class="wide">
          <Events events={events} named />
        </div>
      </div>
    </>
  );
}
