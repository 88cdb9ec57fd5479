import type { Socket } from 'node:net';
import type { FastifyInstance, FastifyRequest } from 'fastify';

/** The requests that have no whole answer yet, such as event streams and consoles. */
export function trackOpenRequests(app: FastifyInstance): () => FastifyRequest[] {
  // By socket, since the response to a pipelined request never closes if its socket does so first.
  const open = new Map<Socket, Set<FastifyRequest>>();
  app.server.on('secureConnection', track).on('connection', track);
  app.addHook('onRequest', async (request, reply) => {
    const requests = open.get(request.socket)?.add(request);
    reply.raw.on('close', () => requests?.delete(request));
  });
  return () => [...open.values()].flatMap((requests) => [...requests]);

  function track(socket: Socket): void {
    open.set(socket, new Set());
    socket.on('close', () => open.delete(socket));
  }
}
