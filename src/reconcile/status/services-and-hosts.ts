import type { FailureInfo } from '../../common/fault.ts';
import { formatServer } from '../../config/schema/value-types.ts';
import type { HostResource, StatusResource } from '../../model/formats/api-resources.ts';
import { vmsIn } from '../../model/formats/records.ts';
import { isPending } from '../control-plane/outage.ts';
import type { Pass } from '../pass.ts';
import { hostStateOf } from '../plan/host/state.ts';
import { systemSubject } from '../plan/installation.ts';
import type { Plan } from '../plan/plan.ts';

export type ServiceStatus = StatusResource['services'][number];

const CONNECTING: FailureInfo = { reason: 'Connecting', message: 'connecting' };

export function serviceStatuses({ world, config }: Pass): ServiceStatus[] {
  const status = (
    kind: ServiceStatus['kind'],
    name: string,
    failure: FailureInfo | null,
    message: string,
  ): ServiceStatus => ({
    kind,
    name,
    ok: !failure,
    message: failure?.message ?? message,
    connecting: failure !== null && isPending(failure),
  });
  const services = [...world.hosts].map(([name, host]) => {
    const [kind, state] = [
      config.machines.has(name) ? 'power' : 'libvirt',
      hostStateOf({ world }, name),
    ] as const;
    // A host that was taken out of service is expected to be unreachable.
    if (!host.known && state !== 'active') return status(kind, name, null, `${state}, and cannot be reached`);
    const power = host.known && host.value.machine?.on ? 'on' : 'off';
    return status(kind, name, host.known ? null : host.failure, config.hosts.get(name)?.uri ?? power);
  });
  const { cluster } = world;
  const about = cluster.known ? `${cluster.value.facts.version} at ${cluster.value.facts.server}` : '';
  services.push(status('cluster', 'kubernetes', cluster.known ? null : cluster.failure, about));
  if (config.dns) {
    const check = world.outcomes.get(systemSubject('dns').key, 'checkDns');
    const failure = check?.failure ?? (check && 'result' in check ? null : CONNECTING);
    const { zone, rfc2136, hostsFile, serve } = config.dns;
    const about = serve
      ? `drover answers at ${formatServer(serve.listen)}`
      : `updates go to ${rfc2136?.server.host ?? hostsFile?.path}`;
    services.push(status('dns', zone, failure, about));
  }
  return services;
}

export function hostStatuses({ pass, observedWorkers, capacities }: Plan): HostResource[] {
  const names = new Set([
    ...pass.world.hosts.keys(),
    ...vmsIn(pass.world.records).map(({ slot }) => slot.host),
  ]);
  return [...names].map((name) => {
    const observed = pass.world.hosts.get(name);
    const seen = pass.host(name);
    const view = pass.hypervisor(name);
    const failure = observed ? !observed.known && observed.failure.message : 'it is not in the config';
    const memory = capacities.get(name)?.memory;
    const { capacity = 0, available = 0, promised = 0 } = view?.storage ?? {};
    return {
      name,
      kind: pass.config.machines.has(name) ? 'machine' : 'hypervisor',
      state: hostStateOf(pass, name),
      uri: pass.config.hosts.get(name)?.uri ?? '',
      ...(seen?.machine && { poweredOn: seen.machine.on }),
      reachable: seen !== undefined,
      message: failure || (view?.shuttingDown ? 'shutting down' : ''),
      accelerator: view?.accelerator ?? null,
      cpus: view?.cpus ?? null,
      workers: observedWorkers.filter(({ worker }) => worker.slot.host === name).length,
      memory: memory ? { ...memory, free: Math.max(0, memory.free) } : null,
      storage: view?.storage ? { capacity, available, promised } : null,
    };
  });
}
