import { z } from 'zod';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

const kernelArgs = v.parsed('kernel arguments such as console=ttyS1,115200', (input) =>
  /^[\w.,:=/+@ -]*$/.test(input) ? input : undefined,
);

export const netboot = z.strictObject({
  address: key(
    v.addressOf('ipv4'),
    'inPlace',
    "The daemon's address on the network that machines boot from.",
  ),
  port: key(
    v.number(z.int().min(1024).max(65535)).prefault(7481),
    'inPlace',
    'The HTTP port on that address.',
  ),
  kernel: key(v.text.prefault('/vmlinuz'), 'inPlace', "The installer's kernel."),
  initrd: key(
    v.text.prefault('/initrd.img'),
    'inPlace',
    'The initramfs for that kernel, as Debian or Ubuntu builds it.',
  ),
  kernelArgs: key(kernelArgs.prefault(''), 'inPlace', "More arguments for the installer's kernel."),
  busybox: key(
    v.text.prefault('/bin/busybox'),
    'inPlace',
    "A statically linked busybox, such as Debian's busybox-static.",
  ),
  ipxe: key(v.text.prefault('/usr/lib/ipxe'), 'inPlace', 'The folder of undionly.kpxe and ipxe.efi.'),
});

export type NetbootSettings = z.output<typeof netboot>;
