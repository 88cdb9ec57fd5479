import { IncomingMessage } from 'node:http';
import type { WebSocket } from 'ws';
import { Fault, messageOf } from '../common/fault.ts';
import { RetryAfterGate, retryAfterOf, type Throttled, TOO_MANY_REQUESTS } from '../common/retry-after.ts';
import { formatDuration, MINUTE, SECOND } from '../common/units.ts';
import type { ProblemDetails } from '../model/formats/api-resources.ts';
import type { DaemonTarget } from './target.ts';

/** Three of the event stream's heartbeats. */
const IDLE_TIMEOUT = 30 * SECOND;
const MAX_RETRY_AFTER = MINUTE;
/** How long a call waits out 429s before it fails. */
const PATIENCE = 10 * SECOND;

/** An `idleTimeout` for work that the daemon itself ends once it makes no progress. */
export const NO_TIMEOUT = 0;

/** The daemon did not answer. */
export class DaemonUnreachable extends Fault {}

/** The daemon answered with a problem document. */
export class RequestRejected extends Fault implements Throttled {
  readonly status: number;
  readonly retryAfter?: number;

  constructor(
    { status, reason, detail }: Pick<ProblemDetails, 'status' | 'reason' | 'detail'>,
    retryAfter?: number,
  ) {
    super(reason, retryAfter ? `${detail}; try again in ${formatDuration(retryAfter)}` : detail);
    this.status = status;
    this.retryAfter = retryAfter;
  }
}

type Query = Record<string, string | number | boolean | undefined>;

interface CallOptions {
  method?: 'PUT' | 'POST' | 'DELETE';
  query?: Query;
  body?: unknown;
  accept?: string;
  ifMatch?: string;
  signal?: AbortSignal;
  /** A longer limit, for a call that responds only when slow work has ended. */
  idleTimeout?: number;
}

export function pathOf(
  collection: 'pools' | 'workers' | 'members' | 'disks' | 'hosts' | 'components' | 'accounts',
  name: string,
): string {
  return `/v1/${collection}/${encodeURIComponent(name)}`;
}

/** The HTTP API. */
export class DaemonClient {
  readonly #target: DaemonTarget;
  readonly #gate = new RetryAfterGate();

  constructor(target: DaemonTarget) {
    this.#target = target;
  }

  async call<Result>(path: string, call: CallOptions = {}): Promise<Result> {
    return (await this.#read(await this.open(path, call))) as Result;
  }

  async list<Item>(path: string, query?: Query, signal?: AbortSignal): Promise<Item[]> {
    return (await this.call<{ items: Item[] }>(path, { query, signal })).items;
  }

  /** A successful response, with its body unread. */
  open(path: string, call: CallOptions): Promise<IncomingMessage> {
    const waiting = { patience: PATIENCE, signal: call.signal };
    return this.#gate.run(this.#target.displayAddress, waiting, () => this.#openOnce(path, call));
  }

  /** An open WebSocket. It is paused, so that the caller can listen first. */
  async openWebSocket(path: string, query: Query, protocol: string): Promise<WebSocket> {
    const { handshake } = await import('./web-socket.ts');
    return this.#gate.run(this.#target.displayAddress, { patience: PATIENCE }, async () => {
      const answer = await handshake(this.#target, this.#fullPath(path, query), protocol).catch((error) => {
        throw this.#unreachable(error);
      });
      return answer instanceof IncomingMessage ? this.#rejected(answer) : answer;
    });
  }

  async #openOnce(path: string, call: CallOptions): Promise<IncomingMessage> {
    const response = await this.#send(path, call).catch((error) => {
      throw this.#unreachable(error);
    });
    return response.statusCode !== undefined && response.statusCode < 300
      ? response
      : this.#rejected(response);
  }

  async #rejected(response: IncomingMessage): Promise<never> {
    const throttled = response.statusCode === TOO_MANY_REQUESTS;
    const retryAfter = throttled ? retryAfterOf(response.headers, MAX_RETRY_AFTER) : undefined;
    if (response.headers['content-type']?.startsWith('application/problem+json'))
      throw new RequestRejected((await this.#read(response)) as ProblemDetails, retryAfter);
    response.destroy();
    if (!throttled) throw this.#notDrover();
    // A proxy in front of the daemon may have a limit of its own.
    const detail = `${this.#target.displayAddress} has had too many requests`;
    throw new RequestRejected({ status: TOO_MANY_REQUESTS, reason: 'TooManyRequests', detail }, retryAfter);
  }

  #send(
    path: string,
    { method, query = {}, body, accept, ifMatch, signal, idleTimeout = IDLE_TIMEOUT }: CallOptions,
  ): Promise<IncomingMessage> {
    const { request, options, token } = this.#target;
    return new Promise((resolve, reject) => {
      const outgoing = request({
        ...options,
        method,
        path: this.#fullPath(path, query),
        headers: {
          accept: accept ?? 'application/json',
          'content-type': 'application/json',
          ...(token && { authorization: `Bearer ${token}` }),
          ...(ifMatch && { 'if-match': `"${ifMatch}"` }),
        },
        // No keep-alive: a restart of the daemon may just have closed a pooled connection.
        agent: false,
        timeout: idleTimeout,
        signal,
      });
      outgoing.on('response', resolve).on('error', reject);
      outgoing.on('timeout', () => outgoing.destroy(new Error(`silent for ${formatDuration(idleTimeout)}`)));
      outgoing.end(JSON.stringify(body));
    });
  }

  #fullPath(path: string, query: Query): string {
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const search = new URLSearchParams(given.map(([key, value]): [string, string] => [key, String(value)]));
    return (this.#target.prefix ?? '') + (search.size > 0 ? `${path}?${search}` : path);
  }

  async #read(response: IncomingMessage): Promise<unknown> {
    const body = await textOf(response).catch((error) => {
      throw this.#unreachable(error);
    });
    try {
      return JSON.parse(body);
    } catch {
      throw this.#notDrover();
    }
  }

  #notDrover(): DaemonUnreachable {
    return new DaemonUnreachable(
      'NotDrover',
      `what answers on ${this.#target.displayAddress} is not drover; check ${this.#target.token ? '--server' : '--socket'}`,
    );
  }

  #unreachable(error: NodeJS.ErrnoException): DaemonUnreachable {
    const { displayAddress: path, token } = this.#target;
    if (token) {
      const advice = /CERT|SIGNATURE/.test(error.code ?? '')
        ? "give its certificate with --ca-file; a self-signed one is api.crt in the daemon's stateDir"
        : 'check that it runs, its api.listen, and whether the URL should be http or https';
      return new DaemonUnreachable(
        'NoAnswer',
        `cannot reach the daemon at ${path} (${messageOf(error).trim()}); ${advice}`,
      );
    }
    if (error.code === 'EACCES' || error.code === 'EPERM') {
      return new DaemonUnreachable(
        'NotPermitted',
        `you are not permitted to use ${path}; join its group, or use sudo`,
      );
    }
    if (error.code === 'ENOENT' || error.code === 'ECONNREFUSED') {
      return new DaemonUnreachable(
        'DaemonDown',
        `the daemon is not running at ${path}; start it with "systemctl start drover" or "drover serve", or say where it is with --socket or --config`,
      );
    }
    return new DaemonUnreachable(
      'NoAnswer',
      `no answer from the daemon at ${path} (${messageOf(error)}); see "systemctl status drover"`,
    );
  }
}

/** `node:stream/consumers` would do, but takes longer to load than a whole answer takes to read. */
async function textOf(response: IncomingMessage): Promise<string> {
  let text = '';
  for await (const chunk of response.setEncoding('utf8')) text += chunk;
  return text;
}
