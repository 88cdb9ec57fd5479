import { z } from 'zod';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

export const image = z.strictObject({
  source: key(v.text, 'rolls', 'A path or URL: qcow2 or raw, plain or as gz, xz or bz2.'),
  checksum: key(
    v.checksum.optional(),
    'rolls',
    'The checksum of the source, before it is decompressed. Required for a URL.',
  ),
  flavor: key(
    v.oneOf('cloud-init', 'fedora-coreos', 'flatcar').prefault('cloud-init'),
    'rolls',
    'How it is configured at first boot: cloud-init, or by Ignition as fedora-coreos or flatcar.',
  ),
  install: key(
    v.oneOf('bundle', 'packages', 'preinstalled').prefault('packages'),
    'rolls',
    'How a worker gets Kubernetes: from drover (bundle), by download at first boot (packages), or in the image (preinstalled).',
  ),
  sshUser: key(
    v.text.optional(),
    'inPlace',
    'The user that `drover ssh` logs in as. Default: core with Ignition, or else the distribution that the image is named after.',
  ),
  firmware: key(v.oneOf('bios', 'uefi').prefault('bios'), 'rolls', 'How it boots: bios or uefi.'),
});
