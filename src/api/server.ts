import swagger from '@fastify/swagger';
import Fastify, { type FastifyInstance } from 'fastify';
import { serializerCompiler, validatorCompiler } from 'fastify-type-provider-zod';
import type { KeyPair } from '../common/crypto/pem.ts';
import type { Log } from '../common/log.ts';
import { SECOND } from '../common/units.ts';
import type { Operations } from '../model/ports/operations.ts';
import { peerOf } from './listeners/peer-credentials.ts';
import { ApiRequest, routeWebSockets } from './listeners/web-sockets.ts';
import { addAuditHooks } from './middleware/audit.ts';
import { type AuthSettings, authHook, describeCaller } from './middleware/auth.ts';
import { clientErrorHandler, errorHandler, notFoundHandler } from './middleware/error-responses.ts';
import { BODY_LIMIT, parseBody } from './middleware/json-body.ts';
import { openApiOptions } from './openapi.ts';
import { accessRoutes } from './routes/access.ts';
import { actionPreviewRoutes } from './routes/action-previews.ts';
import { backupRoutes } from './routes/backup.ts';
import { componentRoutes } from './routes/components.ts';
import { consoleRoutes } from './routes/console.ts';
import { controlPlaneRoutes } from './routes/control-plane.ts';
import { dashboardRoutes } from './routes/dashboard.ts';
import { diskRoutes } from './routes/disks.ts';
import { eventRoutes } from './routes/events.ts';
import { guestRoutes } from './routes/guests.ts';
import { historyRoutes } from './routes/history.ts';
import { hostRoutes } from './routes/hosts.ts';
import { imageRoutes } from './routes/images.ts';
import { tokenRoutes } from './routes/join-token.ts';
import { journalRoutes } from './routes/journal.ts';
import { configRoutes } from './routes/plan-reload.ts';
import { poolRoutes } from './routes/pools.ts';
import { rebootRoutes } from './routes/reboot.ts';
import { snapshotRoutes } from './routes/snapshots.ts';
import { systemRoutes } from './routes/system.ts';
import { workerRoutes } from './routes/workers.ts';

export { listenOnSocket } from './listeners/unix-socket.ts';

export interface ApiOptions {
  operations: Operations;
  log: Log;
  version: string;
  /** Without it, every caller has full access, as befits the socket. */
  tcp?: { auth(): AuthSettings; tls: KeyPair | undefined };
  /** Where the dashboard's files are, if not beside this code. */
  webFolder?: URL;
}

/** The limit for receiving a whole request, and for a TLS handshake. */
export const REQUEST_TIMEOUT = 10 * SECOND;

/** The HTTP API, not yet listening. `close()` stops it. */
export function buildApi({ operations, log, version, tcp, webFolder }: ApiOptions): FastifyInstance {
  const deadlines = {
    headersTimeout: REQUEST_TIMEOUT,
    requestTimeout: REQUEST_TIMEOUT,
    connectionsCheckingInterval: SECOND,
  };
  const transport = tcp?.tls
    ? { https: { ...deadlines, ...tcp.tls, IncomingMessage: ApiRequest, handshakeTimeout: REQUEST_TIMEOUT } }
    : { http: { ...deadlines, IncomingMessage: ApiRequest } };
  const app = Fastify({
    ...(transport as object),
    bodyLimit: BODY_LIMIT,
    requestTimeout: REQUEST_TIMEOUT,
    keepAliveTimeout: 30 * SECOND,
    return503OnClosing: false,
    routerOptions: { ignoreTrailingSlash: true, maxParamLength: 253 },
    frameworkErrors: errorHandler(log),
    clientErrorHandler: clientErrorHandler,
  });
  // Streams never end by themselves. Fastify's forceCloseConnections acts only after its own listen().
  app.addHook('preClose', async () => app.server.closeAllConnections());
  routeWebSockets(app);
  if (tcp) app.addHook('onRequest', authHook(tcp.auth));
  addAuditHooks(app, operations, tcp ? describeCaller : ({ socket }) => peerOf(socket));
  app.setValidatorCompiler(validatorCompiler);
  app.setSerializerCompiler(serializerCompiler);
  app.setErrorHandler(errorHandler(log));
  app.setNotFoundHandler(notFoundHandler);
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, parseBody);

  app.register(swagger, openApiOptions(version));
  // In a plugin, so that they are added once swagger is there to see them.
  app.register(async (routes) => {
    systemRoutes(routes, operations);
    accessRoutes(routes);
    hostRoutes(routes, operations);
    poolRoutes(routes, operations);
    historyRoutes(routes, operations);
    workerRoutes(routes, operations);
    rebootRoutes(routes, operations);
    actionPreviewRoutes(routes, operations);
    guestRoutes(routes, operations);
    controlPlaneRoutes(routes, operations);
    snapshotRoutes(routes, operations);
    imageRoutes(routes, operations);
    diskRoutes(routes, operations);
    componentRoutes(routes, operations);
    consoleRoutes(routes, operations, log);
    journalRoutes(routes, operations);
    eventRoutes(routes, operations);
    configRoutes(routes, operations);
    backupRoutes(routes, operations, !tcp);
    tokenRoutes(routes, operations);
    if (tcp) dashboardRoutes(routes, webFolder);
  });
  return app;
}
