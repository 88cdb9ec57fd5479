import { once } from 'node:events';
import type { ClientRequest, IncomingMessage } from 'node:http';
import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';
import { finished } from 'node:stream/promises';
import type { TLSSocket } from 'node:tls';
import type {
  V1APIGroup,
  V1APIResource,
  V1APIResourceList,
  V1ListMeta,
  V1ObjectMeta,
  V1Status,
} from '@kubernetes/client-node';
import { toJson } from '../../common/json.ts';
import { RetryAfterGate, retryAfterOf, TOO_MANY_REQUESTS } from '../../common/retry-after.ts';
import { formatDuration, MINUTE, SECOND } from '../../common/units.ts';
import { ApiFault, connectionFault, nullOn } from './api-faults.ts';
import { KubeCredentialProvider } from './credentials.ts';
import type { Kubeconfig } from './kubeconfig.ts';

const REQUEST_TIMEOUT = 15 * SECOND;
const MAX_RETRY_AFTER = 2 * MINUTE;
/** How long a request waits out 429s before it fails. While a watch or the probe waits, views go stale unnoticed. */
const PATIENCE = { call: 10 * SECOND, watch: 2.5 * SECOND };
const PAGE_SIZE = 250;
const METHODS = {
  get: 'GET',
  list: 'GET',
  watch: 'GET',
  create: 'POST',
  update: 'PUT',
  patch: 'PATCH',
  apply: 'PATCH',
  delete: 'DELETE',
};
const CONTENT_TYPES: Partial<Record<Verb, string>> = {
  patch: 'application/merge-patch+json',
  apply: 'application/apply-patch+yaml',
};
const METADATA_ONLY = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json';

type Verb = keyof typeof METHODS;

/** A collection, or one object in it. */
export interface ResourceTarget {
  /** `v1`, `policy/v1` and so on. */
  apiVersion: string;
  resource: string;
  namespace?: string;
  name?: string;
  subresource?: string;
  query?: Record<string, string>;
}

export interface WatchEvent<Raw> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: Raw;
}

interface ApiRequest {
  verb: Verb;
  path: string;
  action: string;
  agent: Agent;
  timeout: number;
  accept?: string;
  body?: object;
  signal?: AbortSignal;
}

/** JSON over HTTPS to the API server, on kept-alive connections. Every call has a timeout. */
export class KubeApi {
  readonly #config: Kubeconfig;
  readonly #credentials: KubeCredentialProvider;
  readonly #calls = new Agent({ keepAlive: true, maxSockets: 16 });
  // Watches and the probe must never queue behind a burst of writes.
  readonly #watches = new Agent({ keepAlive: true });
  readonly #gate = new RetryAfterGate();
  readonly #inFlight = new Set<AbortController>();

  constructor(config: Kubeconfig) {
    this.#config = config;
    this.#credentials = new KubeCredentialProvider(config);
  }

  call<T>(verb: Verb, target: ResourceTarget, body?: object, signal?: AbortSignal): Promise<T> {
    const exchange = { ...route(verb, target), agent: this.#calls, timeout: REQUEST_TIMEOUT, body, signal };
    return this.#exchange(exchange, readJson<T>);
  }

  /** An object's metadata alone, or null if there is no such object. */
  async metadata(target: ResourceTarget, signal?: AbortSignal): Promise<V1ObjectMeta | null> {
    const exchange = { ...route('get', target), agent: this.#calls, timeout: REQUEST_TIMEOUT, signal };
    const read = readJson<{ metadata: V1ObjectMeta }>;
    const found = await this.#exchange({ ...exchange, accept: METADATA_ONLY }, read).catch(nullOn(404));
    return found?.metadata ?? null;
  }

  /** What the server serves under an API version, without subresources. */
  async resources(apiVersion: string, signal?: AbortSignal): Promise<V1APIResource[]> {
    const path = `/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion}`;
    const found = await this.#discover<V1APIResourceList>(path, signal);
    return (found?.resources ?? []).filter(({ name }) => !name.includes('/'));
  }

  /** The API versions of a named group. */
  async apiVersions(group: string, signal?: AbortSignal): Promise<string[]> {
    const found = await this.#discover<V1APIGroup>(`/apis/${group}`, signal);
    return (found?.versions ?? []).map(({ groupVersion }) => groupVersion);
  }

  async version(timeout: number, signal: AbortSignal): Promise<string> {
    const exchange = { path: '/version', action: 'get /version', agent: this.#watches, timeout, signal };
    return (await this.#exchange({ verb: 'get', ...exchange }, readJson<{ gitVersion: string }>)).gitVersion;
  }

  /** Rejects unless this very server is ready. Gives the end of its certificate, which a resumed session may not show. */
  readiness(timeout: number): Promise<number | undefined> {
    const exchange = { path: '/readyz', action: 'get /readyz', agent: this.#watches, timeout };
    return this.#exchange({ verb: 'get', ...exchange }, async (response) => {
      const { valid_to: end } = (response.socket as TLSSocket).getPeerCertificate();
      await text(response);
      return Date.parse(end) || undefined;
    });
  }

  /** The server's clock, to the second. */
  time(signal: AbortSignal): Promise<number> {
    const exchange = {
      path: '/version',
      action: 'get /version',
      agent: this.#calls,
      timeout: REQUEST_TIMEOUT,
    };
    return this.#exchange({ verb: 'get', signal, ...exchange }, async (response) => {
      const time = Date.parse(response.resume().headers.date ?? '');
      if (Number.isNaN(time)) throw new Error('its answer has no date');
      return time;
    });
  }

  /** Lists page by page, keeping only what `transform` returns for each object. */
  async list<Raw, T>(
    target: ResourceTarget,
    transform: (raw: Raw) => T | null,
    signal?: AbortSignal,
  ): Promise<{ items: T[]; version: string }> {
    const items: T[] = [];
    for (let next = ''; ; ) {
      const query = { ...target.query, limit: String(PAGE_SIZE), continue: next };
      const page = await this.call<Page<Raw>>('list', { ...target, query }, undefined, signal);
      items.push(...(page.items ?? []).flatMap((raw) => transform(raw) ?? []));
      next = page.metadata.continue ?? '';
      if (!next) return { items, version: page.metadata.resourceVersion ?? '0' };
    }
  }

  /** Resolves when the server ends the watch, which it is asked to do within two minutes. */
  watch<Raw>(
    target: ResourceTarget,
    version: string,
    on: { open(): void; event(event: WatchEvent<Raw>): void },
    signal: AbortSignal,
  ): Promise<void> {
    const seconds = 60 + Math.floor(Math.random() * 60);
    const from = { watch: 'true', allowWatchBookmarks: 'true', resourceVersion: version };
    const where = route('watch', {
      ...target,
      query: { ...target.query, ...from, timeoutSeconds: `${seconds}` },
    });
    const exchange = { ...where, agent: this.#watches, timeout: seconds * SECOND + REQUEST_TIMEOUT, signal };
    return this.#exchange(exchange, async (response) => {
      on.open();
      await forEachLine(response, (line) => {
        const event = parseJson<WatchEvent<Raw> | { type: 'ERROR'; object: V1Status }>(line);
        if (event.type === 'ERROR') throw new ApiFault(where.action, event.object.code ?? 500, event.object);
        on.event(event);
      });
    });
  }

  /** Aborts the calls in flight, and drops every connection. */
  close(): void {
    for (const abort of this.#inFlight) abort.abort();
    this.#calls.destroy();
    this.#watches.destroy();
  }

  #discover<T>(path: string, signal?: AbortSignal): Promise<T | null> {
    const exchange = { path, action: `get ${path}`, agent: this.#calls, timeout: REQUEST_TIMEOUT, signal };
    return this.#exchange({ verb: 'get', ...exchange }, readJson<T>).catch(nullOn(404));
  }

  async #exchange<T>(exchange: ApiRequest, read: (response: IncomingMessage) => Promise<T>): Promise<T> {
    const abort = new AbortController();
    const timeoutError = new Error(`no answer within ${formatDuration(exchange.timeout)}`);
    const timer = setTimeout(() => abort.abort(timeoutError), exchange.timeout);
    const cancel = (): void => abort.abort();
    exchange.signal?.addEventListener('abort', cancel);
    this.#inFlight.add(abort);
    try {
      exchange.signal?.throwIfAborted();
      const { signal } = abort;
      const patience = exchange.agent === this.#watches ? PATIENCE.watch : PATIENCE.call;
      // Without the query, so that an informer whose watch was told to wait does not list instead.
      const key = exchange.path.replace(/\?.*/, '');
      return await read(await this.#gate.run(key, { patience, signal }, () => this.#open(exchange, signal)));
    } catch (error) {
      throw connectionFault(this.#config.server, abort.signal.reason === timeoutError ? timeoutError : error);
    } finally {
      clearTimeout(timer);
      this.#inFlight.delete(abort);
      exchange.signal?.removeEventListener('abort', cancel);
    }
  }

  /** A successful response, with its body unread. */
  async #open(exchange: ApiRequest, signal: AbortSignal): Promise<IncomingMessage> {
    const response = await this.#send(exchange, signal);
    const code = response.statusCode ?? 500;
    if (code < 300) return response;
    if (code === 401) this.#credentials.invalidate();
    const status = await readJson<V1Status>(response).catch((): V1Status => ({}));
    // A disruption budget's 429 is the answer to an eviction, which the drain must show at once.
    const throttled =
      code === TOO_MANY_REQUESTS &&
      !status.details?.causes?.some(({ reason }) => reason === 'DisruptionBudget');
    const retryAfter = throttled ? retryAfterOf(response.headers, MAX_RETRY_AFTER) : undefined;
    throw new ApiFault(exchange.action, code, status, retryAfter);
  }

  async #send(exchange: ApiRequest, signal: AbortSignal): Promise<IncomingMessage> {
    const { token, cert, key } = await this.#credentials.get();
    const { server, caPem: ca, tlsServerName: servername } = this.#config;
    const body = exchange.body ? toJson(exchange.body) : '';
    const headers = {
      accept: exchange.accept ?? 'application/json',
      'content-type': CONTENT_TYPES[exchange.verb] ?? 'application/json',
      'content-length': Buffer.byteLength(body),
      'user-agent': 'drover',
      ...(token && { authorization: `Bearer ${token}` }),
    };
    const options = { method: METHODS[exchange.verb], agent: exchange.agent, headers, signal };
    const sent = request(server + exchange.path, { ...options, ca, servername, cert, key });
    try {
      return await responseTo(sent.end(body));
    } catch (error) {
      // The server may close an idle connection just as it is reused.
      const reset = (error as NodeJS.ErrnoException).code === 'ECONNRESET';
      if (reset && sent.reusedSocket) return this.#send(exchange, signal);
      throw error;
    }
  }
}

interface Page<Raw> {
  items: Raw[] | null;
  metadata: V1ListMeta & { continue?: string };
}

function route(verb: Verb, target: ResourceTarget): Pick<ApiRequest, 'verb' | 'path' | 'action'> {
  const { apiVersion, resource, namespace, name, subresource, query } = target;
  const group = apiVersion.includes('/') ? apiVersion.split('/')[0] : '';
  const steps = [...(namespace ? ['namespaces', namespace] : []), resource, name, subresource];
  const path = steps.flatMap((step) => (step ? encodeURIComponent(step) : [])).join('/');
  const what = [[resource, group].filter(Boolean).join('.'), subresource].filter(Boolean).join('/');
  return {
    verb,
    path: `/${group ? 'apis' : 'api'}/${apiVersion}/${path}${query ? `?${new URLSearchParams(query)}` : ''}`,
    action: `${verb === 'apply' ? 'patch' : verb} ${what}${namespace ? ` in ${namespace}` : ''}`,
  };
}

async function responseTo(sent: ClientRequest): Promise<IncomingMessage> {
  // Later errors surface where the body is read.
  sent.on('error', () => {});
  sent.once('socket', (socket) => socket.setKeepAlive(true, 10 * SECOND));
  return (await once(sent, 'response'))[0];
}

/** With a listener, since a stream's iterator costs more for each chunk than a Node's heartbeat does to parse. */
async function forEachLine(response: IncomingMessage, use: (line: string) => void): Promise<void> {
  let rest = '';
  response.setEncoding('utf8').on('data', (chunk: string) => {
    const lines = (rest + chunk).split('\n');
    rest = lines.pop() ?? '';
    try {
      for (const line of lines) if (line && !response.destroyed) use(line);
    } catch (error) {
      response.destroy(error as Error);
    }
  });
  await finished(response);
}

async function readJson<T>(response: IncomingMessage): Promise<T> {
  return parseJson(await text(response));
}

function parseJson<T>(source: string): T {
  try {
    return JSON.parse(source);
  } catch {
    // The parser's own message quotes the text, which may be a Secret.
    throw new Error('its answer is not JSON');
  }
}
