import { randomBytes } from 'node:crypto';
import { realpathSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import manifest from '../package.json' with { type: 'json' };
import { buildApi, listenOnSocket } from '../src/api/server.ts';
import type { Kubeconfig } from '../src/cluster/client/kubeconfig.ts';
import { KubeCluster } from '../src/cluster/cluster.ts';
import { Fault } from '../src/common/fault.ts';
import { keepCopies } from '../src/common/systemd-credentials.ts';
import { ComponentManager } from '../src/components/manager.ts';
import { loadDaemonConfig } from '../src/config-loader/root-reader/client.ts';
import { CsrApprover } from '../src/csr/approver.ts';
import { toDecisionEvent } from '../src/csr/events.ts';
import { createDnsProvider } from '../src/dns/provider.ts';
import { ZoneServer } from '../src/dns/serve/server.ts';
import { BundleStore } from '../src/images/bundles/store.ts';
import { digestFile } from '../src/images/download/read-and-verify.ts';
import type { HostOptions } from '../src/libvirt/connection/host-connection.ts';
import { LibvirtHost } from '../src/libvirt/host.ts';
import { isAddressInUse } from '../src/local/address-probe.ts';
import { macsAnswering } from '../src/local/arp.ts';
import { answersCanary, lookUpPeers } from '../src/local/firewall-probes.ts';
import { machineName } from '../src/local/machine-id.ts';
import { runHook } from '../src/local/run-command.ts';
import type { NewEvent } from '../src/model/formats/records.ts';
import type { Verdict } from '../src/model/formats/verdict.ts';
import type { Host } from '../src/model/ports/host.ts';
import { Metrics } from '../src/monitoring/metrics.ts';
import { Monitor } from '../src/monitoring/monitor.ts';
import { ConfigHolder } from '../src/operations/config-holder.ts';
import { ConfigReloader } from '../src/operations/config-reloader.ts';
import { DaemonOperations } from '../src/operations/daemon-operations.ts';
import { Engine } from '../src/reconcile/engine.ts';
import type { EffectPorts, LocalSystem } from '../src/reconcile/execute/ports.ts';
import { HistoryRecorder } from '../src/reconcile/history/recorder.ts';
import { ReconcileLoop } from '../src/reconcile/loop.ts';
import { hasAdoptedAll } from '../src/reconcile/plan/pool/dns-provider.ts';
import { StatusCache } from '../src/reconcile/status/status-cache.ts';
import { TimeToReadyTracker } from '../src/reconcile/status/time-to-ready.ts';
import type { DaemonState } from '../src/reconcile/verdict/verdict.ts';
import { sandboxGaps } from '../src/setup/install/sandbox-gaps.ts';
import { SqliteAgeStore } from '../src/state/age-store.ts';
import { AuxiliaryStore } from '../src/state/consoles-certificates-digests.ts';
import { lockState, openDatabase } from '../src/state/database.ts';
import { EventLog } from '../src/state/event-log.ts';
import { SqliteHistoryStore } from '../src/state/history-store.ts';
import { SqliteMachineStore } from '../src/state/machine-store.ts';
import { SqliteNotificationStore } from '../src/state/notification-store.ts';
import { SqliteRecordStore } from '../src/state/record-store.ts';
import { HostSet } from './hosts.ts';
import { listenOnNetwork, type NetworkListeners } from './listeners.ts';
import { makeLog, markNextLineAsError } from './log.ts';
import { SystemdNotifier } from './systemd-notify.ts';

export interface ServeOptions {
  configPath: string;
  logLevel: string;
  takeOver: boolean;
  /** For a benchmark with more workers than any one machine can run. */
  makeHost?(options: HostOptions): Host;
}

/** Runs the daemon until a signal ends it. Workers are left as they are. */
export async function serve(options: ServeOptions): Promise<void> {
  try {
    await runDaemon(options);
  } catch (error) {
    markNextLineAsError();
    throw error;
  }
}

async function runDaemon(options: ServeOptions): Promise<void> {
  const { configPath, logLevel, takeOver, makeHost = (host) => new LibvirtHost(host) } = options;
  const log = makeLog(logLevel);
  const notifier = await SystemdNotifier.open();
  const loaded = await loadDaemonConfig(configPath);
  const { config, credentials } = loaded;
  const installation = config.name;
  const { version } = manifest;
  const configHolder = new ConfigHolder(config);
  const metrics = new Metrics();

  const lock = lockState(config.stateDir);
  keepCopies(loaded.copies);
  const db = openDatabase(config.stateDir, installation);
  const events = new EventLog(db, log);
  const store = new SqliteRecordStore(db, events);
  const auxiliaryStore = new AuxiliaryStore(db, log);
  const report = (event: NewEvent): void => store.report(event);
  // It needs only the records, so it answers before anything else has started. `checkDns` reports and retries a failure.
  const zoneServer = new ZoneServer({ config: () => configHolder.current, records: store.records, log });
  await zoneServer.listen().catch(() => {});

  const controlPlane =
    config.controlPlane &&
    (await (
      await import('./control-plane.ts')
    ).createControlPlane(config.controlPlane, store.records, config.stateDir));
  controlPlane?.configure(config, credentials);
  // The config has been checked to have one or the other.
  const kubeconfig = (controlPlane ?? credentials).kubeconfig as Kubeconfig;
  const usesKubeadm = (): boolean => configHolder.current.cluster.join === 'kubeadm';
  const cluster = new KubeCluster({ installation, kubeconfig, usesKubeadm, log });
  cluster.configureForAutoscalers(config.pools.values());
  const folder = dirname(resolve(configPath));
  const hosts = new HostSet({ makeHost, folder, machineStore: new SqliteMachineStore(db), log });
  await hosts.prepare(config);
  hosts.configure(config, credentials);
  const bundles = new BundleStore(config.stateDir);
  const local = makeLocal(auxiliaryStore, bundles, folder);
  const ports: EffectPorts = {
    hosts: hosts.all,
    cluster,
    dns: createDnsProvider(config, credentials, folder, zoneServer),
    local,
    ...controlPlane?.ports,
  };

  const ended = deferred<Fault | undefined>();
  // The only forward reference: the loop steps the engine, and the engine's effects wake the loop.
  const wake = (): void => loop.wake();
  const self = { claim: { machine: machineName(), stateDir: realpathSync(config.stateDir) }, takeOver };
  const engine = new Engine({
    config,
    store,
    ports,
    self,
    log,
    wake: (when) => loop.wake(when),
    callFailed: (service) => metrics.countServiceError(service),
    clock: Date.now,
    random: randomBytes,
  });
  const ageStore = new SqliteAgeStore(db, log);
  const statusCache = new StatusCache(report, ageStore);
  const historyStore = new SqliteHistoryStore(db, log);
  const history = new HistoryRecorder(historyStore);
  const approver = new CsrApprover({
    cluster,
    allowlist: () => statusCache.csrAllowlist,
    decided: (decision) => {
      report(toDecisionEvent(decision, statusCache.csrAllowlist));
      metrics.countCsrDecision(decision);
    },
    issued: (certificate) => auxiliaryStore.recordCertificate(certificate),
    log,
  });
  const components = new ComponentManager({
    kubeconfig,
    config: () => configHolder.current,
    facts: () => statusCache.facts,
    report,
  });
  const reloader = new ConfigReloader({
    configPath,
    configHolder,
    engine,
    local,
    report,
    server: credentials.kubeconfig?.server,
    prepare: (next) => hosts.prepare(next),
    sandboxGaps,
    previewComponents: (next) => components.preview(next),
  });
  let listeners: NetworkListeners | undefined;
  const failures = (): DaemonState['failures'] => ({
    // Without the cluster the approver fails too, which says nothing new.
    'certificate approval': statusCache.facts ? approver.failure() : null,
    'network boot': hosts.netbootFailure(),
    listener: listeners?.failure() ?? null,
    reload: reloader.failure(),
  });
  const verdict = (): Verdict =>
    statusCache.verdict({ components: components.list(), failures: failures(), now: Date.now() });
  const monitor = new Monitor({
    verdict,
    config: () => configHolder.current,
    metrics,
    kubeconfig,
    statusCache,
    records: store.records,
    components,
    cluster,
    events,
    store: new SqliteNotificationStore(db, log),
    log,
  });
  const timeToReady = new TimeToReadyTracker();
  const loop = new ReconcileLoop({
    step: () => engine.step(),
    stepped: (plan) => {
      controlPlane?.followRecords().catch((err) => log.error({ err }, "the cluster's keys cannot be used"));
      zoneServer.refresh(hasAdoptedAll(plan.pass));
      statusCache.update(plan);
      history.observe(statusCache.pools, plan.observedWorkers, plan.pass.now);
      approver.recheck();
      components.checkForChanges();
      notifier.stepped(statusCache.pools, verdict(), statusCache.controlPlane);
      monitor.stepped(timeToReady.collect(plan));
    },
    failed: (failure) => {
      zoneServer.refresh();
      statusCache.stepFailed(failure);
      history.loseSight();
      monitor.stepped([]);
    },
    timed: (ms) => metrics.observeStepDuration(ms),
    fatal: ({ reason, message }) => ended.resolve(new Fault(reason, message)),
    log,
  });
  const operations = new DaemonOperations({
    db,
    engine,
    loop,
    statusCache,
    history,
    store,
    events,
    auxiliaryStore,
    reloader,
    components,
    monitor,
    hosts: hosts.all,
    snapshots: ports.snapshots,
    failures,
    verdict,
    version,
  });
  // These change the verdict outside the loop, and a step passes it on to systemd and the webhook.
  events.subscribe(({ kind, reason }) => (kind === 'component' || reason === 'ReloadRefused') && wake());
  const api = buildApi({ operations, log, version });

  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => ended.resolve(undefined));
  // A reload waits for the start to finish, since it reconfigures what the start builds. The reloader reports refusals.
  const started = deferred<void>();
  process.on('SIGHUP', () => void started.promise.then(() => reloader.reload()).catch(() => {}));
  listeners = await listenOnNetwork(
    { operations, log, version },
    { operations, world: () => engine.world(), record: (intent) => operations.record(intent) },
    loaded,
  );
  configHolder.subscribe((next, secrets) => {
    for (const warning of next.warnings) log.warn({}, warning);
    // Every client of the cluster holds this one object. Another server may be another cluster, so that waits for a restart.
    if (secrets.kubeconfig?.server === kubeconfig.server) Object.assign(kubeconfig, secrets.kubeconfig);
    cluster.configureForAutoscalers(next.pools.values());
    hosts.configure(next, secrets);
    ports.dns = createDnsProvider(next, secrets, folder, zoneServer);
    zoneServer.listen().catch(() => {});
    listeners.reconfigure({ config: next, credentials: secrets });
    controlPlane?.configure(next, secrets);
    monitor.configure(secrets);
    loop.stepNow();
  });

  await listenOnSocket(api, config.api.socket);
  log.info({ version, installation, socket: config.api.socket }, 'drover started');
  for (const warning of config.warnings) log.warn({}, warning);
  for (const observer of [cluster, hosts]) observer.start(wake);
  approver.start();
  monitor.configure(credentials);
  loop.stepNow();
  notifier.ready(wake);
  started.resolve();

  const fault = await ended.promise;
  notifier.stopping();
  const listenersClosed = listeners.close();
  loop.stop();
  history.stop(Date.now());
  bundles.stop();
  controlPlane?.stop();
  await Promise.all([
    api.close(),
    listenersClosed,
    zoneServer.stop(),
    approver.stop(),
    components.stop(),
    monitor.stop(),
    cluster.stop(),
    hosts.stop(),
  ]);
  ageStore.flush();
  historyStore.flush();
  db.close();
  lock.close();
  if (fault) throw fault;
  log.info({}, 'drover stopped; its workers keep running');
}

function makeLocal(auxiliaryStore: AuxiliaryStore, bundles: BundleStore, cwd: string): LocalSystem {
  return {
    digest: (path, algorithm = 'sha256') =>
      algorithm === 'sha256' ? auxiliaryStore.digestOf(path, digestFile) : digestFile(path, algorithm),
    bundles,
    isAddressInUse,
    macsAnswering,
    lookUpPeers,
    answersCanary,
    run: (command, env) => runHook(command, { cwd, env }),
    keepConsole: (name, text) => auxiliaryStore.keepConsole(name, text),
  };
}

/** `Promise.withResolvers`, which Node 20 lacks. */
function deferred<T>(): { promise: Promise<T>; resolve(value: T): void } {
  let settle: (value: T) => void;
  const promise = new Promise<T>((done) => {
    settle = done;
  });
  return { promise, resolve: (value) => settle(value) };
}
