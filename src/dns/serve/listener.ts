import { createSocket, type RemoteInfo, type Socket as UdpSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { familyOf } from '../../common/ip.ts';
import { SECOND } from '../../common/units.ts';
import type { ServerAddress } from '../../config/schema/value-types.ts';
import { cannotListen } from '../faults.ts';
import { RCODE, uint } from '../rfc2136/wire-format.ts';
import { MAX_MESSAGE_BYTES, type Question } from './query.ts';
import { RateLimit } from './rate-limit.ts';
import { type Answer, replyTo } from './reply.ts';

export const MAX_CONNECTIONS = 128;
/** dnsmasq opens up to 20. */
export const MAX_CONNECTIONS_PER_CLIENT = 32;
const IDLE_TIMEOUT = 10 * SECOND;
/** No resolver asks from below this port. chargen and its like would answer each reply, for ever. */
const LOWEST_CLIENT_PORT = 53;
const MAX_UNSENT = 1000;
const USE_TCP: Answer = { rcode: RCODE.NOERROR, truncated: true };

export interface ListenerOptions {
  answer(question: Question): Answer;
  /** How long a connection may go without a whole query. */
  idleTimeout?: number;
}

/** DNS on one address, over UDP and TCP. */
export class DnsListener {
  readonly #options: ListenerOptions;
  readonly #udp: UdpSocket;
  readonly #tcp: Server;
  readonly #rateLimit = new RateLimit();
  /** Each with its client's address, oldest first. */
  readonly #connections = new Map<Socket, string | undefined>();

  /** Opens both sockets or neither, and rejects with a Fault. */
  static async open(address: ServerAddress, options: ListenerOptions): Promise<DnsListener> {
    const listener = new DnsListener(address, options);
    try {
      await once(listener.#udp.bind(address.port, address.host), 'listening');
      await once(listener.#tcp.listen(address.port, address.host), 'listening');
      return listener;
    } catch (error) {
      await listener.close();
      throw cannotListen(address, error as NodeJS.ErrnoException);
    }
  }

  constructor({ host }: ServerAddress, options: ListenerOptions) {
    this.#options = options;
    this.#udp = createSocket(familyOf(host) === 'ipv4' ? 'udp4' : 'udp6', (bytes, from) =>
      this.#onDatagram(bytes, from),
    );
    this.#tcp = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => this.#onConnection(socket));
    // Once they are open, an error concerns one client, which will ask again.
    for (const socket of [this.#udp, this.#tcp]) socket.on('error', () => {});
  }

  async close(): Promise<void> {
    for (const socket of this.#connections.keys()) socket.destroy();
    await Promise.all(
      [this.#udp, this.#tcp].map((socket) => new Promise((done) => socket.close(() => done(null)))),
    );
  }

  #onDatagram(bytes: Buffer, { address, port }: RemoteInfo): void {
    if (port < LOWEST_CLIENT_PORT) return;
    const verdict = this.#rateLimit.judge(address, performance.now());
    // A link that cannot carry the replies must not make them pile up here.
    if (verdict === 'drop' || this.#udp.getSendQueueCount() > MAX_UNSENT) return;
    const reply = replyTo(bytes, 'udp', verdict === 'truncate' ? () => USE_TCP : this.#options.answer);
    if (reply) this.#udp.send(reply, port, address);
  }

  #onConnection(socket: Socket): void {
    const client = socket.remoteAddress;
    // The oldest gives way, so that connections which are merely held open keep nobody out.
    const all = [...this.#connections.keys()];
    const own = all.filter((each) => this.#connections.get(each) === client);
    const [oldest] =
      own.length >= MAX_CONNECTIONS_PER_CLIENT ? own : all.length >= MAX_CONNECTIONS ? all : [];
    if (oldest) this.#drop(oldest);
    this.#connections.set(socket, client);
    const timer = setTimeout(() => socket.destroy(), this.#options.idleTimeout ?? IDLE_TIMEOUT);
    void this.#converse(socket, timer)
      // The connection broke, which is the client's affair.
      .catch(() => {})
      .finally(() => {
        clearTimeout(timer);
        this.#drop(socket);
      });
  }

  #drop(socket: Socket): void {
    this.#connections.delete(socket);
    socket.destroy();
  }

  /** Ends when the client does, or sends something that is no query. */
  async #converse(socket: Socket, idle: NodeJS.Timeout): Promise<void> {
    let stream = Buffer.alloc(0);
    for await (const chunk of socket) {
      stream = Buffer.concat([stream, chunk]);
      while (stream.length >= 2 && !socket.destroyed) {
        const length = stream.readUInt16BE(0);
        if (length > MAX_MESSAGE_BYTES) return;
        if (stream.length < 2 + length) break;
        const reply = replyTo(stream.subarray(2, 2 + length), 'tcp', this.#options.answer);
        if (!reply) return;
        stream = stream.subarray(2 + length);
        // A client that does not read is not read from, and one that never pauses still takes turns with the API.
        await new Promise((done) => socket.write(Buffer.concat([uint(reply.length, 2), reply]), done));
        await nextTurn();
        idle.refresh();
      }
    }
  }
}
