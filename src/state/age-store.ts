import type { Database } from 'better-sqlite3';
import type { Log } from '../common/log.ts';
import { type AgeStore, type StoredAges, storedAgesSchema } from '../model/formats/monitoring.ts';
import { SettingsRow } from './settings-row.ts';

/** Keeps the ages of conditions and problems. */
export class SqliteAgeStore extends SettingsRow<StoredAges> implements AgeStore {
  constructor(db: Database, log: Log) {
    super(db, log, {
      key: 'ages',
      schema: storedAgesSchema,
      lost: 'cannot read the ages of conditions; they start afresh',
    });
  }

  override load(): StoredAges {
    return super.load() ?? {};
  }
}
