import { posix } from 'node:path';
import { z } from 'zod';
import { MiB } from '../../../common/units.ts';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

/** It becomes a virtio serial number, which holds 20 characters. */
const name = z
  .string()
  .regex(
    /^[a-z0-9](?:[a-z0-9-]{0,18}[a-z0-9])?$/,
    'a name takes lower-case letters, digits and inner hyphens, 20 at most',
  );

const absolutePath = z
  .string()
  .regex(/^\/[^\p{Cc}\p{Cs}\uFFFE\uFFFF]*$/u, 'expected an absolute path on one line')
  .refine((path) => !path.split('/').includes('..'), 'must not contain ".."')
  .transform((path) => posix.resolve('/', path));

const SYSTEM =
  /^\/(var|var\/lib|etc|etc\/(drover|systemd)|(bin|boot|dev|lib|lib64|proc|run|sbin|sys)(\/.*)?|usr)?$/;
const mount = absolutePath.refine((path) => !SYSTEM.test(path), "would hide the guest's own system files");

// libvirt hands it to virtiofsd in a list of options, where these two are syntax.
const folder = absolutePath.refine((path) => !/[,\\]/.test(path), 'must not contain a comma or a backslash');

const dataDisk = z.strictObject({
  size: key(
    v.size(16 * MiB),
    'rolls',
    'The size of the thin disk. A retained disk grows to this size, and never shrinks.',
  ),
  storagePool: key(
    v.libvirtName.optional(),
    'rolls',
    "An existing libvirt storage pool for this disk. Default: the host's storagePool.",
  ),
  mount: key(
    mount.optional(),
    'rolls',
    'Where to mount the disk. A blank disk is first formatted as ext4. Default: the disk is left raw.',
  ),
  retain: key(
    z.boolean().prefault(false),
    'rolls',
    "Keep the disk when the worker is removed, and give it to the worker's successor.",
  ),
});

const share = z.strictObject({
  source: key(folder, 'rolls', 'A folder on the host.'),
  mount: key(mount, 'rolls', 'Where the guest mounts the folder.'),
  readOnly: key(z.boolean().prefault(false), 'rolls', 'Mount it read-only.'),
});

export const poolHardware = {
  dataDisks: key(z.record(name, dataDisk).prefault({}), 'rolls', 'More disks for each worker, by name.'),
  shares: key(
    z.record(name, share).prefault({}),
    'rolls',
    'Folders of the host to share with each worker over virtiofs, by name.',
  ),
  devices: key(
    z.array(v.text).prefault([]),
    'rolls',
    'The PCI devices that each worker needs, by their names in hosts.NAME.devices.',
  ),
};

const pciAddress = v.parsed('a PCI address in quotes, such as "0000:00:02.0"', (input) => {
  const [, domain = '0000', rest] =
    /^(?:([0-9a-f]{4}):)?([0-9a-f]{2}:[01][0-9a-f]\.[0-7])$/.exec(input.toLowerCase()) ?? [];
  return rest && `${domain}:${rest}`;
});

export const hostDevices = key(
  z.record(v.entryName, z.array(pciAddress).min(1)).prefault({}),
  'rolls',
  'PCI devices that pools can ask for, by name. Each lists the PCI addresses that go to one worker together.',
);
