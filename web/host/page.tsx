import { formatSize } from '../../src/common/units.ts';
import type { HostResource, MemberResource } from '../../src/model/formats/api-resources.ts';
import { MemberList } from '../control-plane/members.tsx';
import { useLive } from '../data/live.ts';
import { RecentEvents } from '../events/recent.tsx';
import { HostBadge, Memory } from '../overview/hosts.tsx';
import { WorkersCard } from '../overview/workers-card.tsx';
import { Card } from '../ui/card.tsx';
import { Facts } from '../ui/facts.tsx';
import { Message } from '../ui/message.tsx';
import { PageTitle } from '../ui/page-title.tsx';
import { HostActions } from './actions.tsx';

function isToStop({ conditions }: Pick<MemberResource, 'conditions'>): boolean {
  const holds = (type: string): boolean =>
    conditions.some((each) => each.type === type && each.status === 'True');
  return holds('Running') && !holds('NeededForQuorum');
}

export function HostPage({ name }: { name: string }) {
  const { hosts, workers, status } = useLive();
  const host = hosts.find((each) => each.name === name);
  const own = workers.filter((worker) => worker.host === name);
  const members = status.controlPlane?.members.filter((member) => member.host === name) ?? [];
  return (
    <>
      <PageTitle text={name}>{host && <HostBadge host={host} />}</PageTitle>
      {host ? (
        <div class="columns">
          <div class="wide">
            {members.length > 0 && (
              <Card title="Members of the control plane">
                <MemberList members={members} />
              </Card>
            )}
            <WorkersCard workers={own} />
          </div>
          <div class="narrow">
            <HostActions host={host} hasRunning={[...own, ...members].some(isToStop)} />
            <Details host={host} />
          </div>
          <div class="wide">
            <RecentEvents about={{ kind: 'host', name }} />
          </div>
        </div>
      ) : (
        <p class="card empty" role="status">
          <b>There is no host of this name</b>
        </p>
      )}
    </>
  );
}

function Details({ host }: { host: HostResource }) {
  const { kind, uri, message, poweredOn, cpus, accelerator, memory, storage } = host;
  return (
    <Card title="Details">
      <Facts
        of={{
          Kind: kind === 'machine' ? 'Physical machine' : 'Hypervisor',
          Now: message && <Message text={message} />,
          URI: uri,
          Power: poweredOn !== undefined && (poweredOn ? 'On' : 'Off'),
          CPUs: cpus && `${cpus}${accelerator === 'tcg' ? ', emulated' : ''}`,
          Storage: storage && `${formatSize(storage.available)} free of ${formatSize(storage.capacity)}`,
          Memory: memory && formatSize(memory.total),
        }}
      />
      {memory && (
        <div class="hosts inset">
          <Memory memory={memory} />
        </div>
      )}
    </Card>
  );
}
