import { z } from 'zod';
import { MINUTE, SECOND } from '../../../common/units.ts';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

const login = {
  user: key(v.text, 'inPlace', "The controller's account."),
  passwordFile: key(v.text, 'inPlace', "A file with that account's password."),
};

const port = v.number(z.int().min(1).max(65535));

const fingerprint = v.parsed('a SHA-256 fingerprint of 64 hex digits', (input) => {
  const digits = input.replace(/^sha256[^=:]*[=:]|[:\s]/gi, '').toUpperCase();
  return /^[0-9A-F]{64}$/.test(digits) ? digits.match(/../g)?.join(':') : undefined;
});

const ipmi = z.strictObject({
  host: key(v.hostName, 'inPlace', "The controller's address."),
  port: key(port.prefault(623), 'inPlace', "The controller's UDP port."),
  ...login,
  user: key(
    v.text.refine((user) => Buffer.byteLength(user) <= 16, 'IPMI takes at most 16 bytes'),
    'inPlace',
    "The controller's account.",
  ),
  cipherSuite: key(
    v.number(z.int().min(1).max(17)).optional(),
    'inPlace',
    'The IPMI cipher suite. Older controllers need 3.',
  ),
  uefi: key(z.boolean().prefault(false), 'inPlace', 'Ask for a UEFI boot, and not a legacy one.'),
});

const redfish = z.strictObject({
  url: key(v.httpsUrl, 'inPlace', 'The controller, as https://192.0.2.21.'),
  ...login,
  auth: key(v.oneOf('basic', 'session').prefault('basic'), 'inPlace', 'How to log in: basic or session.'),
  system: key(
    v.text.optional(),
    'inPlace',
    "The last part of the system's Redfish path, if the controller has several systems.",
  ),
  caFile: key(
    v.text.optional(),
    'inPlace',
    "The CA of the controller's certificate. Default: the CAs that Node.js trusts.",
  ),
  fingerprint: key(
    fingerprint.optional(),
    'inPlace',
    "The SHA-256 of the controller's certificate. Use this instead of caFile.",
  ),
  bootMode: key(
    v.oneOf('uefi', 'legacy').optional(),
    'inPlace',
    "How the machine boots: uefi or legacy. Default: the controller's own setting.",
  ),
});

const wakeOnLan = z.strictObject({
  broadcast: key(v.addressOf('ipv4'), 'inPlace', "The broadcast address of the machine's network."),
  port: key(port.prefault(9), 'inPlace', 'The UDP port.'),
  shutdown: key(v.command, 'inPlace', 'A command that shuts the machine down, for example over SSH.'),
});

const command = z.strictObject({
  on: key(v.command, 'inPlace', 'A command that turns the power on.'),
  off: key(v.command, 'inPlace', 'A command that cuts the power.'),
  status: key(v.command, 'inPlace', 'A command that prints `on` or `off`.'),
  shutdown: key(
    v.command.optional(),
    'inPlace',
    'A command that asks the OS to shut down, before drover cuts the power.',
  ),
});

/** A machine has exactly one of these. */
export const drivers = z.strictObject({ ipmi, redfish, wakeOnLan, command });

export const power = drivers
  .partial()
  .extend({
    timeout: key(
      v
        .duration(SECOND)
        .refine((ms) => ms <= 10 * MINUTE, 'must be at most 10m')
        .prefault('30s'),
      'inPlace',
      'How long the controller may take to answer, and the machine to turn on or off.',
    ),
  })
  .meta({ change: 'inPlace' });

export type DriverSettings = z.output<typeof drivers>;
