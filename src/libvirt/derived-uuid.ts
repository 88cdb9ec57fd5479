import { hash } from 'node:crypto';

/** The same UUID for the same text. It marks as drover's what has no metadata, so the formula may not change. */
export function derivedUuid(text: string): string {
  return hash('sha256', text).replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5');
}
