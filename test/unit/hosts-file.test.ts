import { chmodSync, lstatSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { HostsFile } from '../../src/dns/hosts-file.ts';

const entry = { id: 'a', fqdn: 'w-1.lan', addresses: ['192.0.2.100', '2001:db8::100'], published: false };
const running = { ...entry, published: true };

function open(t, content: string | Buffer = '') {
  const path = join(t.testdir({ hosts: content }), 'hosts');
  const reloads = { count: 0, failure: null };
  const reload = async () => {
    reloads.count++;
    return reloads.failure;
  };
  const provider = (installation = 'home', at = path) => new HostsFile({ installation, path: at, reload });
  return { path, reloads, provider, dns: provider(), text: () => readFileSync(path, 'latin1') };
}

t.test("other people's lines come through byte for byte", async (t) => {
  const theirs = Buffer.from('\xef\xbb\xbf# caf\xe9\r\n\r\n192.0.2.5\tnas  # mine\r\n', 'latin1');
  const { dns, path, text } = open(t, theirs);
  chmodSync(path, 0o664);
  await dns.publish(entry);
  t.match(text(), /mine\r\n192.0.2.100 w-1.lan # heritage=drover,version=1,installation=home,worker=a\n2001/);
  await dns.withdraw(running);
  t.same([readFileSync(path), statSync(path).mode & 0o777], [theirs, 0o664]);
});

t.test('a lease comes, changes, passes to another worker and goes', async (t) => {
  const { dns, text } = open(t, '192.0.2.9 nas.lan\n');
  const lines = () => text().replace(/ #.*/g, '').trim().split('\n').slice(1);
  await t.rejects(dns.publish({ ...running, fqdn: 'nas.lan', addresses: [] }), { reason: 'NameTaken' });
  for (const addresses of [[], ['192.0.2.100'], ['192.0.2.101']]) {
    await dns.publish({ ...running, addresses });
    t.same(
      lines(),
      addresses.map((address) => `${address} w-1.lan`),
    );
  }
  const next = { id: 'b', fqdn: 'w-2.lan', addresses: ['192.0.2.101'], published: true };
  await dns.publish(next);
  t.equal(lines()[0], '192.0.2.101 w-2.lan', 'the first line gives the PTR record');
  await dns.publish({ ...running, addresses: [] });
  t.same(lines(), ['192.0.2.101 w-2.lan']);
  for (const each of [running, next]) await dns.withdraw({ ...each, addresses: [] });
  t.equal(text(), '192.0.2.9 nas.lan\n');
});

t.test('a name that another holds is skipped, however it is spelled', async (t) => {
  for (const line of ['192.0.2.9 nas W-1.Lan.\r\n', '192.0.2.100 w-1.lan\n']) {
    const { dns, text } = open(t, line);
    await t.rejects(dns.publish(entry), { reason: 'NameTaken' });
    await dns.withdraw(entry);
    t.equal(text(), line);
  }
  const { dns, provider, text } = open(t, '# 192.0.2.9 w-1.lan\n');
  await provider('office').publish(entry);
  await t.rejects(dns.publish(running), { reason: 'NameTaken' });
  await dns.withdraw(running);
  t.match(text(), /installation=office/);
});

t.test('nothing is written or reloaded once settled, even if the file was saved with CRLF', async (t) => {
  const { dns, path, reloads, text } = open(t);
  t.equal((await dns.publish(entry)).changed, true);
  writeFileSync(path, text().replaceAll('\n', '\r\n'));
  t.equal((await dns.publish(running)).changed, false);
  t.equal(reloads.count, 1);
});

t.test('lines that lost their comment or their address are put right', async (t) => {
  const { dns, path, text } = open(t);
  await dns.publish(entry);
  const right = text();
  for (const damaged of [right.replace(/ #.*/g, ''), right.replace('.100', '.9'), '']) {
    writeFileSync(path, damaged);
    await dns.publish(running);
    t.equal(text(), right);
  }
});

t.test('a failed reload is an error, and is tried again', async (t) => {
  const { dns, reloads } = open(t);
  reloads.failure = 'ended with status 1';
  await t.rejects(dns.publish(entry), { reason: 'DnsReloadFailed', message: /status 1/ });
  reloads.failure = null;
  await dns.publish(entry);
  t.equal(reloads.count, 2);
});

t.test('writes at once lose none, and follow a link', async (t) => {
  const { provider, path, text } = open(t);
  symlinkSync(path, `${path}.link`);
  const dns = provider('home', `${path}.link`);
  await Promise.all([1, 2, 3, 4].map((n) => dns.publish({ ...entry, id: `${n}`, fqdn: `w-${n}.lan` })));
  t.equal(text().match(/\n/g).length, 8);
  t.ok(lstatSync(`${path}.link`).isSymbolicLink());
});

t.test('a file that cannot be used is named, and left as it is', async (t) => {
  const wide = Buffer.from('\uFEFF192.0.2.5 nas\n', 'utf16le');
  const { dns, path, provider } = open(t, wide);
  await t.rejects(dns.publish(entry), { message: /hosts is not plain text/ });
  t.same(readFileSync(path), wide);
  await t.rejects(provider('home', `${path}.d/hosts`).check(), { reason: 'HostsFileUnusable' });
  writeFileSync(path, Buffer.alloc(9 << 20, '#'));
  await t.rejects(dns.check(), { message: /over the limit of 8MiB/ });
});
