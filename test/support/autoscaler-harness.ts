// Runs the autoscaler on a simulated clock. `boot()` makes workers Ready at once, and a toy scheduler places pods.

import { autoscalerPodSource, workloadOf } from '../../src/cluster/resources/autoscaler-workload.ts';
import { nodeWithResourcesSource } from '../../src/cluster/resources/nodes.ts';
import { podsByNode } from '../../src/cluster/resources/pods.ts';
import { parseConfig } from '../../src/config-loader/parse.ts';
import { labelsOf } from '../../src/guest/node-labels.ts';
import { applyWrite } from '../../src/model/formats/records.ts';
import { providerIdOf } from '../../src/model/formats/worker.ts';
import { planAutoscale } from '../../src/reconcile/autoscale/autoscale.ts';
import { Pass } from '../../src/reconcile/pass.ts';
import { planSchedules } from '../../src/reconcile/plan/pool/schedule.ts';
import { planPoolRecords } from '../../src/reconcile/plan/pool/sync-with-config.ts';
import { observeWorkers } from '../../src/reconcile/plan/worker/observed-worker.ts';

export function configWith(pools, autoscaler = {}) {
  const file = {
    name: 'home',
    cluster: { kubeconfig: 'kubeconfig', join: 'kubelet' },
    networks: { lan: { bridge: 'br0', ipv4: { subnet: '10.0.0.0/16', ranges: ['10.0.1.1-10.0.9.1'] } } },
    images: { os: { source: '/os.qcow2' } },
    autoscaler,
    pools,
  };
  return parseConfig(JSON.stringify(file), '/etc/drover/drover.yaml');
}

export const containerRequesting = (requests) => ({ name: 'c', resources: { requests } });

export class AutoscalerHarness {
  now = Date.UTC(2030, 0, 1);
  records = { workers: new Map(), pools: new Map(), hosts: new Map(), sharedTokens: new Map() };
  nodes = new Map();
  pods = new Map();
  daemonSets = new Map();
  budgets = new Map();
  volumes = new Map();
  pinnedVolumes = [];
  seen = true;
  events = [];
  #timers = new Map();
  #serial = 0;

  constructor(pools, autoscaler = {}) {
    this.config = configWith(pools, autoscaler);
    this.decide();
    this.boot();
  }

  size = (pool = 'w') => this.records.pools.get(pool).replicas;
  workers = () => [...this.records.workers.values()];
  leaving = () => this.workers().flatMap(({ removal, slot }) => (removal ? slot.name : []));
  /** The last pass's status messages, as one text. */
  said = () =>
    [...this.pass.oneTimeEvents.values()].map(({ name, message }) => `${name}: ${message}`).join('\n');

  /** With no `nodeName` they are unschedulable. */
  add(family, count, { cpu = '100m', metadata = {}, status = {}, ...spec } = {}) {
    for (let made = 0; made < count; made++) {
      const name = `${family}-${++this.#serial}`;
      const owner = { kind: 'ReplicaSet', name: family, controller: true };
      const about = {
        namespace: 'default',
        name,
        uid: name,
        labels: { app: family },
        ownerReferences: [owner],
      };
      const raw = {
        metadata: { ...about, creationTimestamp: new Date(this.now).toISOString(), ...metadata },
        spec: { containers: [containerRequesting({ cpu })], ...spec },
        status: {
          conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }],
          ...status,
        },
      };
      this.pods.set(name, autoscalerPodSource.transform(raw));
    }
  }

  world() {
    const [pods, { daemonSets, budgets, volumes }] = [podsByNode(this.pods), this];
    const workload = { known: true, value: workloadOf(pods, daemonSets, budgets, volumes) };
    const value = {
      nodes: this.nodes,
      pinnedVolumes: this.pinnedVolumes,
      workload,
      facts: { version: 'v1.34.3' },
    };
    return {
      ...{ config: this.config, records: this.records, timers: this.#timers, now: this.now },
      hosts: new Map([['local', { known: true, value: { domains: [], memory: 2 ** 50 } }]]),
      cluster: this.seen ? { known: true, value } : { known: false, failure: {} },
      outcomes: { get: () => undefined },
      random: (bytes) => Buffer.alloc(bytes, this.#serial++),
    };
  }

  /** Plans repeatedly until a pass writes nothing, as the engine does. */
  decide(after = 0) {
    this.now += after;
    for (let passes = 0; passes < 50; passes++) {
      const pass = new Pass(this.world());
      pass.claimed = true;
      const observedWorkers = observeWorkers(pass);
      planPoolRecords(pass, observedWorkers);
      planSchedules(pass);
      planAutoscale(
        pass,
        new Map(
          [...this.config.pools.keys()].map((name) => [
            name,
            observedWorkers.filter(({ worker }) => worker.slot.pool === name),
          ]),
        ),
        new Map(),
      );
      this.apply(pass);
      [this.#timers, this.pass] = [pass.timers, pass];
      if (pass.writes.length === 0) return;
    }
    throw new Error('the decisions never ended');
  }

  apply({ writes, events }) {
    for (const write of writes) applyWrite(this.records, write);
    this.events.push(...events);
  }

  /** Brings each pool to its size, with Nodes that are Ready. */
  boot(offered = {}) {
    for (const pool of this.config.pools.values()) {
      const own = this.workers().filter(({ slot }) => slot.pool === pool.name);
      for (let count = own.filter(({ removal }) => !removal).length; count < this.size(pool.name); count++) {
        const [name, { now }] = [`${pool.name}-${++this.#serial}`, this];
        const nics = [{ network: 'lan', link: { kind: 'bridge', name: 'br0' } }];
        this.records.workers.set(name, {
          ...{ id: name, role: 'active', revision: 0, spec: null, removal: null, failure: null },
          ...{ createdAt: now, provisionedAt: now, joinedAt: now, readyAt: now },
          slot: { name, pool: pool.name, host: 'local', nics },
        });
        const amounts = { cpu: String(pool.cpus), memory: String(pool.memory), pods: '110', ...offered };
        const labels = { 'kubernetes.io/os': 'linux', 'kubernetes.io/hostname': name };
        const node = nodeWithResourcesSource.transform({
          metadata: { name, labels: { ...labels, ...labelsOf(this.config, pool, 'local') } },
          spec: { providerID: providerIdOf(name), taints: pool.taints },
          status: {
            capacity: amounts,
            allocatable: amounts,
            conditions: [{ type: 'Ready', status: 'True' }],
          },
        });
        this.nodes.set(name, node);
      }
    }
  }

  /** Removes the workers that are leaving. Their pods become unscheduled. */
  drain() {
    for (const name of this.leaving()) {
      this.records.workers.delete(name);
      this.nodes.delete(name);
      for (const pod of this.pods.values()) if (pod.node === name) this.bind(pod, '');
    }
  }

  /** Binds pods by CPU alone to the emptiest Node, as kube-scheduler tends to. Returns how many did not fit. */
  schedule() {
    const free = new Map([...this.nodes].map(([name, { resources }]) => [name, resources.allocatable.cpu]));
    const take = (name, { load }) => free.set(name, free.get(name) - load.requirements.requests.cpu);
    for (const pod of this.pods.values()) if (pod.node) take(pod.node, pod);
    return [...this.pods.values()].filter((pod) => {
      if (pod.node) return false;
      const [[name, room] = ['', 0]] = [...free].sort((a, b) => b[1] - a[1]);
      if (room < pod.load.requirements.requests.cpu) return true;
      take(name, pod);
      this.bind(pod, name);
      return false;
    }).length;
  }

  bind(pod, node) {
    pod.node = node;
    pod.load.pendingReason = node ? null : 'room';
  }
}
