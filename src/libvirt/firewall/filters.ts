import { Fault } from '../../common/fault.ts';
import type { Opening } from '../../model/ports/firewall.ts';
import { type LibvirtCaller, nullIfRefused } from '../connection/client.ts';
import { filterXml, parseFilterXml } from './filter-xml.ts';
import { filterName, poolOfFilter } from './names.ts';

/** This installation's network filters on one host. libvirt sends no events about them. */
export class NetworkFilters {
  readonly #client: LibvirtCaller;
  readonly #installation: string;
  readonly #byPool = new Map<string, { xml: string; openings: Opening[] | null }>();
  #listed = false;

  constructor(client: LibvirtCaller, installation: string) {
    this.#client = client;
    this.#installation = installation;
  }

  view(): Map<string, readonly Opening[] | null> {
    return new Map([...this.#byPool].map(([pool, { openings }]) => [pool, openings]));
  }

  /** Only drover adds any, so it lists them once. A host that has none then costs no call. */
  async readAll(): Promise<void> {
    const names = this.#listed ? [] : await this.#client.call('listFilters').catch(nullIfRefused);
    this.#listed = true;
    const listed = (names ?? []).flatMap((name) => poolOfFilter(this.#installation, name) ?? []);
    for (const pool of new Set([...listed, ...this.#byPool.keys()])) await this.read(pool);
  }

  /** If libvirt's filter driver is off, what was last read stands. */
  async read(pool: string): Promise<void> {
    await this.#read(pool).catch(nullIfRefused);
  }

  async put(pool: string, openings: readonly Opening[]): Promise<void> {
    const name = filterName(this.#installation, pool);
    if ((await this.#read(pool)) === 'foreign') {
      const advice = `remove it with \`virsh nwfilter-undefine ${name}\``;
      throw new Fault('NameTaken', `a network filter that drover did not make is named ${name}; ${advice}`);
    }
    await this.#client.call('defineFilter', filterXml(name, openings));
  }

  async delete(pool: string): Promise<void> {
    if ((await this.#read(pool)) === 'ours')
      await this.#client.call('undefineFilter', filterName(this.#installation, pool));
  }

  async #read(pool: string): Promise<'ours' | 'foreign' | 'missing'> {
    const name = filterName(this.#installation, pool);
    const xml = await this.#client.call('readFilter', name);
    if (xml === this.#byPool.get(pool)?.xml) return 'ours';
    const openings = xml === null ? undefined : parseFilterXml(name, xml);
    if (xml !== null && openings !== undefined) {
      this.#byPool.set(pool, { xml, openings });
      return 'ours';
    }
    this.#byPool.delete(pool);
    return xml === null ? 'missing' : 'foreign';
  }
}
