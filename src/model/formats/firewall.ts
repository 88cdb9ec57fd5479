import { z } from 'zod';

// These schemas are a stored format: add optional fields, change none.

export const FIREWALL_PROTOCOLS = ['tcp', 'udp', 'sctp', 'icmp', 'all'] as const;

const ruleSchema = z.object({
  protocol: z.enum(FIREWALL_PROTOCOLS),
  ports: z.array(z.object({ first: z.number(), last: z.number() })).optional(),
  /** Subnets. Without them, anywhere. */
  from: z.array(z.string()).optional(),
});

/** What a pool's filter is made from, as far as that can go out of sight. */
export const firewallRecordSchema = z.object({
  /** The config's, which stay in force if the pool leaves the config. */
  allow: z.array(ruleSchema),
  /** The addresses and subnets that only the cluster or a name's look-up can tell. */
  peers: z.array(z.string()),
});

export type FirewallRule = z.infer<typeof ruleSchema>;
export type FirewallRecord = z.infer<typeof firewallRecordSchema>;
