import { KubeApi } from '../cluster/client/api.ts';
import type { Kubeconfig } from '../cluster/client/kubeconfig.ts';
import type { FailureInfo } from '../common/fault.ts';
import type { Log } from '../common/log.ts';
import type { Config } from '../config/config.ts';
import type { WebhookTarget } from '../config/files/webhook.ts';
import type { ComponentResource, EventResource } from '../model/formats/api-resources.ts';
import type { NotificationStore, StatusOverview, TimeToReady } from '../model/formats/monitoring.ts';
import type { Records } from '../model/formats/records.ts';
import type { Verdict } from '../model/formats/verdict.ts';
import type { NodeView } from '../model/ports/cluster.ts';
import type { GaugeInputs } from './gauge-definition.ts';
import type { Metrics } from './metrics.ts';
import { NodeEvents } from './node-events.ts';
import type { MonitoringSnapshot } from './snapshot.ts';
import { Webhook } from './webhook/webhook.ts';

export interface MonitorOptions {
  config(): Config;
  metrics: Metrics;
  kubeconfig: Kubeconfig;
  statusCache: StatusOverview;
  verdict(): Verdict;
  records: Records;
  components: { list(): ComponentResource[] };
  cluster: { nodes(): ReadonlyMap<string, NodeView> | null };
  events: {
    list(filter: { name: string; limit: number }): EventResource[];
    subscribe(listener: (event: EventResource) => void): () => void;
  };
  store: NotificationStore;
  log: Log;
}

const EVENT_HISTORY_LIMIT = 50;

/** Publishes the daemon's status: metrics, Events on Nodes, and the webhook. No decision depends on it. */
export class Monitor {
  readonly #options: MonitorOptions;
  readonly #metrics: Metrics;
  readonly #webhook: Webhook;
  readonly #nodeEvents: NodeEvents;
  readonly #unsubscribe: () => void;

  constructor(options: MonitorOptions) {
    const { config, metrics, kubeconfig, events, store, log } = options;
    this.#options = options;
    this.#metrics = metrics;
    this.#webhook = new Webhook(() => this.#snapshot(), {
      store,
      log,
      count: (result) => this.#metrics.countDelivery(result),
    });
    this.#nodeEvents = new NodeEvents({
      api: new KubeApi(kubeconfig),
      installation: config().name,
      nodeOf: (name) => this.#nodeOf(name),
      historyOf: (name) => events.list({ name, limit: EVENT_HISTORY_LIMIT }),
      log,
    });
    this.#unsubscribe = events.subscribe((event) => this.#onEvent(event));
  }

  /** At the start, and after each reload. */
  configure({ webhook }: { webhook?: WebhookTarget }): void {
    this.#webhook.configure(webhook);
    this.#nodeEvents.resume();
  }

  stepped(timings: readonly TimeToReady[]): void {
    for (const timing of timings) this.#metrics.observeTimeToReady(timing);
    this.#webhook.evaluate();
  }

  scrape(more: Pick<GaugeInputs, 'version' | 'certificate'>): Promise<string> {
    const notificationsDue = this.#webhook.outbox.length;
    return this.#metrics.scrape({ ...this.#snapshot(), ...more, notificationsDue, now: Date.now() });
  }

  warnings(): FailureInfo[] {
    return this.#webhook.outbox.warnings();
  }

  stop(): Promise<void> {
    this.#unsubscribe();
    this.#nodeEvents.stop();
    return this.#webhook.stop();
  }

  #onEvent(event: EventResource): void {
    const { kind, name, reason } = event;
    this.#nodeEvents.record(event);
    if (reason === 'Requested') this.#webhook.requested(event, this.#options.config().name);
    if (reason !== 'ServiceDown') return;
    // No call is made to an unreachable host or cluster, so count the outage here. A DNS outage is a failed call.
    if (name === 'cluster' && kind === 'system') this.#metrics.countServiceError('cluster');
    if (kind === 'host')
      this.#metrics.countServiceError(this.#options.config().machines.has(name) ? 'power' : 'libvirt');
  }

  #snapshot(): MonitoringSnapshot {
    const { statusCache, verdict, config, records, components } = this.#options;
    const { workers, controlPlane, pools, hosts, services, repairPause, warmingUp } = statusCache;
    const overview = { workers, controlPlane, pools, hosts, services, repairPause, warmingUp };
    return { ...overview, ...verdict(), records, config: config(), components: components.list() };
  }

  #nodeOf(name: string): NodeView | undefined {
    const { cluster, statusCache } = this.#options;
    const node = cluster.nodes()?.get(name);
    const vms = [...statusCache.workers, ...(statusCache.controlPlane?.members ?? [])];
    return vms.some(({ providerID }) => providerID === node?.providerID) ? node : undefined;
  }
}
