// The environment of a simulated daemon: the fakes, the guests on them, and things that are not drover's.
import { GiB, SECOND } from '../../../src/common/units.ts';
import { providerIdOf } from '../../../src/model/formats/worker.ts';
import { FakeBundles } from '../fakes/bundles.ts';
import { FakeCluster } from '../fakes/cluster.ts';
import type { GuestFiles } from '../fakes/host.ts';
import { digestOf, type FakeDomain, FakeHost, type WorkerDomain } from '../fakes/host.ts';
import { required } from '../fakes/required.ts';
import { FakeZone } from '../fakes/zone.ts';
import { BROKEN_MAX_PODS, filesOf, runScript } from './guest-files.ts';

export const INSTALLATION = 'home';
export const ZONE = 'example.test';
/** An address in use that only a network probe can find. */
export const UNLISTED_ADDRESS = '192.0.2.101';

const BOOT = 3 * SECOND;
const SHUTDOWN = 2 * SECOND;
const HEARTBEAT_GRACE = 4 * SECOND;

export const imagePath = (name: string) => `/images/${name}.qcow2`;
export const imageDigest = (name: string) => digestOf(Buffer.from(imagePath(name)));
const BROKEN = imageDigest('broken');

/** With less, a guest does not boot. */
const LEAST_MEMORY = GiB / 4;

/** One boot of a guest, with what it was given then. */
interface Run extends GuestFiles {
  boots: number;
  at: number;
  memory: number;
  stopAt?: number;
  known?: boolean;
}

export class SimulatedSite {
  readonly bundles = new FakeBundles();
  readonly host = new FakeHost((source) => this.bundles.read(source));
  readonly zone = new FakeZone();
  readonly cluster = new FakeCluster();
  now = Date.UTC(2030, 0, 1);
  /** Until then no kubelet reaches the API server. */
  partitionedUntil = 0;
  /** The guests whose agent does not answer. */
  readonly agentless = new Set<string>();
  #tickedAt = 0;
  readonly #runs = new Map<string, Run>();
  readonly #heartbeats = new Map<string, number>();

  /** The foreign things hold names and addresses that drover would pick. */
  constructor() {
    const domain = { state: 'running', cpus: 1, memory: GiB, autostart: true, boots: 1 } as const;
    this.host.domains.set('foreign', {
      ...domain,
      uuid: 'foreign',
      name: 'w-2',
      installation: null,
      mark: null,
    });
    this.host.reservations.push({ mac: 'foreign', address: '192.0.2.103' });
    this.cluster.addNode({ name: 'w-3', addresses: ['192.0.2.104'], unschedulable: true });
    this.cluster.addPod({ name: 'foreign', node: 'w-3', owner: 'none' });
    const token = { id: 'office', secret: 's', expiresAt: 0, worker: 'theirs', intact: true };
    this.cluster.tokens.set(token.id, { installation: 'office', token });
    this.zone.set(`w-4.${ZONE}`, 'A', ['192.0.2.9']);
    this.host.agent = (guest, script) => {
      const [run, volumes] = [this.bootOf(guest), this.host.volumes.get(guest.uuid)];
      const isUp =
        run && volumes && !volumes.disk.unhealthy && this.now >= run.at + BOOT && run.memory >= LEAST_MEMORY;
      return isUp && !this.agentless.has(guest.uuid)
        ? runScript(guest, filesOf(guest, volumes), script)
        : undefined;
    };
  }

  foreign() {
    return JSON.stringify([
      this.host.domains.get('foreign'),
      this.host.reservations.filter(({ mac }) => mac === 'foreign'),
      this.cluster.nodes.get('w-3'),
      this.cluster.pods.get('foreign'),
      this.cluster.tokens.get('office'),
      (['A', 'AAAA', 'TXT'] as const).map((type) => this.zone.get(`w-4.${ZONE}`, type)),
    ]);
  }

  /** drover's domains, by name. */
  workers(): WorkerDomain[] {
    const own = [...this.host.domains.values()].filter(
      (each): each is WorkerDomain => each.mark?.id === each.uuid && !each.mark.member,
    );
    return own.sort((a, b) => a.name.localeCompare(b.name));
  }

  /** drover's standby domains. */
  standbys() {
    return this.workers().filter(({ mark }) => mark.role === 'standby');
  }

  nodeOf({ name, uuid }: FakeDomain) {
    const node = this.cluster.nodes.get(name);
    return node?.providerID === providerIdOf(uuid) ? node : undefined;
  }

  /** Undefined until its present boot has begun. */
  bootOf({ uuid, boots }: FakeDomain) {
    const run = this.#runs.get(uuid);
    return run?.boots === boots ? run : undefined;
  }

  /** Its kubelet is running, whatever its Node says. */
  isServing(domain: FakeDomain) {
    return domain.state === 'running' && this.#heartbeats.get(providerIdOf(domain.uuid)) === this.#tickedAt;
  }

  /** Lets guests, kubelets and controllers do what is due by now. */
  tick() {
    this.#tickedAt = this.now;
    for (const domain of this.workers()) if (domain.state === 'running') this.#runGuest(domain);
    for (const { name, providerID, ready } of this.cluster.nodes.values()) {
      const heard = providerID === null ? undefined : this.#heartbeats.get(providerID);
      if (heard !== undefined && ready !== this.now < heard + HEARTBEAT_GRACE)
        this.cluster.changeNode(name, { ready: !ready });
    }
    this.#schedule();
  }

  #runGuest(domain: WorkerDomain) {
    const { uuid, name, boots, mark } = domain;
    const volumes = required(this.host.volumes.get(uuid), `the root disk of ${name}`);
    const { disk, seed, digest } = volumes;
    let run = this.#runs.get(uuid);
    // A domain that is defined again counts its boots anew, so the count alone misses a new disk's first.
    if (run?.boots !== boots || !disk.booted) {
      run = { boots, at: this.now, memory: domain.memory, ...filesOf(domain, volumes) };
      this.#runs.set(uuid, run);
      disk.booted = true;
      if (disk.unhealthy === 'untilReboot') disk.unhealthy = undefined;
    }
    if (disk.unhealthy || this.now < run.at + BOOT || run.memory < LEAST_MEMORY) return;
    if (domain.stopping) {
      run.stopAt ??= this.now + SHUTDOWN;
      if (this.now < run.stopAt) return;
      domain.state = 'off';
      return this.host.touch();
    }
    if (digest === BROKEN || (!disk.joined && this.#parks(domain)) || this.now < this.partitionedUntil)
      return;
    if (run.maxPods === BROKEN_MAX_PODS) return;
    disk.joined ||= this.#accepts(seed['user-data'] ?? '');
    if (!disk.joined) return;
    const amounts = { cpu: 1000 * domain.cpus, memory: domain.memory, pods: 110 };
    // A kubelet registers only as it starts, and takes any Node of its name for its own.
    if (!run.known && !this.nodeOf(domain))
      this.cluster.addNode({
        name,
        providerID: providerIdOf(uuid),
        addresses: required(mark.slot.nics[0], `the NIC of ${name}`).addresses,
        resources: { capacity: amounts, allocatable: amounts },
      });
    run.known = true;
    const bootId = `${uuid}/${boots}`;
    const kubeletVersion = this.bundles.versions.get(run.bundle ?? '') ?? mark.spec.version;
    if ((this.nodeOf(domain)?.bootId ?? bootId) !== bootId)
      this.cluster.changeNode(name, {
        bootId,
        kubeletVersion,
        resources: { capacity: amounts, allocatable: amounts },
      });
    this.#heartbeats.set(providerIdOf(uuid), this.now);
  }

  /** A first boot that has the step waits there, at each boot, until it is woken. */
  #parks(domain: FakeDomain) {
    const volumes = this.host.volumes.get(domain.uuid);
    if (!volumes?.seed['user-data']?.includes('steps/park.sh')) return false;
    if (domain.park?.boots !== domain.boots) domain.park = { boots: domain.boots, woken: false };
    const line = `drover-step: ${domain.park.woken ? 'done' : 'start'} park;\n`;
    if (!volumes.console?.endsWith(line)) volumes.console = (volumes.console ?? '') + line;
    return !domain.park.woken;
  }

  #accepts(userData: string): boolean {
    const [, id = '', secret] = /\b([a-z0-9]{6})\.([a-z0-9]{16})\b/.exec(userData) ?? [];
    const token = this.cluster.tokens.get(id)?.token;
    const valid = token?.intact && token.secret === secret && token.expiresAt > this.now;
    return Boolean(valid) && this.cluster.rbac.has(INSTALLATION);
  }

  /** A pod that has ended or lost its Node is made again, on the emptiest Node that takes it. */
  #schedule() {
    const { pods, nodes } = this.cluster;
    const load = ({ name }: { name: string }) =>
      [...pods.values()].filter(({ node }) => node === name).length;
    for (const pod of pods.values()) {
      const node = pod.node === null ? undefined : nodes.get(pod.node);
      if (node && !(pod.terminating && node.ready)) continue;
      const full = [...pods.values()].flatMap((other) =>
        pod.large && other.large && other !== pod ? other.node : [],
      );
      const open = [...nodes.values()].filter(
        ({ name, ready, unschedulable }) =>
          ready && (!unschedulable || (pod.ignoresCordon && name === pod.node)) && !full.includes(name),
      );
      const [next] = open.sort((a, b) => load(a) - load(b) || a.name.localeCompare(b.name));
      if (next || pod.node) this.cluster.addPod({ ...pod, node: next?.name ?? null, terminating: false });
    }
  }
}
