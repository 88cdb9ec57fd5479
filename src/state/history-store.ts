import type { Database } from 'better-sqlite3';
import { messageOf } from '../common/fault.ts';
import type { Log } from '../common/log.ts';
import { SECOND } from '../common/units.ts';
import { type HistoryStore, type StoredHistory, storedHistorySchema } from '../model/formats/history.ts';

/** Sizes change in bursts, and each burst should cost one write. */
const WRITE_DELAY = SECOND;

/** Keeps the pools' history in one row of `settings`, which needs no migration and which an earlier drover ignores. */
export class SqliteHistoryStore implements HistoryStore {
  readonly #db: Database;
  readonly #log: Log;
  #unsaved: { read: () => StoredHistory; timer: NodeJS.Timeout } | undefined;

  constructor(db: Database, log: Log) {
    this.#db = db;
    this.#log = log;
  }

  load(): StoredHistory | undefined {
    try {
      const sql = "SELECT value FROM settings WHERE key = 'history'";
      const stored = this.#db.prepare<[], string>(sql).pluck().get();
      return stored === undefined ? undefined : storedHistorySchema.parse(JSON.parse(stored));
    } catch (error) {
      this.#log.error({ error: messageOf(error) }, "cannot read the pools' history; it starts afresh");
      return undefined;
    }
  }

  save(read: () => StoredHistory): void {
    this.#unsaved ??= { read, timer: setTimeout(() => this.flush(), WRITE_DELAY).unref() };
  }

  flush(): void {
    if (!this.#unsaved) return;
    const { read, timer } = this.#unsaved;
    this.#unsaved = undefined;
    clearTimeout(timer);
    try {
      this.#db.prepare("REPLACE INTO settings VALUES ('history', ?)").run(JSON.stringify(read()));
    } catch (error) {
      this.#log.error({ error: messageOf(error) }, 'cannot write to the database');
    }
  }
}
