import { isDeepStrictEqual } from 'node:util';
import { type FailureInfo, Fault } from '../../../src/common/fault.ts';
import { type Subnet, subnetsOverlap } from '../../../src/libvirt/nat/subnets-in-use.ts';
import type { DomainView } from '../../../src/model/ports/host-view.ts';
import {
  NAT_CHANGE_UNDONE,
  type NatNetwork,
  type NatNetworkView,
} from '../../../src/model/ports/nat-networks.ts';

type Guest = Pick<DomainView, 'uuid' | 'state' | 'mark'> & { installation: string | null; boots: number };

interface FakeNetwork extends Pick<NatNetworkView, 'defined' | 'running' | 'autostart'> {
  installation: string | null;
}

/** A fake host's libvirt networks with NAT, and the routes that they may clash with. */
export class FakeNatNetworks {
  readonly networks = new Map<string, FakeNetwork>();
  routes: Subnet[] = [];
  /** Whether libvirt would start a network with these settings. */
  starts = (_network: NatNetwork) => true;
  /** The boot in which each domain lost its link, by `network uuid`. */
  readonly #unplugged = new Map<string, number>();
  readonly #domains: ReadonlyMap<string, Guest>;

  constructor(domains: ReadonlyMap<string, Guest>) {
    this.#domains = domains;
  }

  /** As `virsh net-destroy` does. */
  stop(name: string) {
    for (const { uuid, boots } of this.#users(name)) this.#unplugged.set(`${name} ${uuid}`, boots);
    this.#set(name, { running: null });
  }

  /** As `virsh net-start` does. */
  start(name: string) {
    this.#set(name, { running: this.networks.get(name)?.defined });
  }

  /** As `virsh net-undefine` does. */
  undefine(name: string) {
    this.#set(name, { defined: null, autostart: false });
  }

  viewFor(installation: string): Map<string, NatNetworkView> {
    const own = [...this.networks].filter(([, each]) => each.installation === installation);
    return new Map(
      own.map(([name, { defined, running, autostart }]) => {
        const users = this.#users(name);
        const unplugged = users
          .filter((each) => each.installation === installation && each.state === 'running')
          .filter(({ uuid, boots }) => this.#unplugged.get(`${name} ${uuid}`) === boots)
          .map(({ uuid }) => uuid);
        return [name, { defined, running, autostart, inUse: users.length > 0, unplugged }];
      }),
    );
  }

  obstacles(installation: string, { name, gateways }: NatNetwork): FailureInfo[] {
    const own = this.networks.get(name);
    if (own && own.installation !== installation)
      return [{ reason: 'NetworkNameTaken', message: `${name} is foreign` }];
    const others = [...this.networks.values()].flatMap((each) =>
      each === own || (own?.running === null && !each.running)
        ? []
        : ((each.running ?? each.defined)?.gateways ?? []),
    );
    const clash = [...others, ...this.routes].find((used) =>
      gateways.some((each) => subnetsOverlap(each, used)),
    );
    return clash ? [{ reason: 'SubnetClash', message: `${name} clashes with ${clash.address}` }] : [];
  }

  ensure(installation: string, network: NatNetwork) {
    const { name } = network;
    const { running = null, installation: owner } = this.networks.get(name) ?? {};
    if (owner !== installation || !isDeepStrictEqual(running, network)) {
      const [obstacle] = this.obstacles(installation, network);
      if (obstacle) throw new Fault(obstacle.reason, obstacle.message);
      if (
        running &&
        this.#users(name).some((each) => each.installation !== installation && each.state === 'running')
      )
        throw new Fault('NetworkInUse', `a foreign guest is on ${name}`);
      if (!this.starts(network)) {
        if (!running) this.networks.set(name, { installation, defined: network, running, autostart: false });
        throw new Fault(running ? NAT_CHANGE_UNDONE : 'NetworkNotStarted', `${name} does not start`);
      }
    }
    this.networks.set(name, { installation, defined: network, running: network, autostart: true });
    for (const { uuid } of this.#users(name)) this.#unplugged.delete(`${name} ${uuid}`);
  }

  delete(installation: string, name: string) {
    if (this.networks.get(name)?.installation === installation && this.#users(name).length === 0)
      this.networks.delete(name);
  }

  #users(name: string) {
    return [...this.#domains.values()].filter(({ mark }) =>
      mark?.slot.nics.some(({ link }) => link.name === name),
    );
  }

  #set(name: string, change: Partial<FakeNetwork>) {
    const network = Object.assign(this.networks.get(name) as FakeNetwork, change);
    if (!network.defined && !network.running) this.networks.delete(name);
  }
}
