import type { z } from 'zod';
import { Fault, messageOf } from '../../common/fault.ts';
import type { InitFlags, InitRequest } from './request.ts';

type Flag = Exclude<keyof InitFlags, 'accountOnly' | 'nat' | 'newCluster'>;

export interface InitQuestion<T> {
  /** What is asked for, as a heading: "Gateway". */
  label: string;
  /** Throws what is wrong with an answer. */
  read(answer: string): T | Promise<T>;
  /** The answer when the user gives none. */
  fallback?: string;
  /** A fallback that only a person at a terminal may accept. */
  interactiveFallback?: string;
  /** Shown before the question, and when the flag is missing. */
  advice?: string;
}

type Heading = Pick<InitQuestion<unknown>, 'label' | 'advice'>;

/** Takes each answer from its flag, or else from the terminal, or else from the detected default. */
export class Prompter {
  readonly flags: InitFlags;
  readonly note: InitRequest['note'];
  readonly #ask: InitRequest['ask'];

  constructor({ flags, ask, note }: Pick<InitRequest, 'flags' | 'ask' | 'note'>) {
    this.flags = flags;
    this.note = note;
    this.#ask = ask;
  }

  async ask<T>(flag: Flag, question: InitQuestion<T>): Promise<T> {
    if (this.flags[flag] !== undefined || !this.#ask) return this.#unattended(flag, question);
    const { label, advice, interactiveFallback, fallback = interactiveFallback } = question;
    if (advice) this.note(advice);
    for (;;) {
      const typed = await this.#ask(`${label}${fallback ? ` [${fallback}]` : ''}: `);
      if (typed === null) throw new Fault('Cancelled', 'the input ended, so nothing was made');
      const answer = typed.trim() || fallback;
      try {
        if (answer) return await question.read(answer);
      } catch (error) {
        this.note(`  ${messageOf(error)}`);
      }
    }
  }

  /** Like `ask`, but takes a detected default without prompting. */
  askIfUndetected<T>(flag: Flag, question: InitQuestion<T>): Promise<T> {
    return question.fallback === undefined ? this.ask(flag, question) : this.#unattended(flag, question);
  }

  /** Throws if there is no terminal and the flag is missing. It reads no answer, so it depends on no other. */
  require(flag: Flag, question: Heading): void {
    if (!this.#ask && this.flags[flag] === undefined) throw missingFlag(flag, question);
  }

  /** Runs steps in order. Those after a missing or wrong flag run too, so that one error names every such flag. */
  async all<T extends unknown[]>(...steps: { [K in keyof T]: () => T[K] | Promise<T[K]> }): Promise<T> {
    const answers: unknown[] = [];
    for (const [index, step] of steps.entries())
      answers.push(await this.checking(step, steps.slice(index + 1)));
    return answers as T;
  }

  /** Runs `step`. Only if a flag fails it, runs `others` to add their missing or wrong flags to the error. */
  async checking<T>(step: () => T | Promise<T>, others: (() => unknown)[]): Promise<T> {
    try {
      return await step();
    } catch (error) {
      if (!isBadFlag(error) || this.#ask) throw error;
      const messages = [error.message];
      for (const other of others) {
        try {
          await other();
        } catch (further) {
          // Any other failure shows once the flags are right.
          if (isBadFlag(further)) messages.push(further.message);
        }
      }
      throw new Fault('BadFlag', messages.join('\n'));
    }
  }

  async #unattended<T>(flag: Flag, question: InitQuestion<T>): Promise<T> {
    const answer = this.flags[flag] ?? question.fallback;
    if (answer === undefined) throw missingFlag(flag, question);
    try {
      return await question.read(answer.trim());
    } catch (error) {
      // A Fault is a problem with a file or a server, not with the command line.
      throw new Fault(
        error instanceof Fault ? error.reason : 'BadFlag',
        `${optionOf(flag)}: ${messageOf(error)}`,
      );
    }
  }
}

function optionOf(flag: Flag): string {
  return `--${flag.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

function missingFlag(flag: Flag, { label, advice }: Heading): Fault {
  return new Fault('BadFlag', [`${optionOf(flag)} is needed (${label})`, advice].filter(Boolean).join('\n'));
}

function isBadFlag(error: unknown): error is Fault {
  return error instanceof Fault && error.reason === 'BadFlag';
}

/** Parses an answer with the config's own schema for that value. */
export function parseWith<T>(schema: z.ZodType<T>): (answer: string) => T {
  return (answer) => {
    const { data, error } = schema.safeParse(answer);
    if (error) throw new Error(error.issues[0]?.message);
    return data;
  };
}

export function orNone<T>(read: (answer: string) => T): (answer: string) => T | undefined {
  return (answer) => (answer.toLowerCase() === 'none' ? undefined : read(answer));
}
