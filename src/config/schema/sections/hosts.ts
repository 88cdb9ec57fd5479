import { z } from 'zod';
import { key } from '../key.ts';
import * as v from '../value-types.ts';
import { hostDevices } from './hardware.ts';

export const host = z.strictObject({
  uri: key(v.libvirtUri.prefault('qemu:///system'), 'inPlace', 'The libvirt connection.'),
  storagePool: key(v.libvirtName.prefault('drover'), 'refused', "The storage pool for workers' volumes."),
  storagePath: key(
    v.text.optional(),
    'inPlace',
    "Where drover creates the storage pool if it is missing. Default: under libvirt's folder of images.",
  ),
  consolePath: key(
    v.text.optional(),
    'inPlace',
    'Where a pool for console logs is made. Default: none, except under SELinux.',
  ),
  accelerator: key(
    v.oneOf('auto', 'kvm', 'tcg').prefault('auto'),
    'inPlace',
    'How new workers run: auto, kvm, or tcg for emulation.',
  ),
  reservedMemory: key(
    v.size(0).prefault('1GiB'),
    'inPlace',
    'Memory that drover leaves to the host, and never gives to workers.',
  ),
  diskOvercommit: key(
    v.number(z.number().min(0.01)).prefault(2),
    'inPlace',
    "The sizes of all thin disks may add up to this multiple of the storage pool's capacity.",
  ),
  maxParallelBoots: key(
    v.number(z.int().min(1)).prefault(4),
    'inPlace',
    'How many new workers may be booting at once.',
  ),
  devices: hostDevices,
});
