import '../../lab/sandbox/enter.ts';
import { existsSync, rmSync } from 'node:fs';
import t from 'tap';
import { startLibvirt, virsh } from '../../lab/lab.ts';
import { domainOf, imageOf, markFor, provision, startObserving } from '../support/host-fixtures.ts';
import { hostOn, workerFile } from '../support/lab/libvirt-host.ts';

t.setTimeout(600_000);
const libvirt = await startLibvirt();
// libvirt's first look at QEMU is slow, and no test should pay for it.
await virsh('capabilities');
const host = await startObserving(t, hostOn(libvirt, 'home'));
await host.ensureStorage();
const image = imageOf();
await host.importImage(image, () => {});

await t.test(
  'workers start side by side, and one that cannot gets its own reason',
  { timeout: 300_000 },
  async (t) => {
    const marks = [];
    while (marks.length < 3) marks.push(await provision(host, markFor(image)));
    const [first, broken, last] = marks;
    rmSync(workerFile(libvirt.storagePath, broken, 'root.qcow2'));

    const starts = marks.map(({ id }) => host.powerOn(id));
    const refused = t.rejects(starts[1], { reason: 'LibvirtError', message: new RegExp(broken.id) });
    const missing = t.rejects(host.powerOn(markFor(image).id), { reason: 'DomainMissing' });
    await starts[0];
    const pidFile = `${process.env.XDG_RUNTIME_DIR}/libvirt/qemu/run/${last.slot.name}.pid`;
    t.ok(existsSync(pidFile), 'the last one runs before its own turn has come');
    await Promise.all([starts[2], refused, missing]);
    for (const mark of [first, last]) t.match(domainOf(host, mark), { state: 'running', autostart: true });
    t.match(domainOf(host, broken), { state: 'off', autostart: false });
  },
);
