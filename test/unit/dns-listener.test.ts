import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { decode, uint } from '../../src/dns/rfc2136/wire-format.ts';
import { Authority } from '../../src/dns/serve/authority.ts';
import { DnsListener, MAX_CONNECTIONS, MAX_CONNECTIONS_PER_CLIENT } from '../../src/dns/serve/listener.ts';
import { servedNames } from '../../src/dns/serve/names.ts';
import { probeListener } from '../../src/dns/serve/probe.ts';
import { QUERIES_PER_SECOND } from '../../src/dns/serve/rate-limit.ts';
import { damagedPackets, queryFor, recordsOf, servedConfig, ZONE } from '../support/served-zone.ts';

const host = '127.0.0.1';
const authority = new Authority(
  servedNames(servedConfig(), recordsOf({ 'general-1': ['192.0.2.100'] }), true),
);
const query = queryFor(`general-1.${ZONE}`);
const framed = (bytes) => Buffer.concat([uint(bytes.length, 2), bytes]);

async function holdPort() {
  const server = createServer();
  await once(server.listen(0, host), 'listening');
  const { port } = server.address() as { port: number };
  return { port, release: () => new Promise((done) => server.close(done)) };
}

async function open(t, idleTimeout?) {
  const { port, release } = await holdPort();
  await release();
  const listener = await DnsListener.open(
    { host, port },
    { answer: (each) => authority.answer(each), idleTimeout },
  );
  t.teardown(() => listener.close());
  const tcp = async (localAddress = host) => {
    const socket = connect({ port, host, localAddress }).on('error', () => {});
    const chunks = [];
    socket.on('data', (chunk) => chunks.push(chunk));
    const closed = new Promise<Buffer>((done) => socket.on('close', () => done(Buffer.concat(chunks))));
    await once(socket, 'connect');
    return { socket, closed };
  };
  const udp = async (address) => {
    const socket = createSocket('udp4');
    t.teardown(() => socket.close());
    await once(socket.bind(0, address), 'listening');
    const send = (bytes) => socket.send(bytes, port, host);
    return {
      socket,
      send,
      ask: async (bytes) => (await Promise.all([once(socket, 'message'), send(bytes)]))[0][0],
    };
  };
  return { tcp, udp };
}

t.test('queries on one connection are all answered, however they are cut up', async (t) => {
  const { socket, closed } = await (await open(t)).tcp();
  const stream = Buffer.concat([query, query, query].map(framed));
  for (const [from, to] of [
    [0, 1],
    [1, 20],
  ]) {
    socket.write(stream.subarray(from, to));
    await sleep(10);
  }
  socket.end(stream.subarray(20));
  const replies = await closed;
  const size = 2 + replies.readUInt16BE(0);
  t.equal(replies.length, 3 * size);
  t.same([...decode(replies.subarray(2, size)).answers[0].data], [192, 0, 2, 100]);
});

t.test('a connection ends at once for a message that is too long, empty or a response', async (t) => {
  const { tcp } = await open(t, 600_000);
  for (const bytes of [uint(1233, 2), uint(0, 2), framed(queryFor(ZONE, 'A', { header: { qr: 1 } }))]) {
    const { socket, closed } = await tcp();
    socket.write(bytes);
    t.equal((await closed).length, 0);
  }
});

t.test('a connection that never finishes a query ends, though its bytes keep coming', async (t) => {
  const { socket, closed } = await (await open(t, 200)).tcp();
  socket.write(uint(1232, 2));
  const drip = setInterval(() => socket.write('x'), 50);
  t.equal((await closed).length, 0);
  clearInterval(drip);
});

t.test('the oldest connection gives way, of its client or of all', async (t) => {
  const { tcp } = await open(t, 600_000);
  const first = await tcp('127.0.0.2');
  const own = [];
  while (own.length <= MAX_CONNECTIONS_PER_CLIENT) own.push(await tcp());
  await own[0].closed;
  t.notOk(first.socket.destroyed, "another client's is kept");
  for (let n = MAX_CONNECTIONS_PER_CLIENT; n < MAX_CONNECTIONS; n++) await tcp(`127.0.1.${n}`);
  await first.closed;
  own[1].socket.end(framed(query));
  t.ok((await own[1].closed).length > 0);
});

t.test('a client over its limit is sent to TCP, and others are answered', async (t) => {
  const { udp, tcp } = await open(t);
  const [loud, quiet] = [await udp(host), await udp('127.0.0.2')];
  // The clock stands still, so that a slow machine reaches the limit too.
  t.capture(performance, 'now', () => 1);
  let whole = 0;
  for (let n = 0; n < QUERIES_PER_SECOND; n++) whole += (await loud.ask(query)).readUInt16BE(6);
  t.equal(whole, QUERIES_PER_SECOND);
  const reply = await loud.ask(query);
  t.same([reply[2] & 2, reply.length], [2, query.length]);
  t.equal((await quiet.ask(query)).readUInt16BE(6), 1);
  const { socket, closed } = await tcp();
  socket.end(framed(query));
  t.equal((await closed).readUInt16BE(8), 1);
});

t.test('it still answers after random and truncated packets on both transports', async (t) => {
  const { udp, tcp } = await open(t);
  const [noisy, quiet] = [await udp(host), await udp('127.0.0.2')];
  let sent = 0;
  for (const bytes of damagedPackets([query], 2, 800)) {
    noisy.send(bytes);
    if (sent++ % 8 > 0) continue;
    const { socket, closed } = await tcp();
    if (sent % 3 === 0) socket.write(framed(bytes), () => socket.resetAndDestroy());
    else socket.end(sent % 3 === 1 ? bytes : framed(bytes));
    await closed;
  }
  t.equal((await quiet.ask(query)).readUInt16BE(6), 1);
});

t.test('a port that is taken on TCP alone is taken, and UDP is let go again', async (t) => {
  const { port, release } = await holdPort();
  t.match(await probeListener({ host, port }), { reason: 'DnsPortTaken', message: `port ${port} is taken` });
  await release();
  t.equal(await probeListener({ host, port }), undefined);
});
