import { KiB } from '../../src/common/units.ts';
import { CONSOLE_PROTOCOL, type ConsoleNotice } from '../../src/model/formats/guest-access.ts';
import { type ApiClient, pathOf } from '../data/client.ts';
import type { Screen } from './screen.ts';

const MAX_MESSAGE = 64 * KiB;

/** What the daemon has last said, or what has become of the connection before that. */
export type Progress = ConsoleNotice | { type: 'connecting' | 'attached' };

const LOST = { reason: 'Lost', message: 'the connection to drover was lost' };
const NOT_OPENED = {
  reason: 'NotOpened',
  message:
    'drover does not answer, or a proxy in front of it does not pass on WebSockets and the Host header',
};

/** Joins a screen to a worker's serial port. Returns the function that parts them. */
export function attach(
  client: ApiClient,
  { name, force }: { name: string; force: boolean },
  { terminal, fit }: Screen,
  report: (progress: Progress) => void,
): () => void {
  // A serial port cannot tell the guest of a new size, so the size is fixed as the shell starts.
  fit();
  const query = `term=xterm-256color&rows=${terminal.rows}&columns=${terminal.cols}&force=${force}&explain`;
  const socket = client.openWebSocket(`${pathOf('workers', name)}/console/attach?${query}`, CONSOLE_PROTOCOL);
  socket.binaryType = 'arraybuffer';

  function send(bytes: Uint8Array): void {
    for (let from = 0; from < bytes.length; from += MAX_MESSAGE)
      socket.send(bytes.subarray(from, from + MAX_MESSAGE));
  }
  const inputs = [
    terminal.onData((text) => send(new TextEncoder().encode(text))),
    terminal.onBinary((text) => send(Uint8Array.from(text, (each) => each.charCodeAt(0)))),
  ];
  const parted = new AbortController();
  function part(): void {
    parted.abort();
    socket.close();
    for (const input of inputs) input.dispose();
    terminal.options.disableStdin = true;
  }
  function tell(progress: Progress): void {
    if (progress.type === 'ended') part();
    report(progress);
  }

  let cause = NOT_OPENED;
  terminal.options.disableStdin = true;
  const { signal } = parted;
  const opened = (): void => {
    cause = LOST;
    terminal.options.disableStdin = false;
    tell({ type: 'attached' });
  };
  const received = ({ data }: MessageEvent<string | ArrayBuffer>): void =>
    typeof data === 'string' ? tell(JSON.parse(data)) : terminal.write(new Uint8Array(data));
  socket.addEventListener('open', opened, { signal });
  socket.addEventListener('message', received, { signal });
  socket.addEventListener('close', () => tell({ type: 'ended', ...cause }), { signal });
  return part;
}
