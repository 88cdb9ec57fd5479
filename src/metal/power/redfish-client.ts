import { once } from 'node:events';
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { request } from 'node:https';
import { isIP } from 'node:net';
import { connect, type TLSSocket } from 'node:tls';
import { z } from 'zod';
import { Fault, messageOf } from '../../common/fault.ts';
import { hostOfUrl } from '../../common/ip.ts';
import { formatDuration, MiB } from '../../common/units.ts';
import type { DriverSettings } from '../../config/schema/sections/power.ts';
import { LoginRefused, type PowerDriverContext } from './driver.ts';

export interface RedfishResponse {
  status: number;
  headers: IncomingHttpHeaders;
  body: unknown;
}

export type RedfishSend = (
  method: string,
  path: string,
  body?: object,
  headers?: Record<string, string>,
) => Promise<RedfishResponse>;

export const odataLink = z.object({ '@odata.id': z.string() });

const SESSIONS = '/redfish/v1/SessionService/Sessions';

/** An HTTPS client for one BMC. No password is sent before its certificate is verified. */
export class RedfishClient {
  readonly title: string;
  readonly #settings: DriverSettings['redfish'];
  readonly #context: PowerDriverContext;

  constructor(settings: DriverSettings['redfish'], context: PowerDriverContext) {
    this.#settings = settings;
    this.#context = context;
    this.title = `the controller of ${context.name} at ${new URL(settings.url).host}`;
  }

  /** A BMC allows few sessions, so each is deleted right after use. */
  async withLogin<T>(use: (send: RedfishSend) => Promise<T>): Promise<T> {
    const { user, auth } = this.#settings;
    const { password = '' } = this.#context;
    const sendWith =
      (authHeaders: Record<string, string>): RedfishSend =>
      (method, path, body, headers) =>
        this.#send(method, path, body, { ...headers, ...authHeaders });
    if (auth === 'basic')
      return use(
        sendWith({ authorization: `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}` }),
      );
    const { headers, status, body } = await this.#send('POST', SESSIONS, {
      UserName: user,
      Password: password,
    });
    const token = headers['x-auth-token'];
    if (typeof token !== 'string')
      throw new Fault('PowerRefused', `${this.title} gave no session, with HTTP status ${status}`);
    const send = sendWith({ 'x-auth-token': token });
    try {
      return await use(send);
    } finally {
      const session = headers.location ?? odataLink.safeParse(body).data?.['@odata.id'];
      if (session) await send('DELETE', session).catch(() => {});
    }
  }

  readonly #send: RedfishSend = async (method, target, body, extra) => {
    const { url, user } = this.#settings;
    const signal = AbortSignal.timeout(this.#context.timeout);
    const socket = this.#connect();
    signal.addEventListener('abort', () => socket.destroy(), { once: true });
    try {
      await once(socket, 'secureConnect', { signal });
      this.#checkPeer(socket);
      const payload = body ? JSON.stringify(body) : '';
      const headers = {
        host: new URL(url).host,
        accept: 'application/json',
        ...(body && { 'content-type': 'application/json', 'content-length': Buffer.byteLength(payload) }),
        ...extra,
      };
      // Only a link's path is used, so that no link can send the credentials to another host.
      const path = new URL(target, url).pathname;
      const sent = request({ method, path, headers, createConnection: () => socket }).on('error', () => {});
      const [response] = (await once(sent.end(payload), 'response', { signal })) as [IncomingMessage];
      const status = response.statusCode ?? 0;
      if (status === 401 || status === 403) throw new LoginRefused(this.title, user);
      const json = await jsonOf(response, this.title);
      // A body of no stated length seems complete when the deadline closes the socket.
      signal.throwIfAborted();
      return { status, headers: response.headers, body: json };
    } catch (error) {
      if (error instanceof Fault) throw error;
      const why = signal.aborted
        ? `no whole reply came within ${formatDuration(this.#context.timeout)}`
        : messageOf(error);
      throw new Fault('PowerUnreachable', `${this.title} does not answer: ${why}`);
    } finally {
      socket.destroy();
    }
  };

  #connect(): TLSSocket {
    const { port } = new URL(this.#settings.url);
    const host = hostOfUrl(this.#settings.url) ?? '';
    const servername = isIP(host) ? undefined : host;
    // checkPeer decides, so that it can name the fingerprint.
    const options = {
      host,
      port: Number(port || 443),
      servername,
      ca: this.#context.caPem,
      rejectUnauthorized: false,
    };
    return connect(options).on('error', () => {});
  }

  #checkPeer(socket: TLSSocket): void {
    const { fingerprint } = this.#settings;
    const found = socket.getPeerCertificate().fingerprint256;
    if (fingerprint ? found === fingerprint : socket.authorized) return;
    const why = fingerprint ? 'is not the pinned one' : `is not trusted (${socket.authorizationError})`;
    throw new Fault(
      'PowerRefused',
      `the certificate of ${this.title} ${why}; if ${found} is its fingerprint, set that as power.redfish.fingerprint`,
    );
  }
}

/** Undefined for a body that is empty or not JSON. */
async function jsonOf(response: IncomingMessage, sender: string): Promise<unknown> {
  let text = '';
  for await (const chunk of response.setEncoding('utf8')) {
    text += chunk;
    if (text.length > MiB) throw new Fault('PowerRefused', `${sender} gave a reply of over 1MiB`);
  }
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
