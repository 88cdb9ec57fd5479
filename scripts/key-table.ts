import { join } from 'node:path';
import {
  CONFIG_JSON_SCHEMA,
  changeAt,
  type JsonSchema,
  type KeyPath,
} from '../src/config/schema/key-paths.ts';

export const configurationPage = join(import.meta.dirname, '../docs/reference/configuration.md');

/** What follows this line in a page is generated. */
export const START = '<!-- From here on, `npm run docs` writes this page. -->';
const HEAD = '| Key | Default | Change | Meaning |\n|---|---|---|---|';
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

/** The page with its tables made anew: one of the plain keys, and one for each section of the config. */
export function withKeyTable(page: string): string {
  const { properties = {}, required = [] } = CONFIG_JSON_SCHEMA;
  const keys = Object.entries(properties).map(([name, shape]) => ({
    name,
    lines: rows(shape, [name], required.includes(name)),
  }));
  const table = (lines: string[]): string => [HEAD, ...lines].join('\n');
  const plain = keys.filter(({ lines }) => lines.length === 1).flatMap(({ lines }) => lines);
  const sections = keys
    .filter(({ lines }) => lines.length > 1)
    .map(({ name, lines }) => `### \`${name}\`\n\n${table(lines)}`);
  return `${page.split(START)[0]}${[START, table(plain), ...sections].join('\n\n')}\n`;
}
