import { CLASS, TYPE } from '../rfc2136/wire-format.ts';
import { HEADER_BYTES, MAX_MESSAGE_BYTES, type Query, type Question, readQuery } from './query.ts';

export type Transport = 'udp' | 'tcp';

/** Records of one type, at the name that was asked for or at one above it. */
export interface RecordSet {
  /** How many of the question's first labels are not part of their name. */
  above: number;
  type: number;
  /** In seconds. */
  ttl: number;
  data: readonly Buffer[];
}

export interface Answer {
  rcode: number;
  /** A reply with either of these is authoritative. */
  answer?: RecordSet;
  authority?: RecordSet;
  /** It only tells the client to ask again over TCP. */
  truncated?: boolean;
}

const PLAIN_UDP_BYTES = 512;
const MAX_TCP_BYTES = 0xffff;
/** A record's bytes before its data, when its name is a pointer. */
const RECORD_BYTES = 12;
const OPT_BYTES = 11;
const POINTER = 0xc000;

/** Undefined if the message is to get no reply. `answer` is asked only a question that is well formed. */
export function replyTo(
  bytes: Buffer,
  via: Transport,
  answer: (question: Question) => Answer,
): Buffer | undefined {
  const query = readQuery(bytes);
  if (!query) return undefined;
  return encodeReply(query, query.error === undefined ? answer(query.question) : { rcode: query.error }, via);
}

/** Every name in a reply points into its question, which is copied as it came. dns2's writer cannot do that. */
function encodeReply(query: Query, result: Answer, via: Transport): Buffer {
  const { header, question, edns } = query;
  const set = result.answer ?? result.authority;
  const fixed = HEADER_BYTES + (question?.bytes.length ?? 0) + (edns ? OPT_BYTES : 0);
  const each = RECORD_BYTES + (set?.data[0]?.length ?? 0);
  const room = Math.floor((limitOf(query, via) - fixed) / each);
  const truncated = result.truncated || (via === 'udp' && (set?.data.length ?? 0) > room);
  const count = truncated ? 0 : Math.min(set?.data.length ?? 0, room);

  const bytes = Buffer.alloc(fixed + count * each);
  const flags = [
    0x80 | (header.opcode << 3) | (set ? 4 : 0) | (truncated ? 2 : 0) | header.rd,
    (header.cd ? 0x10 : 0) | (result.rcode & 0xf),
  ];
  bytes.writeUInt16BE(header.id, 0);
  bytes.set(flags, 2);
  bytes.writeUInt16BE(question ? 1 : 0, 4);
  bytes.writeUInt16BE(count, result.answer ? 6 : 8);
  bytes.writeUInt16BE(edns ? 1 : 0, 10);
  let at = HEADER_BYTES + (question?.bytes.copy(bytes, HEADER_BYTES) ?? 0);
  if (set && question) {
    const skipped = question.labels.slice(0, set.above).reduce((sum, label) => sum + 1 + label.length, 0);
    for (let index = 0; index < count; index++) {
      // Many clients use only the first address, so the order turns with the query's id.
      const data = set.data[(header.id + index) % set.data.length] as Buffer;
      at = bytes.writeUInt16BE(POINTER | (HEADER_BYTES + skipped), at);
      at = bytes.writeUInt16BE(set.type, at);
      at = bytes.writeUInt16BE(CLASS.IN, at);
      at = bytes.writeUInt32BE(set.ttl, at);
      at = bytes.writeUInt16BE(data.length, at);
      at += data.copy(bytes, at);
    }
  }
  if (edns) {
    at = bytes.writeUInt16BE(TYPE.OPT, at + 1);
    at = bytes.writeUInt16BE(MAX_MESSAGE_BYTES, at);
    bytes.set([result.rcode >> 4, 0, edns.dnssecOk ? 0x80 : 0], at);
  }
  return bytes;
}

function limitOf({ edns }: Query, via: Transport): number {
  if (via === 'tcp') return MAX_TCP_BYTES;
  return Math.min(Math.max(edns?.size ?? 0, PLAIN_UDP_BYTES), MAX_MESSAGE_BYTES);
}
