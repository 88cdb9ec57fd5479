import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { Log } from '../../common/log.ts';
import type { Operations } from '../../model/ports/operations.ts';
import { BadRequest } from '../middleware/json-body.ts';
import { flag, KIND_NAMES, named, nameParams, problems, type Routes } from '../schemas.ts';

const consoleLog = named('ConsoleLog', z.string());

const POLL_MS = 500;

type Chunk = Awaited<ReturnType<Operations['console']>>;

type Vm = { name: string; id: string };

/** The VMs of one kind. `find` refuses any other name. */
interface Vms {
  kind: 'worker' | 'member';
  find(name: string): Vm;
  all(): Vm[];
}

export function consoleRoutes(app: Routes, operations: Operations, log: Log): void {
  consoleRoute(app, operations, log, {
    kind: 'worker',
    find: (name) => operations.worker(name),
    all: () => operations.workers(),
  });
  consoleRoute(app, operations, log, {
    kind: 'member',
    find: (name) => operations.controlPlane.member(name),
    all: () => operations.controlPlane.status().members,
  });
}

function consoleRoute(app: Routes, operations: Operations, log: Log, { kind, find, all }: Vms): void {
  app.get(
    `/v1/${kind}s/:name/console`,
    {
      exposeHeadRoute: false,
      config: { access: 'full' },
      schema: {
        operationId: `get${KIND_NAMES[kind]}Console`,
        summary: `A ${kind}'s serial log`,
        params: nameParams,
        querystring: z.strictObject({
          follow: flag.describe(`Keep sending until the ${kind} is gone`),
          previous: flag.describe(`The kept log of the last ${kind} of this name that failed`),
        }),
        response: {
          200: { description: 'The log', content: { 'text/plain': { schema: consoleLog } } },
          ...problems,
        },
      },
    },
    async ({ params: { name }, query: { follow, previous } }, reply) => {
      if (previous) {
        if (follow) throw new BadRequest('InvalidQuery', 'a kept log cannot be followed');
        const kept = operations.previousConsole(name);
        beginTextStream(reply.hijack().raw).end(kept);
        return;
      }
      const closed = new AbortController();
      reply.raw.on('close', () => closed.abort());
      const vm = find(name);
      // Read before the headers go, while a failure can still be a problem document.
      const first = await operations.console(name, 0);
      const response = beginTextStream(reply.hijack().raw);
      try {
        for await (const data of readChunks(operations, vm, all, first)) {
          if (data.length === 0 && !follow) break;
          if (data.length === 0) await sleep(POLL_MS, undefined, { signal: closed.signal });
          else if (!response.write(data)) await once(response, 'drain', { signal: closed.signal });
        }
        response.end();
      } catch (error) {
        if (!closed.signal.aborted) log.warn({ err: error, [kind]: name }, 'a console stream broke off');
        // Not end(): the reader has to be able to tell that the log was cut short.
        response.destroy();
      }
    },
  );
}

function beginTextStream(response: ServerResponse): ServerResponse {
  response.writeHead(200, {
    'content-type': 'text/plain; charset=utf-8',
    'cache-control': 'no-store',
    // The guest chooses this text, so a browser must not take it for HTML.
    'x-content-type-options': 'nosniff',
  });
  response.flushHeaders();
  return response;
}

/** Yields the log until the VM is gone, and an empty chunk whenever it has caught up. */
async function* readChunks(
  operations: Operations,
  vm: Vm,
  all: Vms['all'],
  first: Chunk,
): AsyncGenerator<Buffer> {
  // Match by id: a replacement has the same name and a new, empty log.
  const exists = (): boolean => all().some(({ id }) => id === vm.id);
  let chunk = first;
  while (true) {
    yield chunk.data;
    if (!exists()) return;
    try {
      chunk = await operations.console(vm.name, chunk.next);
    } catch (error) {
      if (exists()) throw error;
      return;
    }
  }
}
