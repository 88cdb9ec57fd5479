import { type ChildProcess, fork } from 'node:child_process';
import type { Writable } from 'node:stream';
import { Fault } from '../../common/fault.ts';
import { SerialQueue } from '../../common/serial-queue.ts';
import { formatDuration, MINUTE, SECOND } from '../../common/units.ts';
import type { HostSettings } from '../../model/ports/host.ts';
import type { HelperOperations } from '../helper-process/operations.ts';
import {
  type HelperReply,
  type LibvirtEvent,
  MAX_STARTS,
  type StreamData,
  UPLOAD_FD,
} from '../helper-process/protocol.ts';
import { connectionAdvice, isLocalUri, LIBVIRT_DAEMON, modularDaemonIn, withReadableKeyfile } from './uri.ts';

type OperationArguments<Name extends keyof HelperOperations> =
  Parameters<HelperOperations[Name]> extends [unknown, ...infer Rest] ? Rest : never;
type OperationResult<Name extends keyof HelperOperations> = Awaited<ReturnType<HelperOperations[Name]>>;

const DEADLINE = 45 * SECOND;
/** A host that is off does not refuse the connection, and TCP would retry for minutes. */
const REMOTE_OPEN_DEADLINE = 15 * SECOND;
/** These operations may have to write or read a guest's memory, or an image, on a slow disk, or to refilter every NIC. */
const SLOW_OPERATIONS = new Set([
  'start',
  'tryStarting',
  'save',
  'destroy',
  'send',
  'sendPiped',
  'endUpload',
  'deleteVolume',
  'defineFilter',
]);
const SLOW_DEADLINE = 3 * MINUTE;

export function deadlineOf(operation: string): number {
  return SLOW_OPERATIONS.has(operation) ? SLOW_DEADLINE : DEADLINE;
}

export type LibvirtCaller = Pick<LibvirtClient, 'call'>;

interface ClientOptions {
  onEvent?(event: LibvirtEvent): void;
  onData?(data: StreamData['data']): void;
  /** Once it is open, it never hangs up by itself: calls have no deadline, and there is no keepalive. */
  patient?: boolean;
}

/** An error that libvirt returned, as opposed to a lost connection or a timeout. */
export class LibvirtError extends Fault {
  readonly code: number;
  readonly libvirtMessage: string;

  constructor(host: string, code: number, libvirtMessage: string) {
    const daemon = modularDaemonIn(libvirtMessage);
    const advice = daemon ? `; run "systemctl enable --now ${daemon}.socket" on that host` : '';
    super('LibvirtError', `libvirt on host ${host} said: ${libvirtMessage}${advice}`);
    this.code = code;
    this.libvirtMessage = libvirtMessage;
  }
}

/** For `catch`: gives null if libvirt refused the call, and throws on if the connection failed. */
export function nullIfRefused(error: unknown): null {
  if (error instanceof LibvirtError) return null;
  throw error;
}

function forkHelper(): ChildProcess {
  const fromSource = import.meta.url.endsWith('.ts');
  const program = new URL(fromSource ? '../helper-process/main.ts' : 'libvirt-helper.js', import.meta.url);
  return fork(program, [String(process.pid)], {
    // It only passes calls on, so it has no use for optimised code or for V8's threads.
    execArgv: [
      '--max-semi-space-size=1',
      '--no-opt',
      '--single-threaded',
      '--v8-pool-size=1',
      ...(fromSource ? ['--import', import.meta.resolve('tsx')] : []),
    ],
    // One thread sits in libvirt's event loop.
    env: { ...process.env, UV_THREADPOOL_SIZE: String(MAX_STARTS + 1) },
    serialization: 'advanced',
    stdio: ['ignore', 'ignore', 'pipe', 'ipc', 'pipe'],
    // Detached from the terminal: Ctrl-C is for the daemon, and ssh must not prompt.
    detached: true,
  });
}

/** The process group includes the ssh that libvirt started, which would hang on an unreachable host. */
function killGroup({ pid }: ChildProcess): void {
  try {
    if (pid) process.kill(-pid, 'SIGKILL');
  } catch {
    // The whole group has already exited.
  }
}

/** One connection to libvirt, held by a helper process. Once closed, it stays closed. */
export class LibvirtClient {
  /** Resolves, with the cause, when the helper process has exited. */
  readonly closed: Promise<Fault>;
  readonly #host: HostSettings;
  readonly #patient: boolean;
  readonly #child = forkHelper();
  readonly #calls = new SerialQueue();
  #settle: ((outcome: HelperReply | Fault) => void) | null = null;
  #cause: Fault | null = null;

  constructor(host: HostSettings, { onEvent, onData, patient = false }: ClientOptions = {}) {
    this.#host = host;
    this.#patient = patient;
    let stderrError = '';
    this.#child.stderr?.on('data', (text) => {
      stderrError = /^\w*Error: .*/m.exec(String(text))?.[0] ?? stderrError;
    });
    // A write fails only when the helper has gone, and its exit tells why.
    this.#child.stdio?.[UPLOAD_FD]?.on('error', () => {});
    this.#child.on('message', (message: HelperReply | LibvirtEvent | StreamData) => {
      if ('domain' in message) onEvent?.(message);
      else if ('data' in message) onData?.(message.data);
      else this.#settle?.(message);
    });
    this.closed = new Promise((resolve) => {
      const end = (detail: string): void => resolve(this.close(this.#connectionLostFault(detail)));
      this.#child.on('error', (error) => end(error.message));
      this.#child.on('exit', () => setImmediate(() => end(stderrError)));
    });
  }

  /** Why it was closed. It is set at once, before `closed` resolves. */
  get cause(): Fault | null {
    return this.#cause;
  }

  async open(): Promise<void> {
    const { name, uri } = this.#host;
    const unreachable = (libvirtMessage: string): Fault =>
      new Fault(
        'HostUnreachable',
        `cannot connect to host ${name}: ${libvirtMessage}; ${connectionAdvice(uri, libvirtMessage)}`,
      );
    const giveUp = (): Fault =>
      this.close(unreachable(`timed out after ${formatDuration(REMOTE_OPEN_DEADLINE)}`));
    const timer = isLocalUri(uri) ? undefined : setTimeout(giveUp, REMOTE_OPEN_DEADLINE);
    try {
      await this.#request('open', [withReadableKeyfile(uri), !this.#patient]);
    } catch (error) {
      // ssh's error messages span several lines.
      throw error instanceof LibvirtError
        ? unreachable(error.libvirtMessage.replace(/[@\s]{2,}|\n/g, ' '))
        : error;
    } finally {
      clearTimeout(timer);
    }
  }

  call<Name extends keyof HelperOperations>(
    operation: Name,
    ...args: OperationArguments<Name>
  ): Promise<OperationResult<Name>> {
    return this.#request(operation, args) as Promise<OperationResult<Name>>;
  }

  /** Adds to an upload. A number stands for that many zeros. After a failure, this client is fit for no other upload. */
  sendSparse(channel: bigint, chunks: readonly (Buffer | number)[]): Promise<void> {
    const pipe = this.#child.stdio[UPLOAD_FD] as Writable;
    for (const chunk of chunks) if (typeof chunk !== 'number') pipe.write(chunk);
    const parts = chunks.map((chunk) =>
      typeof chunk === 'number' ? { zeros: chunk } : { bytes: chunk.length },
    );
    return this.call('sendPiped', channel, parts);
  }

  /** Kills the helper and fails every call. Gives the first cause, which may be an earlier one. */
  close(cause = new Fault('Stopped', `the connection to host ${this.#host.name} was closed`)): Fault {
    if (!this.#cause) killGroup(this.#child);
    this.#cause ??= cause;
    this.#settle?.(this.#cause);
    return this.#cause;
  }

  #request(operation: string, args: unknown[]): Promise<unknown> {
    return this.#calls.run(async () => {
      if (this.#cause) throw this.#cause;
      const deadline = deadlineOf(operation);
      const giveUp = (): Fault => this.close(this.#timeoutFault(operation, deadline));
      const timer = this.#patient && operation !== 'open' ? undefined : setTimeout(giveUp, deadline);
      const outcome = await new Promise<HelperReply | Fault>((settle) => {
        this.#settle = settle;
        // A send fails only when the helper has gone, and its exit tells why.
        this.#child.send({ operation, args }, () => {});
      });
      clearTimeout(timer);
      if (outcome instanceof Fault) throw outcome;
      if ('error' in outcome)
        throw new LibvirtError(this.#host.name, outcome.error.code, outcome.error.message);
      return outcome.result;
    });
  }

  #timeoutFault(operation: string, deadline: number): Fault {
    const what = `libvirt on host ${this.#host.name} did not answer (${operation})`;
    return new Fault(
      'HostTimeout',
      `${what} within ${formatDuration(deadline)}; look at the log of ${LIBVIRT_DAEMON}`,
    );
  }

  #connectionLostFault(detail: string): Fault {
    const { name, uri } = this.#host;
    const message = detail
      ? `cannot use libvirt for host ${name} (${detail}); check that its client library is installed`
      : `lost the connection to libvirt on host ${name}; check that ${isLocalUri(uri) ? '' : 'it is on, and that '}${LIBVIRT_DAEMON} is running`;
    return new Fault('HostUnreachable', message);
  }
}
