import { z } from 'zod';
import * as v from '../values.ts';
import { key } from './key.ts';

export const netboot = z.strictObject({
  address: key(
    v.addressOf('ipv4'),
    'restart',
    "This machine's address on the network that machines boot from.",
  ),
});
