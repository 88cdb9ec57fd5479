import type {
  EventResource,
  HostResource,
  StatusResource,
  WorkerResource,
} from '../../src/model/formats/api-resources.ts';
import type { ApiClient } from './client.ts';

export interface Snapshot {
  /** By the daemon's clock. */
  takenAt: number;
  readOnly: boolean;
  /** The pools that the token may scale, even though it is read-only. */
  scales: string[];
  status: StatusResource;
  workers: WorkerResource[];
  hosts: HostResource[];
  events: EventResource[];
}

export async function takeSnapshot(client: ApiClient): Promise<Snapshot> {
  const [{ access, scale = [] }, status, workers, hosts, events] = await Promise.all([
    client.call<{ access: string; scale?: string[] }>('GET', 'v1/access'),
    client.call<StatusResource>('GET', 'v1/status'),
    client.list<WorkerResource>('v1/workers'),
    client.list<HostResource>('v1/hosts'),
    client.list<EventResource>('v1/events?limit=100'),
  ]);
  const readOnly = access !== 'full';
  return { takenAt: client.now(), readOnly, scales: scale, status, workers, hosts, events };
}
