import { randomBytes } from 'node:crypto';
import { Fault, messageOf } from '../../common/fault.ts';
import { formatDuration } from '../../common/units.ts';
import type { Config } from '../../config/config.ts';
import type { RecordStore, RecordWrite } from '../../model/formats/records.ts';
import { Engine } from '../../reconcile/engine.ts';
import type { EffectPorts } from '../../reconcile/execute/ports.ts';
import { ReconcileLoop } from '../../reconcile/loop.ts';
import type { Plan } from '../../reconcile/plan/plan.ts';
import { newPoolRecord } from '../../reconcile/plan/pool/sync-with-config.ts';
import { deleteWorker } from '../../reconcile/requests/pools-and-workers.ts';
import { StatusCache } from '../../reconcile/status/status-cache.ts';
import type { World } from '../../reconcile/world.ts';
import { SILENT_LOG, sharedNamesOf } from './owned-resources.ts';

export const UNMANAGED_MEMBERS = 'ControlPlaneNotConfigured';

export interface RemoveWorkersOptions extends Pick<World, 'config' | 'self'> {
  store: RecordStore;
  ports: EffectPorts;
  force: boolean;
  timeout: number;
  /** Registers the function to call whenever a view may have changed. */
  onChange(wake: () => void): void;
}

/** Runs the daemon's own engine with every pool at zero, until no worker, shared DNS name or token is left. */
export async function removeWorkers(options: RemoveWorkersOptions): Promise<void> {
  const { config, self, store, ports, force, timeout } = options;
  let end: (fault?: Fault) => void = () => {};
  const ended = new Promise<Fault | undefined>((done) => {
    end = done;
  });
  const wake = (): void => loop.wake();
  const log = {
    ...SILENT_LOG,
    error: ({ err }: { err?: unknown }) => end(new Fault('PurgeFailed', messageOf(err))),
  };
  const parts = { store, ports, self, log, wake, clock: Date.now, random: randomBytes };
  const engine = new Engine({ ...parts, config: withEmptyPools(config) });
  const statusCache = new StatusCache((event) => store.report(event));
  const loop: ReconcileLoop = new ReconcileLoop({
    step: () => engine.step(),
    stepped: (plan) => {
      statusCache.update(plan);
      if (requestRemovals(engine, store, force)) wake();
      else if (isEmpty(plan)) end();
    },
    fatal: ({ reason, message }) => end(new Fault(reason, message)),
    log,
  });
  store.commit(rememberSharedNames(config, store), []);
  requestRemovals(engine, store, force);
  const timer = setTimeout(() => end(timeoutFault(statusCache, timeout)), timeout);
  options.onChange(wake);
  loop.stepNow();
  const fault = await ended;
  loop.stop();
  clearTimeout(timer);
  if (fault) throw fault;
}

/** Each pool keeps its rules for draining. With no hosts, it can get no worker and needs no image. Members are left alone. */
function withEmptyPools(config: Config): Config {
  const emptied = { replicas: 0, autoscale: undefined, schedule: [], standby: 0, hosts: [], dnsNames: [] };
  return {
    ...config,
    bootstrap: { ...config.bootstrap, sharedToken: undefined },
    controlPlane: undefined,
    images: new Map(),
    pools: new Map([...config.pools].map(([name, pool]) => [name, { ...pool, ...emptied }])),
  };
}

/** The engine withdraws only the names on record, and the records may have been lost. */
function rememberSharedNames(config: Config, { records }: RecordStore): RecordWrite[] {
  return [...config.pools.keys()].map((name) => {
    const pool = records.pools.get(name) ?? newPoolRecord(name, 0);
    const dnsNames = [...new Set([...(pool.dnsNames ?? []), ...sharedNamesOf(config, name)])].sort();
    return { kind: 'putPool', pool: { ...pool, dnsNames } };
  });
}

/**
 * Runs after every step, since a step may adopt workers and raise their pool's size. Returns whether it
 * changed anything.
 */
function requestRemovals(engine: Engine, store: RecordStore, force: boolean): boolean {
  const pools = [...store.records.pools.values()].filter(({ replicas, paused }) => replicas > 0 || paused);
  for (const pool of pools)
    store.commit([{ kind: 'putPool', pool: { ...pool, replicas: 0, paused: false } }], []);
  const staying = [...store.records.workers.values()].filter(
    ({ removal }) =>
      removal?.stage !== 'deleting' && (removal?.cause !== 'request' || (force && !removal.force)),
  );
  for (const { slot } of staying) {
    const { writes, events } = deleteWorker(engine.world(), slot.name, { shrink: true, force });
    store.commit(writes, events);
  }
  return pools.length + staying.length > 0;
}

/**
 * The engine must also have finished its setup, or it could recreate the storage, claim and RBAC that are
 * removed next.
 */
function isEmpty({ pass }: Plan): boolean {
  const { records, hosts } = pass.world;
  return (
    records.workers.size === 0 &&
    [...records.pools.values()].every(({ dnsNames = [] }) => dnsNames.length === 0) &&
    [...hosts.keys()].every((host) => pass.host(host)?.storage) &&
    pass.claimed &&
    pass.cluster?.rbacIntact === true &&
    pass.cluster.tokens.size === 0
  );
}

function timeoutFault({ workers, services, warnings }: StatusCache, timeout: number): Fault {
  const causes = [
    ...workers.map(({ name, phase, message }) => `${name} is ${phase}: ${message}`),
    ...services.flatMap(({ kind, ok, message }) => (ok ? [] : `${kind} is down: ${message}`)),
    ...warnings.flatMap(({ reason, message }) => (reason === UNMANAGED_MEMBERS ? [] : message)),
  ];
  const lines = [
    `the purge is not done after ${formatDuration(timeout)}:`,
    ...causes.map((each) => `  ${each}`),
  ];
  return new Fault('TimedOut', lines.join('\n'));
}
