import type { Database } from 'better-sqlite3';
import type { Log } from '../common/log.ts';
import { type HistoryStore, type StoredHistory, storedHistorySchema } from '../model/formats/history.ts';
import { SettingsRow } from './settings-row.ts';

/** Keeps the pools' sizes and joins. */
export class SqliteHistoryStore extends SettingsRow<StoredHistory> implements HistoryStore {
  constructor(db: Database, log: Log) {
    super(db, log, {
      key: 'history',
      schema: storedHistorySchema,
      lost: "cannot read the pools' history; it starts afresh",
    });
  }
}
