// A config and records for `dns.serve`, and queries for it that dns2 writes.
import { Packet } from 'dns2';
import { parseConfig } from '../../src/config-loader/parse.ts';
import { copyRecords } from '../../src/model/formats/records.ts';

export const ZONE = 'k8s.home.arpa';

export function servedConfig(changes = {}) {
  const pool = { image: 'os', networks: ['lan'] };
  const file = {
    name: 'home',
    cluster: { kubeconfig: 'kubeconfig', join: 'kubelet' },
    dns: { zone: ZONE, serve: { listen: '192.0.2.2' } },
    networks: {
      lan: { bridge: 'br0', ipv4: { subnet: '192.0.2.0/24', ranges: ['192.0.2.100-192.0.2.199'] } },
      own: { nat: true, ipv4: { subnet: '10.77.0.0/23' } },
    },
    images: { os: { source: '/os.qcow2' } },
    pools: {
      general: { ...pool, dnsNames: ['ingress', '*.apps', 'x.deep.apps'] },
      idle: { ...pool, dnsNames: ['batch'] },
    },
    ...changes,
  };
  return parseConfig(JSON.stringify(file), '/etc/drover/drover.yaml');
}

/** Workers of the pool `general`, all serving, by name. */
export function recordsOf(addressesByName: Record<string, string[]>) {
  const records = copyRecords();
  for (const [name, addresses] of Object.entries(addressesByName)) {
    const slot = { name, pool: 'general', fqdn: `${name}.${ZONE}`, nics: [{ addresses }] };
    records.workers.set(name, { id: name, slot, spec: {} } as never);
  }
  records.pools.set('general', { dnsWorkers: Object.keys(addressesByName) } as never);
  records.pools.set('idle', { dnsWorkers: [] } as never);
  return records;
}

interface QueryOptions {
  header?: object;
  class?: number;
  edns?: { size?: number; version?: number; flags?: number };
}

export function queryFor(name: string, type: number | string = 'A', options: QueryOptions = {}): Buffer {
  const { header, edns } = options;
  const packet = new Packet();
  Object.assign(packet.header, { id: 0x1234, rd: 1, ...header });
  packet.questions.push({ name, type: Packet.TYPE[type] ?? type, class: options.class ?? 1 } as never);
  const bytes = packet.toBuffer();
  if (!edns) return bytes;
  const { size = 1232, version = 0, flags = 0 } = edns;
  bytes.writeUInt16BE(1, 10);
  return Buffer.concat([bytes, Buffer.of(0, 0, 41, size >> 8, size & 255, 0, version, flags, 0, 0, 0)]);
}

/** Every truncation of each query, and then `count` packets that are random or damaged. The same for each seed. */
export function* damagedPackets(queries: Buffer[], seed: number, count: number): Generator<Buffer> {
  let state = seed;
  const below = (limit: number) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  const random = (length: number) => Buffer.from(Array.from({ length }, () => below(256)));
  const telling = [0, 1, 12, 41, 42, 46, 63, 64, 0xc0, 255];
  for (const query of queries) for (let end = 0; end < query.length; end++) yield query.subarray(0, end);
  for (let left = count; left > 0; left--) {
    const query = Buffer.concat([random(2), queries[below(queries.length)].subarray(2)]);
    const [kind, at] = [below(10), below(query.length)];
    if (kind === 0) yield random(below(below(50) === 0 ? 1500 : 80));
    else if (kind === 1)
      yield Buffer.concat([query.subarray(0, at), random(below(9)), query.subarray(at + below(9))]);
    else {
      for (let edits = 1 + below(3); edits > 0; edits--)
        query[below(query.length)] = kind % 2 ? below(256) : telling[below(telling.length)];
      yield query;
    }
  }
}
