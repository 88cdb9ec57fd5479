import type { WorkerResource } from '../../src/model/formats/api-resources.ts';
import { workerLink } from '../data/route.ts';
import { Age } from '../ui/age.tsx';
import { Message } from '../ui/message.tsx';
import { PhaseBadge } from '../ui/phase-badge.tsx';

function noteOn(worker: WorkerResource): string {
  const notes = [
    worker.message,
    worker.protected && 'protected',
    worker.outOfDate.length > 0 && 'out of date',
  ];
  return notes.filter(Boolean).join(' · ');
}

export function WorkerTable({ workers }: { workers: readonly WorkerResource[] }) {
  return (
    <table>
      <thead>
        <tr>
          <th scope="col">Name</th>
          <th scope="col" class="phase">
            Phase
          </th>
          <th scope="col" class="extra host">
            Host
          </th>
          <th scope="col" class="extra address">
            Address
          </th>
          <th scope="col" class="extra age">
            Age
          </th>
        </tr>
      </thead>
      <tbody>
        {workers.map((worker) => (
          <tr key={worker.id}>
            <th scope="row">
              <div class="named">
                <a href={workerLink(worker.name)}>{worker.name}</a>{' '}
                <span class="muted" title={noteOn(worker)}>
                  <Message text={noteOn(worker)} />
                </span>
              </div>
            </th>
            <td>
              <PhaseBadge worker={worker} />
            </td>
            <td class="extra">{worker.host}</td>
            <td class="extra">{worker.addresses[0]}</td>
            <td class="extra age">
              <Age of={worker.createdAt} />
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
