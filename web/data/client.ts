import { SECOND } from '../../src/common/units.ts';
import { TOKEN_PROTOCOL_PREFIX } from '../../src/model/formats/guest-access.ts';

const TIMEOUT = 8 * SECOND;

/** An answer other than success, with the daemon's own explanation. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    detail: string,
  ) {
    super(detail);
  }
}

export function errorMessageOf(error: unknown): string {
  return error instanceof ApiError ? error.message : 'drover does not answer';
}

export function pathOf(kind: 'pools' | 'workers' | 'hosts' | 'members', name: string): string {
  return `v1/${kind}/${encodeURIComponent(name)}`;
}

/** The HTTP API. Paths are relative, so that the page also works under a proxy's prefix. */
export class ApiClient {
  #skew = 0;
  readonly #token: string;

  constructor(token: string) {
    this.#token = token;
  }

  /** The time by the daemon's clock, for comparing with its timestamps. */
  now(): number {
    return Date.now() + this.#skew;
  }

  async call<T>(method: string, path: string, body?: object, headers = {}): Promise<T> {
    const signal = AbortSignal.timeout(TIMEOUT);
    const typed = body ? { 'content-type': 'application/json', ...headers } : headers;
    return (await this.#send(path, { method, body: JSON.stringify(body), signal }, typed)).json();
  }

  /** For a request that may rightly take minutes. */
  async callSlow<T>(method: string, path: string, headers = {}): Promise<T> {
    return (await this.#send(path, { method }, headers)).json();
  }

  async list<T>(path: string): Promise<T[]> {
    return (await this.call<{ items: T[] }>('GET', path)).items;
  }

  /** Passes an empty chunk once the stream is open. EventSource would not do: it cannot send a token. */
  async stream(
    path: string,
    accept: string,
    signal: AbortSignal,
    onChunk: (text: string) => void,
  ): Promise<void> {
    const { body } = await this.#send(path, { signal }, { accept });
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    onChunk('');
    for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read())
      onChunk(piece.value);
  }

  /** A WebSocket takes no header, and a URL is logged, so the token goes as a second subprotocol. */
  openWebSocket(path: string, protocol: string): WebSocket {
    const base64url = btoa(this.#token).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
    const address = new URL(path, document.baseURI).href.replace(/^http/, 'ws');
    return new WebSocket(address, [protocol, TOKEN_PROTOCOL_PREFIX + base64url]);
  }

  async #send(path: string, init: RequestInit, headers: object): Promise<Response> {
    const request = (): Promise<Response> =>
      fetch(path, {
        ...init,
        cache: 'no-store',
        headers: { ...headers, authorization: `Bearer ${this.#token}` },
      });
    // Chromium fails a new request when its own machine's addresses change, as a hypervisor's do with each VM.
    const response = await ((init.method ?? 'GET') === 'GET' ? request().catch(request) : request());
    // Date has whole seconds, so a small difference says nothing.
    const skew = Date.parse(response.headers.get('date') ?? '') - Date.now();
    this.#skew = Math.abs(skew) > 3 * SECOND ? skew : 0;
    if (response.ok) return response;
    const problem: { detail?: string } = await response.json().catch(() => ({}));
    throw new ApiError(response.status, problem.detail ?? `the answer was HTTP ${response.status}`);
  }
}
