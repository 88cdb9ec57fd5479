import { SECOND } from '../../common/units.ts';

/** One forwarder asks for a whole house, and dnsmasq may not cache what it is told, so this is generous. */
export const QUERIES_PER_SECOND = 1000;
/** Senders can be forged, so clients beyond these share one allowance. */
export const MAX_CLIENTS = 4096;

/** Counts each client's datagrams, second by second. It has no timer, so it costs nothing while idle. */
export class RateLimit {
  readonly #counts = new Map<string, number>();
  #since = Number.NEGATIVE_INFINITY;

  /** Every second query over the limit is told to use TCP, which a real client can and a forged one cannot. */
  judge(address: string, now: number): 'answer' | 'truncate' | 'drop' {
    if (now - this.#since >= SECOND) {
      this.#counts.clear();
      this.#since = now;
    }
    const client = this.#counts.size < MAX_CLIENTS || this.#counts.has(address) ? address : '';
    const count = (this.#counts.get(client) ?? 0) + 1;
    this.#counts.set(client, count);
    if (count <= QUERIES_PER_SECOND) return 'answer';
    return count % 2 === 1 ? 'truncate' : 'drop';
  }
}
