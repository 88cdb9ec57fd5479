import { z } from 'zod';
import { FIREWALL_PROTOCOLS } from '../../../model/formats/firewall.ts';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

/** libvirt runs iptables once for each of these, on each NIC of each worker. */
const MAX_COMBINATIONS = 200;

const portRange = v.parsed('a port from 1 to 65535, or a range such as 30000-32767', (input) => {
  const [, from, to = from] = /^(\d{1,5})(?: *- *(\d{1,5}))?$/.exec(input) ?? [];
  const [first, last] = [Number(from), Number(to)];
  return first >= 1 && first <= last && last <= 65_535 ? { first, last } : undefined;
});

const rule = z
  .strictObject({
    protocol: key(
      v.oneOf(...FIREWALL_PROTOCOLS).prefault('tcp'),
      'inPlace',
      'tcp, udp or sctp, which need ports; or icmp or all, which take none.',
    ),
    ports: key(z.array(portRange).min(1).optional(), 'inPlace', 'Ports, or ranges such as 30000-32767.'),
    from: key(
      z.array(v.subnetOrAddress).min(1).optional(),
      'inPlace',
      'Subnets or addresses. Default: anywhere.',
    ),
  })
  .superRefine(({ protocol, ports }, context) => {
    const hasPorts = protocol !== 'icmp' && protocol !== 'all';
    if (hasPorts && !ports)
      context.addIssue({ code: 'custom', message: `${protocol} needs ports; 1-65535 is all of them` });
    if (!hasPorts && ports)
      context.addIssue({ code: 'custom', path: ['ports'], message: `protocol ${protocol} takes no ports` });
  });

export const firewall = z.strictObject({
  allow: key(
    z
      .array(rule)
      .refine(
        (rules) =>
          rules.reduce((sum, { ports, from }) => sum + (ports?.length ?? 1) * (from?.length ?? 1), 0) <=
          MAX_COMBINATIONS,
        `has more than ${MAX_COMBINATIONS} pairs of a port and a source; use ranges and subnets`,
      )
      .prefault([]),
    'inPlace',
    "What may come in besides the cluster's own traffic. Each entry has `protocol`, `ports` and `from`.",
  ),
});
