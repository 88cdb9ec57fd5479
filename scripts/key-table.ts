import { join } from 'node:path';
import {
  CONFIG_JSON_SCHEMA,
  changeAt,
  type JsonSchema,
  type KeyPath,
} from '../src/config/schema/key-paths.ts';

export const configurationPage = join(import.meta.dirname, '../docs/reference/configuration.md');

const HEAD = '| Key | Default | Change | Meaning |\n|---|---|---|---|\n';
const CHANGES = { inPlace: 'in place', rolls: 'rolls', restart: 'restart', refused: 'refused' };

function rows(shape: JsonSchema, path: KeyPath, required: boolean): string[] {
  const plain = shape.default !== undefined && typeof shape.default !== 'object' && shape.default !== '';
  const fallback = plain ? `\`${shape.default}\`` : required ? 'required' : '';
  const row = `| \`${path.join('.')}\` | ${fallback} | ${CHANGES[changeAt(path)]} | ${shape.description} |`;
  const below = (shape.brief ? [] : (shape.anyOf ?? [shape])).flatMap((form) => {
    const entry = form.additionalProperties;
    if (typeof entry === 'object') return rows(entry, [...path, 'NAME'], false);
    return Object.entries(form.properties ?? {}).flatMap(([key, each]) =>
      rows(each, [...path, key], form.required?.includes(key) ?? false),
    );
  });
  return shape.description ? [row.replaceAll('<', '&lt;'), ...below] : below;
}

/** The page, with its last section's table made anew. */
export function withKeyTable(page: string): string {
  return `${page.slice(0, page.indexOf(HEAD))}${HEAD}${rows(CONFIG_JSON_SCHEMA, [], false).join('\n')}\n`;
}
