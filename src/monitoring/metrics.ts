import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { SECOND } from '../common/units.ts';
import type { ServiceKind, TimeToReady } from '../model/formats/monitoring.ts';
import type { CsrDecision } from '../model/ports/cluster.ts';
import type { GaugeInputs } from './gauge-definition.ts';
import { GAUGES } from './gauges.ts';

const SERVICES: ServiceKind[] = ['libvirt', 'power', 'dns', 'cluster'];
const STARTS: TimeToReady['start'][] = ['cold', 'standby'];
const RESULTS = ['delivered', 'failed', 'dropped'] as const;

export type DeliveryResult = (typeof RESULTS)[number];

/** What Prometheus scrapes. Counters start at zero, since `increase` misses the first count of a new series. */
export class Metrics {
  readonly registry = new Registry();
  readonly #gauges = Object.entries(GAUGES).map(([name, { help, labels, read }]) => ({
    gauge: new Gauge({ name, help, labelNames: labels, registers: [this.registry] }),
    read,
    unlabelled: labels.length === 0,
  }));
  readonly #ready = new Histogram({
    name: 'drover_worker_ready_seconds',
    help: "From a worker's creation (cold) or waking (standby) until its Node is first Ready.",
    labelNames: ['pool', 'start'],
    buckets: [1, 2.5, 5, 10, 20, 30, 45, 60, 90, 120, 180, 300, 600, 1200],
    registers: [this.registry],
  });
  readonly #decisions = new Counter({
    name: 'drover_csr_decisions_total',
    help: 'Client and serving certificate requests that drover approved or denied.',
    labelNames: ['kind', 'decision'],
    registers: [this.registry],
  });
  readonly #errors = new Counter({
    name: 'drover_service_errors_total',
    help: 'Failed calls and lost connections: libvirt, power, dns or cluster.',
    labelNames: ['service'],
    registers: [this.registry],
  });
  readonly #deliveries = new Counter({
    name: 'drover_webhook_deliveries_total',
    help: 'Attempts that delivered or failed, and notifications that were dropped.',
    labelNames: ['result'],
    registers: [this.registry],
  });
  readonly #steps = new Histogram({
    name: 'drover_loop_duration_seconds',
    help: 'How long a step of the loop takes to plan and commit. The loop takes at least one step a minute.',
    buckets: [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5],
    registers: [this.registry],
  });
  /** The pools that have series in the time-to-Ready histogram. */
  readonly #pools = new Set<string>();

  constructor() {
    for (const service of SERVICES) this.#errors.inc({ service }, 0);
    for (const result of RESULTS) this.#deliveries.inc({ result }, 0);
    for (const kind of ['client', 'serving'])
      for (const decision of ['approved', 'denied']) this.#decisions.inc({ kind, decision }, 0);
  }

  observeTimeToReady({ pool, start, ms }: TimeToReady): void {
    this.#addPool(pool);
    this.#ready.observe({ pool, start }, ms / SECOND);
  }

  countCsrDecision({ kind, approved }: CsrDecision): void {
    this.#decisions.inc({ kind, decision: approved ? 'approved' : 'denied' });
  }

  countServiceError(service: ServiceKind): void {
    this.#errors.inc({ service });
  }

  countDelivery(result: DeliveryResult): void {
    this.#deliveries.inc({ result });
  }

  observeStepDuration(ms: number): void {
    this.#steps.observe(ms / SECOND);
  }

  scrape(inputs: GaugeInputs): Promise<string> {
    for (const { gauge, read, unlabelled } of this.#gauges) {
      gauge.reset();
      // A reset leaves it at 0, where it may have to be absent.
      if (unlabelled) gauge.remove();
      for (const [value, ...labels] of read(inputs)) gauge.labels(...labels).set(Number(value));
    }
    const pools = new Set(inputs.pools.map(({ name }) => name));
    for (const pool of pools) this.#addPool(pool);
    for (const pool of this.#pools) {
      if (pools.has(pool)) continue;
      this.#pools.delete(pool);
      for (const start of STARTS) this.#ready.remove({ pool, start });
    }
    return this.registry.metrics();
  }

  #addPool(pool: string): void {
    if (this.#pools.has(pool)) return;
    this.#pools.add(pool);
    for (const start of STARTS) this.#ready.zero({ pool, start });
  }
}
