// A domain of an earlier release is brought up to date, and its console attached to over ssh. It has no OS.
import '../../lab/sandbox/enter-as-root.ts';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { scratch, startLibvirt, until } from '../../lab/lab.ts';
import { startRemoteLibvirt } from '../../lab/services/remote-libvirt.ts';
import { MiB } from '../../src/common/units.ts';
import { bundleOf } from '../support/contracts/in-place.ts';
import { ECHO_DISK } from '../support/echo-guest.ts';
import { imageOf, markFor, provision, startObserving } from '../support/host-fixtures.ts';
import { helpersOf, hostOn } from '../support/lab/libvirt-host.ts';

t.setTimeout(600_000);
const slow = { timeout: 300_000 };
await startLibvirt();
const far = await startRemoteLibvirt();
// A path that XML must escape.
const storagePath = `${far.storagePath}/a&b`;
const host = await startObserving(t, hostOn(far, 'home', { storagePath }));

const image = imageOf(ECHO_DISK);
const bundle = bundleOf();
await host.ensureStorage();
for (const each of [image, bundle]) await host.importImage(each, () => {});
const mark = await provision(host, markFor(image));
const definition = () => far.virsh('dumpxml', '--inactive', mark.id);
const log = async () => String((await host.readConsole(mark.id, 0, MiB)).data);

async function attach(force = false, on = host) {
  const seen = { text: '' };
  const terminal = { term: 'dumb', rows: 24, columns: 80 };
  const attachment = await on.attachConsole(mark.id, {
    terminal,
    force,
    output: (data) => (seen.text += data),
  });
  return Object.assign(attachment, { says: (text) => until(text, () => seen.text.includes(text), 60_000) });
}

await t.test(
  "an earlier release's domain gets the new devices, and keeps its edits and its log",
  slow,
  async (t) => {
    const file = join(scratch(), 'old.xml');
    const old = (await definition())
      .replace(/<console .*?<\/console>/s, '')
      .replace(/<serial type='pty'>\s*<log file=/, "<serial type='file'><source path=")
      .replace(/<channel type='unix'>\s*<target type='virtio' name='org.drover.agent'.*?<\/channel>/s, '')
      .replace('</model>', "</model><topology sockets='1' cores='1' threads='1'/>")
      .replace('<memory', '<description>mine &amp; "yours"</description><memory');
    writeFileSync(file, old);
    await far.virsh('define', file);
    await t.rejects(attach(), { reason: 'NotRunning' });
    await host.powerOn(mark.id);
    await until('the BIOS', async () => (await log()).includes('Booting'), 120_000);
    await t.rejects(attach(), { reason: 'ConsoleReadOnly' });
    await host.save(mark.id);
    await t.rejects(
      host.changeDomain(mark),
      { reason: 'DomainRunning' },
      'a saved guest has the old devices',
    );
    await host.powerOn(mark.id);
    await host.powerOff(mark.id);

    const bundled = { ...mark, spec: { ...mark.spec, bundleDigest: bundle.digest } };
    await host.changeDomain(bundled);
    const xml = await definition();
    t.match(xml, /<serial type='pty'>\s*<log file='[^']*a&amp;b[^']*console.log' append='on'/);
    t.match(xml, /a&amp;b[^']*\.raw' startupPolicy='optional'/);
    for (const kept of ['org.drover.agent', '<description>mine &amp; &quot;yours', '<topology'])
      t.match(xml, kept);
    await host.changeDomain(bundled);
    t.equal(await definition(), xml, 'a second time changes nothing');
    await host.changeDomain(mark);
    t.notMatch(await definition(), 'drover.bundle');
    await host.powerOn(mark.id);
    await until('both boots in the log', async () => /Booting.*Booting/s.test(await log()), 120_000);
  },
);

await t.test('one caller at a time talks to the guest, and the log has it too', slow, async (t) => {
  const first = await attach();
  t.match(await first.login, { reason: 'GuestUnreachable' });
  await first.write(Buffer.from('GDKKN'));
  await first.says('HELLO');
  t.match(await log(), 'HELLO');

  const other = await startObserving(t, hostOn(far, 'home', { storagePath, uri: far.tlsUri }));
  for (const each of [host, other]) await t.rejects(attach(false, each), { reason: 'ConsoleBusy' });
  await other.stop();
  const second = await attach(true);
  t.match(await first.ended, { reason: 'TakenOver' });
  void second.close();
  const third = await attach();
  // A terminal's answer to a query is not typed at the shell.
  await Promise.all(['SG\x1b[24;80R', '\x1b[1;1R', 'HQC'].map((keys) => third.write(Buffer.from(keys))));
  await third.says('THIRD');

  await host.powerOff(mark.id);
  t.match(await third.ended, { reason: 'ConsoleClosed' });
  await until('only the main connection to be left', () => helpersOf().length === 1);
});
