// Reads a message that anyone may have sent. Only the header is left to dns2. Its names are strings, so the label
// "a.b" would pass for two, and a query and reply through its Packet take over ten times the CPU.
import { Packet } from 'dns2';
import { RCODE, Reader, TYPE } from '../rfc2136/wire-format.ts';

export const HEADER_BYTES = 12;
/** The most that is read as a query or sent in a datagram. It crosses any IPv6 link unfragmented. */
export const MAX_MESSAGE_BYTES = 1232;
const MAX_NAME_BYTES = 255;
const MAX_LABEL_BYTES = 63;

/** dns2 reads the CD bit, though its types leave it out. */
type Header = ReturnType<typeof Packet.Header.parse> & { cd?: number };

export interface Question {
  /** In lower case. A dot within a label is replaced, so that it cannot pass for the end of one. */
  labels: string[];
  type: number;
  class: number;
  /** As it was sent, since a resolver may insist on its own mix of upper and lower case. */
  bytes: Buffer;
}

export interface Edns {
  version: number;
  size: number;
  dnssecOk: boolean;
}

export type Query = { header: Header; edns?: Edns } & (
  | { question: Question; error?: undefined }
  | { question?: Question; error: number }
);

/** Undefined for what must get no reply: a response, or something too short or too long to be a query. */
export function readQuery(bytes: Buffer): Query | undefined {
  if (bytes.length < HEADER_BYTES || bytes.length > MAX_MESSAGE_BYTES) return undefined;
  const reader = new Reader(bytes);
  const header = Packet.Header.parse(reader);
  if (header.qr === 1) return undefined;
  const unknownOpcode = header.opcode !== 0;
  try {
    const questions = Array.from({ length: Math.min(header.qdcount, 1) }, () => readQuestion(bytes, reader));
    if (header.qdcount > 1) throw new RangeError('several questions');
    const edns = readEdns(reader, header);
    if (reader.offset !== bytes.length * 8)
      throw new RangeError('the records and the message differ in length');
    const [question] = questions;
    if (unknownOpcode) return { header, question, edns, error: RCODE.NOTIMP };
    if (!question) return { header, edns, error: RCODE.FORMERR };
    return edns && edns.version > 0
      ? { header, question, edns, error: RCODE.BADVERS }
      : { header, question, edns };
  } catch {
    return { header, error: unknownOpcode ? RCODE.NOTIMP : RCODE.FORMERR };
  }
}

function readQuestion(bytes: Buffer, reader: Reader): Question {
  const labels = readLabels(bytes, reader);
  const [type, recordClass] = [reader.read(16), reader.read(16)];
  return { labels, type, class: recordClass, bytes: bytes.subarray(HEADER_BYTES, reader.offset / 8) };
}

/** dns2 would join the labels, and lose where they end. The first name has nothing to point back to. */
function readLabels(bytes: Buffer, reader: Reader): string[] {
  const labels: string[] = [];
  for (let length = reader.read(8); length > 0; length = reader.read(8)) {
    const start = reader.offset / 8;
    if (length > MAX_LABEL_BYTES || start + length - HEADER_BYTES >= MAX_NAME_BYTES)
      throw new RangeError('the name is too long, or compressed');
    labels.push(
      bytes
        .toString('latin1', start, start + length)
        .toLowerCase()
        .replaceAll('.', '?'),
    );
    reader.offset += length * 8;
  }
  return labels;
}

/** Passes over every record but the OPT, whose options drover has no use for. */
function readEdns(reader: Reader, { ancount, nscount, arcount }: Header): Edns | undefined {
  let edns: Edns | undefined;
  for (let left = ancount + nscount + arcount; left > 0; left--) {
    const isRoot = skipName(reader) === 1;
    const [type, size, ttl, length] = [reader.read(16), reader.read(16), reader.read(32), reader.read(16)];
    reader.offset += length * 8;
    if (type !== TYPE.OPT) continue;
    if (edns || !isRoot || left > arcount) throw new RangeError('a misplaced OPT record');
    edns = { size, version: (ttl >>> 16) & 0xff, dnssecOk: (ttl & 0x8000) !== 0 };
  }
  return edns;
}

/** Returns its length in bytes. A pointer is not followed, so a chain of them costs nothing. */
function skipName(reader: Reader): number {
  const start = reader.offset;
  let length = reader.read(8);
  for (; length > 0 && length <= MAX_LABEL_BYTES; length = reader.read(8)) reader.offset += length * 8;
  if (length > 0) reader.offset += 8;
  return (reader.offset - start) / 8;
}
