// The owner record is a stored format: zones hold what older versions wrote.
import type { DnsEntry } from '../model/ports/dns.ts';
import { CLASS, type ResourceRecord, TYPE, uint } from './rfc2136/wire-format.ts';

export interface DnsOwner {
  installation: string;
  worker: string;
}

const HERITAGE = 'heritage=drover,';
const WILDCARD = 'wildcard-';
const VERSION_1 = /^version=1,installation=([^,]+),worker=([^,]+)$/;

export function ownerText({ installation, worker }: DnsOwner): string {
  return `${HERITAGE}version=1,installation=${installation},worker=${worker}`;
}

/**
 * What an entry's owner record has as its worker. A wildcard's TXT record also answers for the unused names
 * below it, so it gives its own number of labels, by which such a copy can be told from the original.
 */
export function ownerIdOf({ id, fqdn }: Pick<DnsEntry, 'id' | 'fqdn'>): string {
  return fqdn.startsWith('*.') ? `${WILDCARD}${fqdn.split('.').length}` : id;
}

export function isWildcardOwner(owner: DnsOwner | undefined): boolean {
  return owner?.worker.startsWith(WILDCARD) ?? false;
}

export function ownerRecord(name: string, owner: DnsOwner, ttl: number): ResourceRecord {
  const text = Buffer.from(ownerText(owner));
  return { name, type: TYPE.TXT, class: CLASS.IN, ttl, data: Buffer.concat([uint(text.length, 1), text]) };
}

/** Whether some drover wrote this TXT record, in whatever version of the format. */
export function isOwnerRecord(record: ResourceRecord): boolean {
  return textOf(record).startsWith(HERITAGE);
}

/** Undefined for any other TXT record, and for a version that this drover does not know. */
export function ownerOf(record: ResourceRecord): DnsOwner | undefined {
  return parseOwnerText(textOf(record));
}

export function parseOwnerText(text: string): DnsOwner | undefined {
  if (!text.startsWith(HERITAGE)) return undefined;
  const [, installation, worker] = VERSION_1.exec(text.slice(HERITAGE.length)) ?? [];
  return installation && worker ? { installation, worker } : undefined;
}

function textOf({ data }: ResourceRecord): string {
  return data.subarray(1, 1 + (data[0] ?? 0)).toString();
}
