import type { IncomingHttpHeaders } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from './units.ts';

export const TOO_MANY_REQUESTS = 429;

/**
 * The wait in ms that a response's Retry-After asks for, from one second up to `max`. A date is taken by the server's own
 * clock where it gives one, since this machine's may differ.
 */
export function retryAfterOf(headers: IncomingHttpHeaders, max: number): number | undefined {
  const value = headers['retry-after']?.trim() ?? '';
  const wait = /^\d+$/.test(value)
    ? Number(value) * SECOND
    : parseHttpDate(value) - (parseHttpDate(headers.date ?? '') || Date.now());
  return Number.isNaN(wait) ? undefined : Math.min(Math.max(wait, SECOND), max);
}

function parseHttpDate(text: string): number {
  // Date.parse alone takes "-1" for a date, and reads the form that names no zone as local time.
  if (!/^[a-z]{3}.* \d\d:\d\d:\d\d /i.test(text)) return Number.NaN;
  return Date.parse(/\d{4}$/.test(text) && !/[+-]\d{4}$/.test(text) ? `${text} GMT` : text);
}

/** As `performance.now()`, whose module would cost every run of the CLI a millisecond or two. */
function now(): number {
  return process.uptime() * SECOND;
}

/** An error that may say how long the server wants to be left alone, in ms. */
export interface Throttled {
  readonly retryAfter?: number;
}

/** Keeps requests from a server for as long as it has asked, whichever loop sends them. */
export class RetryAfterGate {
  readonly #holds = new Map<string, { until: number; refusal: unknown }>();

  /**
   * Calls `send`, and again each time that it throws a `Throttled` error and the wait ends within `patience` ms of the
   * start. During a longer wait, calls with the same key fail with that error and send nothing.
   */
  async run<T>(
    key: string,
    { patience, signal }: { patience: number; signal?: AbortSignal },
    send: () => Promise<T>,
  ): Promise<T> {
    const deadline = now() + patience;
    for (;;) {
      for (let hold = this.#holdOn(key); hold; hold = this.#holdOn(key)) {
        const { until, refusal } = hold;
        if (until > deadline) throw refusal;
        await sleep(until - now(), undefined, { signal }).catch(() => Promise.reject(refusal));
      }
      try {
        return await send();
      } catch (refusal) {
        const wait = (refusal as Throttled | undefined)?.retryAfter;
        if (wait === undefined) throw refusal;
        const until = now() + wait;
        if (until > (this.#holdOn(key)?.until ?? 0)) this.#holds.set(key, { until, refusal });
      }
    }
  }

  #holdOn(key: string): { until: number; refusal: unknown } | undefined {
    for (const [each, { until }] of this.#holds) if (until <= now()) this.#holds.delete(each);
    return this.#holds.get(key);
  }
}
