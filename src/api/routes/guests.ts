import { posix } from 'node:path';
import { type WebSocket, WebSocketServer } from 'ws';
import { z } from 'zod';
import { DAY, KiB, SECOND } from '../../common/units.ts';
import { CONSOLE_PROTOCOL, type ExecResource } from '../../model/formats/guest-access.ts';
import type { ConsoleAttachment } from '../../model/ports/host.ts';
import { type Operations, Refusal } from '../../model/ports/operations.ts';
import { endConsole, sendOutput, serveConsole } from '../console-socket.ts';
import { requireWebSocket } from '../listeners/web-sockets.ts';
import { flag, KIND_NAMES, named, nameParams, noQuery, problems, type Routes } from '../schemas.ts';

type Kind = 'worker' | 'member';

const execBody = named(
  'ExecRequest',
  z.strictObject({
    command: z
      .array(z.string().refine((word) => !word.includes('\0'), 'must have no NUL character'))
      .refine(([program]) => Boolean(program), 'must begin with a program')
      .describe('A program and its arguments. No shell interprets them'),
    seconds: z
      .number()
      .positive()
      .max((7 * DAY) / SECOND)
      .default(60)
      .describe('When it is killed'),
  }),
);

const execResponse: z.ZodType<ExecResource> = named(
  'ExecResult',
  z.object({
    status: z.number().int(),
    stdout: z.string().describe('Base64'),
    stderr: z.string().describe('Base64'),
    truncated: z.boolean().describe('Output past the limit was dropped'),
    timedOut: z.boolean().describe('It was killed, and this is what it had printed'),
  }),
);

const size = (usual: number) => z.coerce.number().int().min(1).max(9999).default(usual);
const attachQuery = z.strictObject({
  force: flag.describe('Take the console from whoever has it'),
  explain: flag.describe(
    'Open the WebSocket even to refuse, and say why in an `ended` notice, which a browser can read',
  ),
  term: z
    .string()
    .regex(/^[\w.+-]{1,64}$/, 'must be a name such as xterm-256color')
    .default('vt220')
    .describe("The terminal's type"),
  rows: size(24),
  columns: size(80),
});

export function guestRoutes(app: Routes, operations: Operations): void {
  const server = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: 128 * KiB,
    handleProtocols: (offered) => offered.has(CONSOLE_PROTOCOL) && CONSOLE_PROTOCOL,
  });
  for (const kind of ['worker', 'member'] as const) {
    execRoute(app, operations, kind);
    attachRoute(app, operations, kind, server);
  }
}

function execRoute(app: Routes, operations: Operations, kind: Kind): void {
  app.post(
    `/v1/${kind}s/:name/exec`,
    {
      config: { auditsItself: true },
      schema: {
        operationId: `execIn${KIND_NAMES[kind]}`,
        summary: `Run a command as root in a ${kind}, and answer when it has ended`,
        params: nameParams,
        querystring: noQuery,
        body: execBody,
        response: { 200: execResponse, ...problems },
      },
    },
    async (request, reply) => {
      const { command, seconds } = request.body;
      const guest = operations.guests.named(kind, request.params.name);
      const left = new AbortController();
      reply.raw.on('close', () => left.abort());
      request.audit(`to run ${programOf(command)}`);
      const result = await guest.exec(command, seconds * SECOND, left.signal).catch((error) => {
        throw left.signal.aborted ? new Refusal('unavailable', 'Cancelled', 'the caller has gone') : error;
      });
      return {
        ...result,
        stdout: result.stdout.toString('base64'),
        stderr: result.stderr.toString('base64'),
      };
    },
  );
}

/** A whole command line or an assignment, given as the first word by mistake, may hold a secret too. */
function programOf([program = '']: readonly string[]): string {
  return /^[\w./+-]{1,128}$/.test(program) ? posix.basename(program) : 'a program';
}

function attachRoute(app: Routes, operations: Operations, kind: Kind, server: WebSocketServer): void {
  app.get(
    `/v1/${kind}s/:name/console/attach`,
    {
      exposeHeadRoute: false,
      config: { access: 'full', auditsItself: true },
      preHandler: requireWebSocket,
      schema: {
        operationId: `attach${KIND_NAMES[kind]}Console`,
        summary: `A WebSocket to a ${kind}'s serial port, with a root shell on it`,
        params: nameParams,
        querystring: attachQuery,
        response: { 101: z.null().describe('The WebSocket is open'), ...problems },
      },
    },
    async (request, reply) => {
      const { force, explain, ...terminal } = request.query;
      const { socket } = request.raw;
      const upgrade = (serve: (webSocket: WebSocket) => void): void => {
        reply.hijack();
        server.handleUpgrade(request.raw, socket, Buffer.alloc(0), (webSocket) =>
          serve(webSocket.on('error', () => webSocket.terminate())),
        );
      };
      let opened: WebSocket | undefined;
      const output = (data: Buffer): void => opened && sendOutput(opened, data);
      let attachment: ConsoleAttachment;
      try {
        attachment = await operations.guests
          .named(kind, request.params.name)
          .attach({ terminal, force, output });
      } catch (error) {
        if (!explain || !(error instanceof Refusal)) throw error;
        return upgrade((webSocket) => endConsole(webSocket, error));
      }
      if (socket.destroyed) void attachment.close();
      else socket.on('close', () => void attachment.close());
      request.audit();
      upgrade((webSocket) => {
        opened = webSocket;
        serveConsole(webSocket, attachment);
      });
    },
  );
}
