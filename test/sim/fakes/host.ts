import { createHash } from 'node:crypto';
import { Fault } from '../../../src/common/fault.ts';
import { formatSize, GiB } from '../../../src/common/units.ts';
import type { KeyVolume } from '../../../src/model/formats/control-plane.ts';
import type { Mark } from '../../../src/model/formats/ownership-mark.ts';
import { baseVolumesOf, type Nic } from '../../../src/model/formats/worker.ts';
import type { Opening } from '../../../src/model/ports/firewall.ts';
import type { Hypervisor, Seed } from '../../../src/model/ports/host.ts';
import type { DomainView, HypervisorView } from '../../../src/model/ports/host-view.ts';
import type { EtcdData } from './etcd.ts';
import { FakeNatNetworks } from './nat-networks.ts';
import { FakeServer } from './service.ts';

/** What a simulated guest has been configured with. */
export interface GuestFiles {
  /** The digest of the bundle that was unpacked last. */
  bundle: string | undefined;
  maxPods: number | undefined;
  nameserver: string | undefined;
  sshKeys: string[];
  backup?: { id: string; maxPods: number | undefined; nameserver: string | undefined };
}

export interface FakeDomain extends Omit<DomainView, 'unreadableMark'> {
  /** The installation whose mark it has. */
  installation: string | null;
  /** Its power button was pressed. */
  stopping?: boolean;
  /** Counts its starts, so that a guest can tell a reboot. */
  boots: number;
  /** Its guest waits on the wake channel, or has been told to go on, in that boot. */
  park?: { boots: number; woken: boolean };
  /** The digest of the bundle that is attached. */
  bundle?: string;
  /** How restoring it fails: libvirt refuses the saved image, or the guest never responds. */
  restoreFailure?: 'unreadable' | 'deaf';
}

/** A domain that has drover's mark. */
export type WorkerDomain = FakeDomain & { mark: Mark };

export interface FakeVolumes {
  installation: string;
  roles: Set<'root' | 'seed' | 'console'>;
  digest: string;
  size: number;
  seed: Seed;
  console?: string;
  /** The guest's state, which lasts as long as its root disk. */
  disk: { booted?: boolean; joined?: boolean; unhealthy?: 'untilReboot' | 'forGood'; files?: GuestFiles };
}

export interface FakeDisk {
  installation: string;
  owner: string;
  name: string;
  retained: boolean;
  size: number;
  /** The ids of the workers that have been given it, which stand for its data. */
  users: string[];
  etcd?: EtcdData;
}

const NOT_ENFORCED = { reason: 'FirewallNotEnforced', message: 'br_netfilter is off' };
const HUNG_POOL = { reason: 'StorageUnreadable', message: 'storage pool nas does not answer' };

/** A libvirt host with one network, `lan`. */
export class FakeHost extends FakeServer {
  readonly domains = new Map<string, FakeDomain>();
  readonly volumes = new Map<string, FakeVolumes>();
  /** Sizes, by `installation digest`. */
  readonly images = new Map<string, number>();
  /** By `installation owner name`. */
  readonly disks = new Map<string, FakeDisk>();
  /** As `installation worker`. */
  readonly parked = new Set<string>();
  /** By `installation owner name`. */
  readonly keyVolumes = new Map<string, KeyVolume>();
  reservations: { mac: string; address: string }[] = [];
  readonly nat = new FakeNatNetworks(this.domains);
  /** The address that the network `lan` has leased to each MAC. */
  readonly leases = new Map<string, string>();
  storage = false;
  /** By `installation pool`. */
  readonly filters = new Map<string, readonly Opening[] | null>();
  enforcesFilters = true;
  /** Its kernel cannot be seen, as on another machine. */
  remote = false;
  networkActive = true;
  importsFail = false;
  /** Somebody else's storage pool hangs. */
  poolHangs = false;
  freeSpace = 400 * GiB;
  largestDisk = Number.POSITIVE_INFINITY;

  /** Plays the agent in each running guest. Undefined is silence. */
  agent: (domain: FakeDomain, script: string) => { status: number; stdout?: string } | undefined = () =>
    undefined;
  #hangSeen = false;
  readonly #read: (source: string) => Buffer;

  constructor(read: (source: string) => Buffer) {
    super();
    this.#read = read;
  }

  /** Its guest would answer on the wake channel. */
  isWaiting(id: string) {
    const { state, park, boots, restoreFailure } = this.domains.get(id) ?? {};
    return state === 'running' && park?.woken === false && park.boots === boots && restoreFailure !== 'deaf';
  }

  /** A hang shows only once something has tried to read the pool. */
  #readsHungPool() {
    this.#hangSeen = this.poolHangs;
    return this.poolHangs;
  }

  #inUse(installation: string, digest: string) {
    const digests: unknown[] = [...this.volumes.values()].map(
      (each) => each.installation === installation && each.digest,
    );
    for (const each of this.domains.values())
      if (each.installation === installation && each.mark)
        digests.push(...baseVolumesOf(each.mark.spec).slice(1));
    return digests.includes(digest);
  }

  #attached({ installation, owner, name, retained }: FakeDisk, except?: string) {
    return [...this.domains.values()].some(
      ({ uuid, mark, ...domain }) =>
        uuid !== except &&
        domain.installation === installation &&
        owner === (retained ? domain.name : uuid) &&
        mark?.spec.dataDisks?.some((disk) => disk.name === name && disk.retain === retained),
    );
  }

  #disksOf(installation: string) {
    return [...this.disks.values()]
      .filter((disk) => disk.installation === installation)
      .map((disk) => {
        const { owner, name, retained, size } = disk;
        const [inUse, parked] = [this.#attached(disk), this.parked.has(`${installation} ${owner}`)];
        return {
          owner,
          name,
          retained,
          size,
          inUse,
          parked,
          storagePool: 'drover',
          volume: `${owner}.${name}`,
        };
      });
  }

  #ensureDisks(installation: string, { id, slot, spec }: Mark) {
    for (const { name, size, retain: retained } of spec.dataDisks ?? []) {
      const owner = retained ? slot.name : id;
      const key = `${installation} ${owner} ${name}`;
      const disk = this.disks.get(key) ?? { installation, owner, name, retained, size, users: [] };
      if (this.#attached(disk, id)) throw new Fault('VolumeInUse', `another domain uses ${key}`);
      this.disks.set(
        key,
        Object.assign(disk, { size: Math.max(size, disk.size), users: [...new Set([...disk.users, id])] }),
      );
    }
    this.parked.delete(`${installation} ${slot.name}`);
  }

  viewFor(installation: string): HypervisorView {
    const sizes = [
      ...this.images.values(),
      ...[...this.volumes.values(), ...this.disks.values()].map(({ size }) => size),
    ];
    const volumes = [...this.volumes].filter(([, each]) => each.installation === installation);
    const digests = [...this.images.keys()].flatMap((key) => key.split(`${installation} `).slice(1));
    const saved = [...this.domains.values()].filter(({ state }) => state === 'saved');
    const storage = {
      capacity: 500 * GiB,
      available: this.freeSpace - saved.reduce((sum, { memory }) => sum + memory, 0),
      dataDisks: this.#disksOf(installation),
      keyVolumes: [...this.keyVolumes].flatMap(([key, { slot, member }]) =>
        key.startsWith(`${installation} `) ? { owner: slot.name, name: member.disk } : [],
      ),
      otherPools: new Map(),
      promised: sizes.reduce((sum, size) => sum + size, 0),
      volumes: new Map(volumes.map(([id, { roles }]) => [id, new Set(roles)])),
      images: new Map(
        digests.map((digest) => [
          digest,
          {
            complete: true,
            inUse: this.#inUse(installation, digest),
            size: this.images.get(`${installation} ${digest}`),
          },
        ]),
      ),
    };
    const entries = this.reservations.map((entry) => ({ ...entry, complete: true }));
    return {
      cpus: 8,
      memory: 64 * GiB,
      arch: 'x86_64',
      accelerator: 'kvm',
      shuttingDown: false,
      domains: [...this.domains.values()].map(({ uuid, name, state, cpus, memory, autostart, ...rest }) => {
        const mark = rest.installation === installation && rest.mark?.id === uuid ? rest.mark : null;
        const filter = rest.installation === installation && rest.filter && { filter: rest.filter };
        return { uuid, name, state, cpus, memory, autostart, mark, unreadableMark: false, ...filter };
      }),
      filters: new Map(
        [...this.filters].flatMap(([key, openings]) =>
          key
            .split(`${installation} `)
            .slice(1)
            .map((pool) => [pool, openings] as const),
        ),
      ),
      storage: this.storage ? storage : null,
      reservations: new Map([['lan', { families: ['ipv4', 'ipv6'], entries }]]),
      natNetworks: this.nat.viewFor(installation),
      warnings: this.poolHangs && this.#hangSeen ? [HUNG_POOL] : [],
    };
  }

  connect(installation: string): Hypervisor {
    const own = (id: string) => {
      const domain = this.domains.get(id);
      if (domain && (domain.installation !== installation || domain.mark?.id !== id))
        throw new Fault('NotOurs', `${domain.name} is not ours`);
      return domain;
    };
    const present = (id: string) => {
      const domain = own(id);
      if (!domain) throw new Fault('DomainMissing', `there is no domain ${id}`);
      return domain;
    };
    const stopped = (id: string) => {
      if (own(id)?.state === 'running') throw new Fault('DomainRunning', `${id} is running`);
    };
    const shape = (mark: Mark) => ({ mark, cpus: mark.spec.cpus, memory: mark.spec.memory });
    const onNetwork = (nics: readonly Nic[]) => nics.filter(({ link }) => link.kind === 'network');

    const calls: Omit<Hypervisor, 'start' | 'view' | 'stop' | 'readConsole' | 'checkNeeds'> = {
      ensureStorage: async () => {
        this.storage = true;
      },
      ensureNatNetwork: async (network) => this.nat.ensure(installation, network),
      deleteNatNetwork: async (name) => this.nat.delete(installation, name),
      importImage: async ({ source, digest }, progress) => {
        if (this.images.has(`${installation} ${digest}`)) return;
        if (this.importsFail) throw new Fault('DownloadFailed', `${source} was cut short`);
        const bytes = this.#read(source);
        progress({ done: bytes.length, total: bytes.length });
        if (digest !== digestOf(bytes)) throw new Fault('ChecksumMismatch', `${source} is not ${digest}`);
        this.images.set(`${installation} ${digest}`, bytes.length);
      },
      deleteImage: async (digest) => {
        if (!this.#inUse(installation, digest)) this.images.delete(`${installation} ${digest}`);
      },
      define: async (mark) => {
        const { id: uuid, slot } = mark;
        if (own(uuid)) return;
        if ([...this.domains.values()].some(({ name }) => name === slot.name))
          throw new Fault('NameTaken', `another domain is named ${slot.name}`);
        const rest = { state: 'off', autostart: false, boots: 0, bundle: mark.spec.bundleDigest } as const;
        this.domains.set(uuid, { uuid, name: slot.name, installation, ...shape(mark), ...rest });
      },
      updateDomain: async (mark) => {
        const domain = this.domains.get(mark.id);
        Object.assign(domain?.mark === null ? domain : present(mark.id), { installation, ...shape(mark) });
      },
      changeDomain: async (mark) => {
        const { id, spec } = mark;
        const domain = present(id);
        stopped(id);
        if (domain.state === 'saved') throw new Fault('DomainRunning', `${id} is saved`);
        if (spec.bundleDigest && !this.images.has(`${installation} ${spec.bundleDigest}`))
          throw new Fault('ImageMissing', `${spec.bundleDigest} is not imported`);
        const volumes = this.volumes.get(id);
        if (spec.disk > this.largestDisk) throw new Fault('StorageFull', 'there is no room to grow it');
        if (volumes) volumes.size = Math.max(volumes.size, spec.disk);
        this.#ensureDisks(installation, mark);
        Object.assign(domain, { ...shape(mark), bundle: spec.bundleDigest });
      },
      runInGuest: async (id, script) => {
        const domain = present(id);
        const ended = domain.state === 'running' ? this.agent(domain, script) : undefined;
        if (!ended) throw new Fault('GuestUnreachable', `no agent answers in ${domain.name}`);
        const { status, stdout = '' } = ended;
        return { status, stdout: Buffer.from(stdout), stderr: Buffer.alloc(0), truncated: false };
      },
      createVolumes: async (mark, seed) => {
        const { id, spec } = mark;
        const { imageDigest: digest, disk: size } = spec;
        stopped(id);
        if (own(id)?.state === 'saved') throw new Fault('DomainRunning', `${id} is saved`);
        const least = this.images.get(`${installation} ${digest}`);
        if (least === undefined) throw new Fault('ImageMissing', `${digest} is not imported`);
        const missing = baseVolumesOf(spec).find((each) => !this.images.has(`${installation} ${each}`));
        if (missing) throw new Fault('ImageMissing', `${missing} is not imported`);
        if (size < least)
          throw new Fault('DiskTooSmall', `${formatSize(size)} is under ${formatSize(least)}`);
        this.#ensureDisks(installation, mark);
        const roles = new Set(['root', 'seed', 'console'] as const);
        this.volumes.set(id, { installation, roles, digest, size, seed, disk: {} });
      },
      restoreVolumes: async ({ id }, seed) => {
        const volumes = this.volumes.get(id);
        if (volumes && !volumes.roles.has('seed')) volumes.seed = seed;
        volumes?.roles.add('seed').add('console');
      },
      leaseHolders: async (_network, address) =>
        [...this.leases].flatMap(([mac, leased]) => (leased === address ? mac : [])),
      reserve: async (nics) => {
        for (const { mac, link, addresses } of onNetwork(nics)) {
          if (this.nat.networks.has(link.name)) continue;
          if (link.name !== 'lan') throw new Fault('NetworkMissing', `there is no network ${link.name}`);
          const others = this.reservations.filter((entry) => entry.mac !== mac);
          if (others.some(({ address }) => addresses.includes(address)))
            throw new Fault('AddressTaken', `${addresses} is reserved`);
          this.reservations = [...others, ...addresses.map((address) => ({ mac, address }))];
        }
      },
      release: async (nics) => {
        const macs = onNetwork(nics).map(({ mac }) => mac);
        this.reservations = this.reservations.filter(({ mac }) => !macs.includes(mac));
      },
      putFilter: async (pool, openings) => void this.filters.set(`${installation} ${pool}`, openings),
      deleteFilter: async (pool) => {
        if (!this.viewFor(installation).domains.some(({ filter }) => filter?.pools.includes(pool)))
          this.filters.delete(`${installation} ${pool}`);
      },
      setFilter: async (id, pool) => {
        present(id).filter = pool === null ? undefined : { pools: [pool], complete: true };
      },
      powerOn: async (id) => {
        const domain = present(id);
        if (domain.state !== 'running') {
          const missing = onNetwork(domain.mark?.slot.nics ?? []).some(
            ({ link }) => link.name !== 'lan' && !this.nat.networks.get(link.name)?.running,
          );
          if (missing || !this.networkActive) throw new Fault('LibvirtError', 'its network is not active');
          if (domain.filter?.pools.some((pool) => !this.filters.has(`${installation} ${pool}`)))
            throw new Fault('LibvirtError', 'its filter is missing');
          const lacks =
            domain.mark?.member &&
            !this.disks.has(`${installation} ${domain.name} ${domain.mark.member.disk}`);
          if (lacks || this.volumes.get(id)?.roles.size !== 3)
            throw new Fault('LibvirtError', 'a disk is missing');
          if (domain.state === 'saved' && domain.restoreFailure === 'unreadable')
            throw new Fault('LibvirtError', 'the saved image cannot be read');
          const boots = domain.boots + Number(domain.state !== 'saved');
          Object.assign(domain, { state: 'running', stopping: false, boots });
        }
        domain.autostart = true;
      },
      shutdown: async (id) => void Object.assign(own(id) ?? {}, { stopping: true, autostart: false }),
      powerOff: async (id) =>
        void Object.assign(own(id) ?? {}, {
          state: own(id)?.state === 'saved' ? 'saved' : 'off',
          autostart: false,
        }),
      save: async (id) => {
        const domain = present(id);
        domain.autostart = false;
        if (domain.state === 'running') domain.state = 'saved';
      },
      pingStandby: async (id, wake) => {
        const { park } = present(id);
        if (!park || !this.isWaiting(id)) return false;
        park.woken = wake;
        return true;
      },
      deleteVolumes: async (id) => {
        if (this.#readsHungPool()) throw new Fault(HUNG_POOL.reason, HUNG_POOL.message);
        stopped(id);
        if (this.volumes.get(id)?.installation === installation) this.volumes.delete(id);
        for (const [key, disk] of this.disks)
          if (disk.installation === installation && disk.owner === id) this.disks.delete(key);
        return [];
      },
      parkDisks: async (worker) => void this.parked.add(`${installation} ${worker}`),
      deleteDisk: async (worker, name) => {
        const key = `${installation} ${worker} ${name}`;
        const disk = this.disks.get(key);
        if (disk && this.#attached(disk)) throw new Fault('VolumeInUse', `a domain uses ${key}`);
        this.disks.delete(key);
        this.keyVolumes.delete(key);
        if (!this.#disksOf(installation).some(({ owner }) => owner === worker))
          this.parked.delete(`${installation} ${worker}`);
      },
      writeKeys: async (volume) => {
        const key = `${installation} ${volume.slot.name} ${volume.member.disk}`;
        if (!this.keyVolumes.has(key)) this.keyVolumes.set(key, volume);
      },
      readKeys: async (member, disk) => {
        const volume = this.keyVolumes.get(`${installation} ${member} ${disk}`);
        if (!volume) throw new Fault('KeysUnreadable', `there are no keys for ${disk}`);
        return volume;
      },
      undefine: async (id) => {
        stopped(id);
        this.domains.delete(id);
      },
    };
    return {
      ...this.observer(() => this.viewFor(installation)),
      ...this.notifying(calls),
      checkNeeds: async ({ links, deletion, nat, filtered }) =>
        filtered && !this.enforcesFilters && !this.remote
          ? [NOT_ENFORCED]
          : deletion && this.#readsHungPool()
            ? [HUNG_POOL]
            : nat
              ? this.nat.obstacles(installation, nat)
              : links.flatMap(({ kind, name }) => {
                  if (kind === 'bridge' || (name === 'lan' && this.networkActive)) return [];
                  const reason = name === 'lan' ? 'NetworkInactive' : 'NetworkMissing';
                  return { reason, message: `the network ${name} cannot be used` };
                }),
      readConsole: async (id, offset) => {
        const log = Buffer.from(this.volumes.get(id)?.console ?? '');
        return { data: log.subarray(offset), next: log.length };
      },
    };
  }
}

export function digestOf(bytes: Buffer) {
  return `sha256:${createHash('sha256').update(bytes).digest('hex')}`;
}
