import type { Writable } from 'node:stream';

export type OutputStream = Writable & { isTTY?: boolean; columns?: number };

/** Controls other than tab and newline, and the marks that reorder text. */
const UNSAFE = /(?![\t\n])[\p{Cc}\p{Bidi_Control}]/gu;

/** Escapes the characters that a terminal would interpret, as \uXXXX, which JSON reads back unchanged. */
export function escapeControls(text: string): string {
  return text.replace(UNSAFE, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function oneLine(text: string): string {
  return escapeControls(text.replace(/[\t\r\n]+/g, ' '));
}

export type Tone = 'good' | 'warn' | 'bad';

/** Unicode noncharacters mark the colours until control characters have been escaped. */
const TONES = { good: '\uFDD2', warn: '\uFDD3', bad: '\uFDD1' };
const COLOUR_MARKERS = /[\uFDD0-\uFDD3]/g;

export function widthOf(text: string): number {
  return text.replace(COLOUR_MARKERS, '').length;
}

function colourOf(mark: string): string {
  return `\x1b[${[39, 31, 32, 33][mark.charCodeAt(0) - 0xfdd0]}m`;
}

/** Results go to stdout and all else to stderr. */
export class Output {
  readonly stdout: OutputStream;
  /** When the command began to wait. One that waits for several things in turn shows one running time. */
  waitingSince: number | undefined;
  readonly #stderr: OutputStream;
  readonly #closed = new AbortController();
  readonly #coloured: boolean;
  #statusWidth = 0;

  constructor(stdout: OutputStream, stderr: OutputStream, env: NodeJS.ProcessEnv = {}) {
    this.#coloured = stdout.isTTY === true && !env.NO_COLOR && env.TERM !== 'dumb';
    this.stdout = stdout;
    this.#stderr = stderr;
    stdout.on('error', (error) => this.#closed.abort(error));
    // There is nowhere left to report it.
    stderr.on('error', () => {});
  }

  /** For another program's own bytes. */
  get stderr(): OutputStream {
    return this.#stderr;
  }

  /** Aborts once stdout takes no more, which ends a command that would otherwise go on for ever. */
  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  /** Whether stderr is a terminal, and so can show a `statusLine`. */
  get canRedraw(): boolean {
    return this.#stderr.isTTY === true;
  }

  /** The terminal's columns. Undefined for a file or a pipe. */
  get width(): number | undefined {
    return (this.stdout.isTTY && this.stdout.columns) || undefined;
  }

  /** For part of a result. It is coloured only on a terminal. */
  colour(tone: Tone | undefined, text: string): string {
    return this.#coloured && tone ? `${TONES[tone]}${text}\uFDD0` : text;
  }

  result(text: string): void {
    this.statusLine('');
    this.stdout.write(
      `${this.#coloured ? escapeControls(text).replace(COLOUR_MARKERS, colourOf) : escapeControls(text)}\n`,
    );
  }

  note(text: string): void {
    this.statusLine('');
    this.#stderr.write(`${escapeControls(text)}\n`);
  }

  /** Shows a temporary line, which the next output of any kind replaces. */
  statusLine(text: string): void {
    // A line that wrapped could not be wiped.
    const line = oneLine(text).slice(0, (this.#stderr.columns || 80) - 1);
    const wipe = this.#statusWidth > 0 ? `\r${' '.repeat(this.#statusWidth)}\r` : '';
    if (wipe || line) this.#stderr.write(wipe + line);
    this.#statusWidth = line.length;
  }

  /** A note that leaves the cursor on its line. */
  prompt(text: string): void {
    this.#stderr.write(escapeControls(text));
  }

  /** Throws if results were lost, unless their reader just left, as `head` does. */
  async flush(): Promise<void> {
    const failed = await new Promise((done) => this.stdout.write('', done));
    const error = (this.closed.reason ?? this.stdout.errored ?? failed) as NodeJS.ErrnoException | undefined;
    if (error && error.code !== 'EPIPE') throw new Error(`cannot write the result: ${error.message}`);
  }
}
