import '../lab/sandbox/enter.ts';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { bridge, run, scratch, virsh } from '../lab/lab.ts';
import { startSite } from '../test/support/lab/site.ts';
import { eventsOf } from './events.ts';
import { formatRatio, formatTime, medians, report, timed } from './measure.ts';

const MANY = 10;

// These guests never join, so none of them would give up its turn to boot.
const site = await startSite({ teardown() {} }, { config: { hosts: { local: { maxParallelBoots: MANY } } } });
const events = await eventsOf(site.drover.socket);
const [base, userData] = [join(site.drover.dir, 'blank.qcow2'), join(scratch(), 'user-data')];
writeFileSync(userData, '#cloud-config\n');

/** A worker's machine with one disk: no seed, console log, agent or mark. */
const bareDomains = Array.from({ length: MANY }, (_, index) => {
  const name = `bare-${index}`;
  const [disk, xml] = ['qcow2', 'xml'].map((type) => join(scratch(), `${name}.${type}`));
  writeFileSync(
    xml,
    `<domain type='qemu'><name>${name}</name><memory unit='MiB'>128</memory><os><type machine='q35'>hvm</type></os>
    <features><acpi/></features><devices><controller type='usb' model='none'/>
    <disk type='file'><driver type='qcow2'/><source file='${disk}'/><target dev='vda' bus='virtio'/></disk>
    <interface type='bridge'><source bridge='${bridge.name}'/><model type='virtio'/><rom enabled='no'/></interface>
    </devices></domain>`,
  );
  return { name, disk, xml };
});

async function byDrover(count) {
  const running = events.next('PoweredOn', count);
  const took = await timed(() => Promise.all([site.scale(count), running]));
  await site.scale(0);
  await site.untilGone();
  // Its address is probed again, ahead of the next need.
  await sleep(1500);
  return took;
}

async function byHand(count, start) {
  const domains = bareDomains.slice(0, count);
  const make = async (domain) => {
    await run('qemu-img', ['create', '-f', 'qcow2', '-b', base, '-F', 'qcow2', domain.disk, '1G']);
    await start(domain);
  };
  const took = await timed(() => Promise.all(domains.map(make)));
  for (const { name, disk } of domains) {
    await virsh('destroy', name);
    await virsh('undefine', name);
    rmSync(disk);
  }
  await sleep(500);
  return took;
}

const withVirsh = ({ name, xml }) => virsh('define', xml).then(() => virsh('start', name));
function withInstaller({ name, disk }) {
  const flags = `--name ${name} --virt-type qemu --memory 128 --import --disk ${disk} --network bridge=${bridge.name}
    --cloud-init user-data=${userData} --osinfo debian11 --graphics none --noautoconsole`;
  return run('virt-install', flags.split(/\s+/));
}
const race = (rounds, count) =>
  medians(rounds, { drover: () => byDrover(count), bare: () => byHand(count, withVirsh) });

await byDrover(1);
const one = await race(11, 1);
const { installer } = await medians(3, { installer: () => byHand(1, withInstaller) });
report({
  measure: 'Scale request to domain running, with DNS, token and seed',
  result: `${formatTime(one.drover)}, ${formatRatio(one.drover, one.bare)}`,
  beside: `\`qemu-img\`, \`virsh define\` and \`start\`: ${formatTime(one.bare)}; \`virt-install\`: ${formatTime(installer)}`,
  target: 'at most 1.1× the first',
  met: one.drover <= 1.1 * one.bare,
});
const many = await race(5, MANY);
report({
  measure: `The same for ${MANY} workers at once`,
  result: `${formatTime(many.drover)}, ${formatRatio(many.drover, many.bare)}`,
  beside: `${MANY} bare domains, all at once: ${formatTime(many.bare)}`,
  target: 'at most 1.2×',
  met: many.drover <= 1.2 * many.bare,
});
process.exit();
