import { randomInt } from 'node:crypto';
import { Packet } from 'dns2';

export const TYPE = {
  A: 1,
  NS: 2,
  CNAME: 5,
  SOA: 6,
  PTR: 12,
  TXT: 16,
  AAAA: 28,
  OPT: 41,
  TSIG: 250,
  IXFR: 251,
  AXFR: 252,
  ANY: 255,
} as const;
export const CLASS = { IN: 1, NONE: 254, ANY: 255 } as const;
export const RCODE = {
  NOERROR: 0,
  FORMERR: 1,
  SERVFAIL: 2,
  NXDOMAIN: 3,
  NOTIMP: 4,
  REFUSED: 5,
  YXDOMAIN: 6,
  YXRRSET: 7,
  NXRRSET: 8,
  NOTAUTH: 9,
  NOTZONE: 10,
  BADSIG: 16,
  BADVERS: 16,
  BADKEY: 17,
  BADTIME: 18,
} as const;

const QUERY = 0;
const UPDATE = 5 << 11;

/** Data stays in bytes: dns2's own records cannot be empty, and would alter a TXT that is not UTF-8. */
export interface ResourceRecord {
  /** Lower case, no trailing dot. */
  name: string;
  type: number;
  class: number;
  ttl: number;
  data: Buffer;
}

export interface DnsMessage {
  rcode: number;
  authoritative: boolean;
  answers: ResourceRecord[];
  authorities: ResourceRecord[];
  /** The last additional record, if it is a TSIG, and the offset at which it starts. */
  signature?: { record: ResourceRecord; start: number };
}

export interface DnsUpdate {
  prerequisites: ResourceRecord[];
  changes: ResourceRecord[];
}

/** dns2's own reader makes an array of each byte's bits, which would be most of the cost of a message. */
export class Reader {
  /** In bits. */
  offset = 0;
  readonly #bytes: Buffer;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  read(bits: number): number {
    const skipped = this.offset % 8;
    const length = Math.ceil((skipped + bits) / 8);
    const value = this.#bytes.readUIntBE((this.offset - skipped) / 8, length);
    this.offset += bits;
    return bits % 8 === 0 ? value : (value >> (length * 8 - skipped - bits)) & ((1 << bits) - 1);
  }
}

export function uint(value: number, bytes: number): Buffer {
  const buffer = Buffer.alloc(bytes);
  buffer.writeUIntBE(value, 0, bytes);
  return buffer;
}

export function encodeName(name: string): Buffer {
  // dns2's own writer works bit by bit too. For a name, it is only asked to write bytes.
  const bytes: number[] = [];
  const writer = { write: (byte: number) => bytes.push(byte) };
  Packet.Name.encode(name, writer as unknown as InstanceType<typeof Packet.Writer>);
  return Buffer.from(bytes);
}

export function decodeName(from: Buffer | Reader): string {
  const reader = from instanceof Reader ? from : new Reader(from);
  return Packet.Name.decode(reader).replace(/[A-Z]/g, (letter) => letter.toLowerCase());
}

export function parentOf(name: string): string {
  return name.replace(/^[^.]*\.?/, '');
}

export function encodeRecord(record: ResourceRecord): Buffer {
  const { name, type, ttl, data } = record;
  const fixed = [uint(type, 2), uint(record.class, 2), uint(ttl, 4), uint(data.length, 2)];
  return Buffer.concat([encodeName(name), ...fixed, data]);
}

export function encodeQuery(name: string, type: number): Buffer {
  return encode(QUERY, name, type, { prerequisites: [], changes: [] });
}

export function encodeUpdate(zone: string, update: DnsUpdate): Buffer {
  return encode(UPDATE, zone, TYPE.SOA, update);
}

function encode(flags: number, name: string, type: number, { prerequisites, changes }: DnsUpdate): Buffer {
  const header = [randomInt(0x10000), flags, 1, prerequisites.length, changes.length, 0];
  return Buffer.concat([
    ...header.map((field) => uint(field, 2)),
    ...[encodeName(name), uint(type, 2), uint(CLASS.IN, 2)],
    ...[...prerequisites, ...changes].map(encodeRecord),
  ]);
}

/** Whether `bytes` claim to answer `request`. Only their signature can prove it. */
export function answers(bytes: Buffer, request: Buffer): boolean {
  if (bytes.length < 12) return false;
  const [reply, asked] = [Packet.Header.parse(new Reader(bytes)), Packet.Header.parse(new Reader(request))];
  return reply.qr === 1 && reply.id === asked.id && reply.opcode === asked.opcode;
}

export function isTruncated(bytes: Buffer): boolean {
  return Packet.Header.parse(new Reader(bytes)).tc === 1;
}

/** Throws unless `bytes` are exactly one whole message, which `Packet.parse` does not. */
export function decode(bytes: Buffer): DnsMessage {
  const reader = new Reader(bytes);
  const header = Packet.Header.parse(reader);
  for (let left = header.qdcount; left > 0; left--) Packet.Question.parse(reader);
  let start = 0;
  const section = (length: number): ResourceRecord[] =>
    Array.from({ length }, () => {
      start = reader.offset / 8;
      return decodeRecord(bytes, reader);
    });
  const answers = section(header.ancount);
  const authorities = section(header.nscount);
  const last = section(header.arcount).at(-1);
  if (reader.offset !== bytes.length * 8)
    throw new RangeError('the message and its records differ in length');
  const signature = last?.type === TYPE.TSIG ? { record: last, start } : undefined;
  return { rcode: header.rcode, authoritative: header.aa === 1, answers, authorities, signature };
}

/** How many names begin the data of each type. They may point into the message, so they are written out. */
const LEADING_NAMES: Record<number, number> = { [TYPE.CNAME]: 1, [TYPE.PTR]: 1, [TYPE.SOA]: 2 };

function decodeRecord(bytes: Buffer, reader: Reader): ResourceRecord {
  const fixed = {
    name: decodeName(reader),
    type: reader.read(16),
    class: reader.read(16),
    ttl: reader.read(32),
  };
  const length = reader.read(16);
  const end = reader.offset / 8 + length;
  // Some servers echo an update, whose records may be empty.
  const count = length > 0 ? (LEADING_NAMES[fixed.type] ?? 0) : 0;
  const names = Array.from({ length: count }, () => encodeName(decodeName(reader)));
  const data = Buffer.concat([...names, bytes.subarray(reader.offset / 8, end)]);
  reader.offset = end * 8;
  return { ...fixed, data };
}
