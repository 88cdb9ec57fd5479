// A process that makes libvirt calls for the daemon, one at a time, over one connection.
// Calls are synchronous because libvirt's errors are per thread; one that hangs is ended by killing the process.
import koffi from 'koffi';
import {
  connection,
  type Handle,
  library,
  listenerType,
  NativeError,
  prctl,
  runEventsOnce,
} from './bindings.ts';
import { type HelperOperations, operations } from './operations.ts';
import type { HelperReply, HelperRequest } from './protocol.ts';

const SET_PARENT_DEATH_SIGNAL = 1;
const SIGKILL = 9;
const KEEPALIVE = { seconds: 5, misses: 3 };

let host: Handle;

/** An ordinary exit would wait for the thread that sits in libvirt's event loop. */
function killSelf(): void {
  process.kill(process.pid, 'SIGKILL');
}

/**
 * The wait happens on a pool thread, and koffi brings the callbacks to this one.
 * So keepalive watches an idle connection; during a call, the daemon's deadline does.
 */
function runEvents(): void {
  runEventsOnce.async(runEvents);
}

function open(uri: string, keepAlive: boolean): void {
  library.silenceErrors();
  library.registerEventLoop();
  host = connection.open(uri);
  if (keepAlive) connection.keepAlive(host, KEEPALIVE.seconds, KEEPALIVE.misses);
  connection.onClose(host, koffi.register(killSelf, listenerType), null, null);
  runEvents();
}

async function handleRequest({ operation, args }: HelperRequest): Promise<HelperReply> {
  try {
    if (operation === 'open') return { result: open(String(args[0]), Boolean(args[1])) };
    const call = operations[operation as keyof HelperOperations];
    return { result: await Reflect.apply(call, null, [host, ...args]) };
  } catch (error) {
    return {
      error: { code: error instanceof NativeError ? error.code : 0, message: (error as Error).message },
    };
  }
}

// The kernel ends this process with its parent, even in the middle of a call.
prctl(SET_PARENT_DEATH_SIGNAL, SIGKILL, 0, 0, 0);
if (process.ppid !== Number(process.argv[2])) killSelf();

process.on('message', async (request: HelperRequest) => {
  const reply = await handleRequest(request);
  // A lost connection must not pass for an error of the domain or volume that was being read.
  if (host && connection.alive(host) === 0) killSelf();
  else process.send?.(reply);
});
