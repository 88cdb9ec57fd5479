import type { FastifyInstance, FastifyRequest } from 'fastify';
import type { NewEvent } from '../../model/formats/records.ts';
import type { Operations } from '../../model/ports/operations.ts';

declare module 'fastify' {
  interface FastifyContextConfig {
    /** The route calls `request.audit` itself, because its body may hold a secret or it answers only much later. */
    auditsItself?: boolean;
  }
  interface FastifyRequest {
    /** Records the event for this request now, with `detail` in place of its body. */
    audit(detail?: string): void;
    /** Who sent it, as events put it. Known only for a request that is audited. */
    caller(): string | undefined;
  }
}

const KINDS: Record<string, NewEvent['kind']> = {
  pools: 'pool',
  workers: 'worker',
  members: 'member',
  hosts: 'host',
  components: 'component',
};

/** An event's message is cut short, and a long request must not push its caller's name out. */
const MAX_REQUEST_TEXT = 1000;

/** Records an event for each accepted change, naming the caller. */
export function addAuditHooks(
  app: FastifyInstance,
  operations: Operations,
  describeCaller: (request: FastifyRequest) => string,
): void {
  // Identify the caller on arrival: its socket may be closed by the time of the response.
  const callers = new WeakMap<FastifyRequest, string>();
  app.addHook('onRequest', async (request) => {
    const changes = request.method !== 'GET' && request.method !== 'HEAD';
    if (changes || request.routeOptions.config.auditsItself) callers.set(request, describeCaller(request));
  });
  app.decorateRequest('caller', function () {
    return callers.get(this);
  });
  app.decorateRequest('audit', function (detail?: string) {
    const { method, url, params, routeOptions } = this;
    const kind = KINDS[routeOptions.url?.split('/')[2] ?? ''];
    const about = kind
      ? { kind, name: (params as { name: string }).name }
      : ({ kind: 'system', name: 'api' } as const);
    const asked = [method, url, detail].filter(Boolean).join(' ').slice(0, MAX_REQUEST_TEXT);
    const message = `${asked}, by ${this.caller()}`;
    operations.report({ ...about, type: 'Normal', reason: 'Requested', message });
  });
  app.addHook('onSend', async (request, reply) => {
    if (callers.has(request) && reply.statusCode < 300 && !request.routeOptions.config.auditsItself)
      request.audit(request.body ? JSON.stringify(request.body) : undefined);
  });
}
