import type { NatNetworkView } from '../../model/ports/nat-networks.ts';
import { type LibvirtCaller, nullIfRefused } from '../connection/client.ts';
import type { DomainInfo } from '../domain/info.ts';
import type { NetworkConfigKind } from '../helper-process/networks.ts';
import { bridgeOf, type ParsedNetwork, parseNetworkXml } from './xml.ts';

export interface OwnNetwork extends Partial<Record<NetworkConfigKind, ParsedNetwork & { xml: string }>> {
  autostart: boolean;
  /** Whether any running guest is plugged in, even one of another driver, such as LXC. */
  hasPorts: boolean;
  /** This installation's NICs that should have a port on it, and have none. */
  unplugged: { id: string; mac: string }[];
}

/** This installation's NAT networks on one host. */
export class NatCache {
  readonly #client: LibvirtCaller;
  readonly #installation: string;
  readonly #domains: ReadonlyMap<string, DomainInfo>;
  readonly #networks = new Map<string, OwnNetwork>();

  constructor(client: LibvirtCaller, installation: string, domains: ReadonlyMap<string, DomainInfo>) {
    this.#client = client;
    this.#installation = installation;
    this.#domains = domains;
  }

  /** Takes the names of all the host's networks. */
  async readAll(names: Iterable<string>): Promise<void> {
    const candidates = [...names].filter((name) => name.startsWith(`drover-${this.#installation}-`));
    for (const name of new Set([...candidates, ...this.#networks.keys()]))
      await this.read(name).catch(nullIfRefused);
  }

  /** Undefined if there is no such network, or it is foreign. */
  async read(name: string): Promise<OwnNetwork | undefined> {
    // Taken before the ports are listed, so that a VM which starts meanwhile does not seem to lack one.
    const nics = this.#runningNicsOn(name);
    const raw = await this.#client.call('readNetworkWithPorts', name);
    const configs = raw?.configs.map(
      ({ config, xml }) => [config, { ...parseNetworkXml(xml), xml }] as const,
    );
    if (raw && configs?.[0]?.[1].owner === this.#installation) {
      const { autostart, ports } = raw;
      const unplugged = nics.filter(({ port = '' }) => !ports.includes(port));
      this.#networks.set(name, {
        ...Object.fromEntries(configs),
        autostart,
        hasPorts: ports.length > 0,
        unplugged,
      });
    } else this.#networks.delete(name);
    return this.#networks.get(name);
  }

  /** The domains that name it, and those that cannot be read. */
  usersOf(name: string): DomainInfo[] {
    const links = [name, bridgeOf(name)];
    return [...this.#domains.values()].filter(
      ({ definition }) =>
        definition.error !== undefined || definition.links.names.some((each) => links.includes(each)),
    );
  }

  view(): Map<string, NatNetworkView> {
    return new Map(
      [...this.#networks].map(([name, { persistent, live, autostart, hasPorts, unplugged }]) => [
        name,
        {
          defined: persistent?.settings ?? null,
          running: live?.settings ?? null,
          autostart,
          inUse: hasPorts || this.usersOf(name).length > 0,
          unplugged: [...new Set(unplugged.map(({ id }) => id))],
        },
      ]),
    );
  }

  #runningNicsOn(name: string): { id: string; mac: string; port: string | undefined }[] {
    return [...this.#domains].flatMap(([id, { state, definition }]) => {
      const { ports } = definition.links;
      const nics = state === 'running' ? (definition.mark?.slot.nics ?? []) : [];
      return nics
        .filter(({ link, mac }) => link.kind === 'network' && link.name === name && ports.has(mac))
        .map(({ mac }) => ({ id, mac, port: ports.get(mac) }));
    });
  }
}
