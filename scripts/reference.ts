// Rewrites the table of keys in docs/reference/configuration.md from the config's schema.
import { readFileSync, writeFileSync } from 'node:fs';
import { schemaFile, schemaText } from './json-schema.ts';
import { configurationPage, withKeyTable } from './key-table.ts';
import { referencePages } from './pages.ts';

for (const [path, text] of await referencePages()) writeFileSync(path, text);
writeFileSync(configurationPage, withKeyTable(readFileSync(configurationPage, 'utf8')));
writeFileSync(schemaFile, schemaText());
