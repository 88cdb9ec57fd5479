import { isDeepStrictEqual } from 'node:util';
import type { Log } from '../../common/log.ts';
import { SerialQueue } from '../../common/serial-queue.ts';
import type { Config } from '../../config/config.ts';
import { formatServer, type ServerAddress } from '../../config/schema/value-types.ts';
import type { Records } from '../../model/formats/records.ts';
import { RCODE } from '../rfc2136/wire-format.ts';
import { Authority } from './authority.ts';
import { DnsListener } from './listener.ts';
import { servedNames } from './names.ts';
import type { Question } from './query.ts';
import type { Answer } from './reply.ts';

export interface ZoneServerOptions {
  config(): Config;
  /** The store's own, which each commit changes. */
  records: Records;
  log: Log;
}

/** The daemon's DNS server. Without `dns.serve` it opens nothing. */
export class ZoneServer {
  readonly #options: ZoneServerOptions;
  readonly #queue = new SerialQueue();
  #open: { address: ServerAddress; listener: DnsListener } | undefined;
  /** Built at the first query after a change. */
  #authority: Authority | undefined;
  #complete = false;
  #stopped = false;

  constructor(options: ZoneServerOptions) {
    this.#options = options;
  }

  /** Listens where the config now says, and nowhere else. It rejects with a Fault, and may be called again. */
  listen(): Promise<void> {
    return this.#queue.run(async () => {
      const { config, log } = this.#options;
      const address = this.#stopped ? undefined : config().dns?.serve?.listen;
      if (isDeepStrictEqual(address, this.#open?.address)) return;
      await this.#open?.listener.close();
      this.#open = undefined;
      if (!address) return;
      const listener = await DnsListener.open(address, { answer: (question) => this.#answer(question) });
      this.#open = { address, listener };
      log.info({ listen: formatServer(address) }, 'answering DNS queries');
    });
  }

  /** The config or the records may have changed. `complete`: every worker that exists has had a record made. */
  refresh(complete = false): void {
    this.#complete ||= complete;
    this.#authority = undefined;
  }

  stop(): Promise<void> {
    this.#stopped = true;
    return this.listen();
  }

  #answer(question: Question): Answer {
    if (!this.#authority) {
      const names = servedNames(this.#options.config(), this.#options.records, this.#complete);
      this.#authority = names && new Authority(names);
    }
    return this.#authority?.answer(question) ?? { rcode: RCODE.REFUSED };
  }
}
