import { derivedUuid } from '../derived-uuid.ts';

/** The names of installations and pools have no dots. */
export function filterName(installation: string, pool: string): string {
  return `drover.${installation}.${pool}`;
}

/** Undefined unless it is the name of one of this installation's filters. */
export function poolOfFilter(installation: string, name: string | undefined): string | undefined {
  const prefix = filterName(installation, '');
  return name?.startsWith(prefix) ? name.slice(prefix.length) : undefined;
}

/** A filter has no metadata, so its UUID marks it as drover's. */
export function filterUuid(name: string): string {
  return derivedUuid(`nwfilter ${name}`);
}
