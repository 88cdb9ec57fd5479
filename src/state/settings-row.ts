import type { Database } from 'better-sqlite3';
import type { z } from 'zod';
import { messageOf } from '../common/fault.ts';
import type { Log } from '../common/log.ts';
import { SECOND } from '../common/units.ts';

/** Changes come in bursts, and each burst should cost one write. */
const WRITE_DELAY = SECOND;

export interface RowFormat<T> {
  key: string;
  schema: z.ZodType<T>;
  /** Logged when the row is damaged. */
  lost: string;
}

/** JSON that drover can do without, in one row of `settings`. That needs no migration, and an earlier drover ignores it. */
export class SettingsRow<T> {
  readonly #db: Database;
  readonly #log: Log;
  readonly #format: RowFormat<T>;
  #unsaved: { read: () => T; timer: NodeJS.Timeout } | undefined;

  constructor(db: Database, log: Log, format: RowFormat<T>) {
    this.#db = db;
    this.#log = log;
    this.#format = format;
  }

  load(): T | undefined {
    const { key, schema, lost } = this.#format;
    try {
      const stored = this.#db
        .prepare<[string], string>('SELECT value FROM settings WHERE key = ?')
        .pluck()
        .get(key);
      return stored === undefined ? undefined : schema.parse(JSON.parse(stored));
    } catch (error) {
      this.#log.error({ error: messageOf(error) }, lost);
      return undefined;
    }
  }

  save(read: () => T): void {
    this.#unsaved ??= { read, timer: setTimeout(() => this.flush(), WRITE_DELAY).unref() };
  }

  flush(): void {
    if (!this.#unsaved) return;
    const { read, timer } = this.#unsaved;
    this.#unsaved = undefined;
    clearTimeout(timer);
    try {
      this.#db.prepare('REPLACE INTO settings VALUES (?, ?)').run(this.#format.key, JSON.stringify(read()));
    } catch (error) {
      this.#log.error({ error: messageOf(error) }, 'cannot write to the database');
    }
  }
}
