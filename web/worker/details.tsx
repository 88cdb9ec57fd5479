import type { WorkerResource } from '../../src/model/formats/api-resources.ts';
import { linkTo } from '../data/route.ts';
import { Card } from '../ui/card.tsx';
import { Facts } from '../ui/facts.tsx';

export function Details({ worker }: { worker: WorkerResource }) {
  const date = (time: string | null): string | null => time && new Date(time).toLocaleString();
  return (
    <Card title="Details">
      <Facts
        of={{
          [worker.standby ? 'Standby of' : 'Pool']: (
            <a href={linkTo(['pools', worker.pool])}>{worker.pool}</a>
          ),
          Host: <a href={linkTo(['hosts', worker.host])}>{worker.host}</a>,
          'DNS name': worker.fqdn,
          Addresses: worker.addresses.join('\n'),
          Kubelet: worker.version,
          'Out of date in': worker.outOfDate.join(', '),
          Created: date(worker.createdAt),
          'Certificate ends': date(worker.certificateExpiry),
          ID: worker.id,
        }}
      />
    </Card>
  );
}
