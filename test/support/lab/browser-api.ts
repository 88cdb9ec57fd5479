import type { FastifyReply, FastifyRequest } from 'fastify';
import { buildApi } from '../../../src/api/server.ts';
import { MemoryOperations } from '../fakes/memory-operations.ts';

const [token, readToken] = ['full-token', 'read-token'];

/**
 * The real API and the built dashboard, over MemoryOperations. It starts at once, but nothing plans: a test of what
 * the planner decides needs the real daemon. The page looks again after `operations.emit()`, or else within 5 s.
 */
export async function serveDashboard(t, operations = new MemoryOperations()) {
  const log = { debug() {}, info() {}, warn() {}, error() {} };
  const auth = () => ({ token, readToken, allowFrom: undefined });
  const webFolder = new URL('../../../dist/web/', import.meta.url);
  const app = buildApi({ operations, log, version: '1.2.3', tcp: { auth, tls: undefined }, webFolder });
  let isDown = false;
  const served = {
    operations,
    /** The address of a route such as `/workers/general-1`, for a tab that has signed in. */
    at: (route: string) => `${app.listeningOrigin}/#${route}`,
    /** Signs in, and shows the overview. */
    url: (access: 'full' | 'read' = 'full') => served.at(`token=${access === 'full' ? token : readToken}`),
    /** Each request that may change something, as `METHOD URL`. */
    changes: [] as string[],
    /** A test may replace it, to hold a request up or to answer it. */
    intercept: async (_request: FastifyRequest, _reply: FastifyReply): Promise<unknown> => undefined,
    down(): void {
      isDown = true;
      app.server.closeAllConnections();
    },
    up(): void {
      isDown = false;
    },
  };
  app.addHook('onRequest', async (request, reply) => {
    if (isDown) return reply.hijack().raw.destroy();
    if (request.method !== 'GET') served.changes.push(`${request.method} ${request.url}`);
    await served.intercept(request, reply);
  });
  t.teardown(() => app.close());
  await app.listen({ host: '127.0.0.1', port: 0 });
  return served;
}
