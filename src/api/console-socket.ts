import type { WebSocket } from 'ws';
import type { FailureInfo } from '../common/fault.ts';
import { MiB, SECOND } from '../common/units.ts';
import type { ConsoleNotice } from '../model/formats/guest-access.ts';
import type { ConsoleAttachment } from '../model/ports/host.ts';

const HEARTBEAT = 10 * SECOND;
/** A caller that misses this many has gone, and must not keep the console and its shell. */
const MISSED_HEARTBEATS = 3;
/** In each direction. A guest is never made to wait for a reader, since its kernel would wait too. */
const MAX_BACKLOG = MiB;
const TOO_MUCH_INPUT = { reason: 'TooMuchInput', message: 'input came faster than a serial port takes it' };

export function sendOutput(socket: WebSocket, data: Buffer): void {
  if (socket.bufferedAmount > MAX_BACKLOG) socket.terminate();
  else socket.send(data);
}

export function endConsole(socket: WebSocket, { reason, message }: FailureInfo): void {
  socket.send(JSON.stringify({ type: 'ended', reason, message } satisfies ConsoleNotice));
  socket.close(1000);
}

/** Passes the caller's input on, tells it what happens, and ends each side with the other. */
export function serveConsole(socket: WebSocket, attachment: ConsoleAttachment): void {
  const notify = (notice: ConsoleNotice): void => socket.send(JSON.stringify(notice));
  void attachment.login.then((failure) =>
    notify(failure ? { type: 'notLoggedIn', ...failure } : { type: 'loggedIn' }),
  );
  void attachment.ended.then((why) => endConsole(socket, why));

  let backlog = 0;
  socket.on('message', (data: Buffer) => {
    backlog += data.length;
    if (backlog > MAX_BACKLOG) return endConsole(socket, TOO_MUCH_INPUT);
    const written = (): number => (backlog -= data.length);
    // A write fails only with the attachment, whose end says why.
    attachment.write(data).then(written, written);
  });

  let missed = 0;
  const heartbeat = setInterval(
    () => (missed++ < MISSED_HEARTBEATS ? socket.ping() : socket.terminate()),
    HEARTBEAT,
  );
  socket.on('pong', () => (missed = 0));
  socket.on('close', () => clearInterval(heartbeat));
}
