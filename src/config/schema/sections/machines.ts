import { z } from 'zod';
import { key } from '../key.ts';
import * as v from '../value-types.ts';
import { power } from './power.ts';

const mac = v.parsed('a MAC address such as 3c:ec:ef:12:34:56', (input) => {
  const digits = input.toLowerCase().replace(/[:.-]/g, '');
  return /^[0-9a-f]{12}$/.test(digits) ? digits.match(/../g)?.join(':') : undefined;
});

const disk = v.parsed('a device such as /dev/disk/by-id/ata-X or /dev/nvme0n1', (input) =>
  /^\/dev(\/\w[\w.:+=@-]*)+$/.test(input) ? input : undefined,
);

export const machine = z.strictObject({
  mac: key(mac, 'rolls', 'The MAC of the network port that the machine boots from.'),
  disk: key(
    disk,
    'inPlace',
    'The one disk that is erased and installed. A change applies to the next installation.',
  ),
  power,
  snippets: key(
    z.array(v.snippet).prefault([]),
    'rolls',
    "Snippets for this machine alone, which come after its pool's.",
  ),
});
