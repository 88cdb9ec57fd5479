// A WebSocket's handshake goes through the same hooks and routes as any request, and its route then takes the socket.
import { IncomingMessage, type Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { AccessDenied } from '../middleware/error-responses.ts';

const upgraded = new WeakMap<Server, Set<Socket>>();

/**
 * Once a server takes upgrades, Node gives it every request that offers one, with the body unread. Only a WebSocket is
 * to count, so that a client which offers HTTP/2 is still served.
 */
export class ApiRequest extends IncomingMessage {
  get upgrade(): boolean {
    return (
      this.method === 'CONNECT' || (this.method === 'GET' && /^websocket$/i.test(this.headers.upgrade ?? ''))
    );
  }

  set upgrade(_offered: boolean) {}
}

export function routeWebSockets(app: FastifyInstance): void {
  const sockets = new Set<Socket>();
  upgraded.set(app.server, sockets);
  app.server.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
    sockets.add(socket);
    socket.on('close', () => sockets.delete(socket)).on('error', () => socket.destroy());
    socket.unshift(head);
    const response = new ServerResponse(request);
    response.shouldKeepAlive = false;
    response.on('finish', () => socket.destroySoon());
    try {
      response.assignSocket(socket);
    } catch {
      // It was sent behind a request that has no answer yet.
      socket.destroy();
      return;
    }
    app.routing(request, response);
  });
  // Node's `closeAllConnections` leaves these out.
  app.addHook('preClose', async () => {
    for (const socket of sockets) socket.destroy();
  });
}

/** A page of any site may open a WebSocket, so one that is not the daemon's own is refused. The socket serves no page. */
export async function requireWebSocket({
  raw,
  headers,
  granted,
  socket,
  server,
}: FastifyRequest): Promise<void> {
  if (!upgraded.get(server.server)?.has(socket))
    throw new AccessDenied(426, 'WebSocketRequired', `${raw.url} takes only a WebSocket`);
  if (headers.origin !== undefined && !(granted && URL.parse(headers.origin)?.host === headers.host))
    throw new AccessDenied(403, 'OriginNotAllowed', 'a page from another site may not open this WebSocket');
}
