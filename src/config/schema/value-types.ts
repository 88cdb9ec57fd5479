import { z } from 'zod';
import { canonicalIp, type Family, familyOf, ipToNumber } from '../../common/ip.ts';
import { formatDuration, formatSize, parseDuration, parseSize } from '../../common/units.ts';
import type { Taint } from '../../model/ports/cluster.ts';

// The config's value types. Each accepts the common spellings and normalises them to one.

/** Text that `parse` turns into a value; undefined means that it is not what `expected` describes. */
export function parsed<T>(expected: string, parse: (text: string) => T | undefined): z.ZodType<T> {
  const error = (issue: { input: unknown }): string | undefined =>
    issue.input === undefined ? undefined : `expected ${expected}`;
  return z.union([z.string(), z.number()], { error }).transform((input, context) => {
    const value = parse(String(input).trim());
    if (value !== undefined) return value;
    context.addIssue({ code: 'custom', message: `expected ${expected}, got ${quote(String(input))}` });
    return z.NEVER;
  });
}

export function quote(text: string): string {
  // A URL's password, or a private key pasted in the wrong place, must not reach a log.
  if (text.includes('PRIVATE KEY')) return 'a private key';
  const shown = text.replace(/\/\/[^/]*@/, '//...@');
  return JSON.stringify(shown.length > 60 ? `${shown.slice(0, 60)}...` : shown);
}

function matching(expected: string, pattern: RegExp): z.ZodType<string> {
  return parsed(expected, (text) => (pattern.test(text) ? text : undefined));
}

export function oneOf<const T extends string>(...choices: [T, ...T[]]): z.ZodType<T> {
  const normalizeCase = (input: unknown): unknown =>
    typeof input === 'string'
      ? (choices.find((choice) => choice.toLowerCase() === input.toLowerCase()) ?? input)
      : input;
  const error = (issue: { input: unknown }): string | undefined =>
    issue.input === undefined
      ? undefined
      : `expected ${choices.join(' or ')}, got ${quote(String(issue.input))}`;
  return z.preprocess(normalizeCase, z.enum(choices, { error }));
}

/** Templates tend to put numbers in quotes. */
export function number(schema: z.ZodType<number>): z.ZodType<number> {
  const unquoted = (input: unknown): unknown =>
    typeof input === 'string' && /^\d+(\.\d+)?$/.test(input) ? Number(input) : input;
  return z.preprocess(unquoted, schema);
}

export function size(min: number): z.ZodType<number> {
  return parsed('a size such as 4GiB or 512MiB', parseSize).refine(
    (bytes) => bytes >= min,
    `must be at least ${formatSize(min)}`,
  );
}

export function duration(min: number): z.ZodType<number> {
  const max = 10 * 365 * 24 * 3600 * 1000;
  return parsed('a duration such as 90s, 15m or 1h30m', parseDuration)
    .refine((ms) => ms >= min, `must be at least ${formatDuration(min)}`)
    .refine((ms) => ms <= max, 'must be under ten years');
}

export const text = matching('one line of text', /^\P{Cc}+$/u);

export const absolutePath = matching('a full path such as /srv/vms', /^\/\P{Cc}*$/u);

const LABEL = '[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?';
const DNS_NAME = new RegExp(`^(?=.{1,253}$)${LABEL}(?:\\.${LABEL})*$`);

/** Becomes part of host, volume and RBAC names, so it is limited to what all of those accept. */
export const shortName = z
  .string()
  .regex(
    /^[a-z0-9](?:[a-z0-9-]{0,38}[a-z0-9])?$/,
    'a name takes lower-case letters, digits and inner hyphens, 40 at most',
  );

export const namespace = z
  .string()
  .regex(new RegExp(`^${LABEL}$`), 'a namespace takes lower-case letters, digits and inner hyphens');

export const entryName = z
  .string()
  .regex(
    /^[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?$/,
    'a name takes letters, digits and inner ".", "_" and "-"',
  );

export const libvirtName = matching('a name of letters, digits, ".", "_" and "-"', /^\w[\w.-]{0,62}$/);

function toDnsName(input: string): string | undefined {
  const name = input.toLowerCase().replace(/\.$/, '');
  return DNS_NAME.test(name) ? name : undefined;
}

export const dnsName = parsed('a DNS name such as k8s.home.arpa', toDnsName);

/** A name that may be a wildcard: `*`, or `*.` and a name. */
export const dnsNameOrWildcard = parsed(
  'a DNS name such as ingress, or a wildcard such as "*.apps"',
  (input) => {
    const name = toDnsName(input.replace(/^\*(?=\.|$)/, 'x'));
    return name && input.startsWith('*') ? `*${name.slice(1)}` : name;
  },
);

export const address = parsed('an IP address', canonicalIp);

export function addressOf(family: Family): z.ZodType<string> {
  return parsed(`an ${familyName(family)} address`, (input) => toAddress(input, family));
}

function toAddress(input: string, family: Family): string | undefined {
  const ip = canonicalIp(input.trim());
  return ip !== undefined && familyOf(ip) === family ? ip : undefined;
}

function familyName(family: Family): string {
  return family === 'ipv4' ? 'IPv4' : 'IPv6';
}

const MAC = /^([0-9a-f]{2}([:-][0-9a-f]{2}){5}|[0-9a-f]{4}(\.[0-9a-f]{4}){2}|[0-9a-f]{12})$/;

/** One that a VM can have. */
export const vmMac = parsed('a MAC address such as 52:54:00:12:34:56', (input) =>
  MAC.exec(input.toLowerCase())?.[0].replace(/[:.-]/g, '').match(/../g)?.join(':'),
)
  .refine(
    (mac) => !/^.[13579bdf]/.test(mac),
    'is a multicast MAC; its first byte must be even, as in 52:54:00',
  )
  .refine((mac) => mac !== '00:00:00:00:00:00', 'must not be all zeros')
  .refine((mac) => !mac.startsWith('fe:'), 'must not start with fe, which libvirt keeps for its own devices');

/** A file, which may be marked as a template. */
export const snippet = z.union([z.strictObject({ template: text }), text]);

export interface Cidr {
  address: string;
  prefix: number;
}

export function cidrOf(family: Family): z.ZodType<Cidr> {
  const example = family === 'ipv4' ? '192.0.2.0/24' : '2001:db8::/64';
  return parsed(`an ${familyName(family)} subnet such as ${example}`, (input) => {
    const [, base = '', prefix] = /^(.+)\/(\d{1,3})$/.exec(input) ?? [];
    const ip = toAddress(base, family);
    const fits = Number(prefix) <= (family === 'ipv4' ? 32 : 128);
    return ip !== undefined && fits ? { address: ip, prefix: Number(prefix) } : undefined;
  });
}

/** Of either family, as text. */
export const cidr = parsed('a subnet such as 10.244.0.0/16', (input) => {
  const subnet = cidrOf(input.includes(':') ? 'ipv6' : 'ipv4').safeParse(input).data;
  return subnet && `${subnet.address}/${subnet.prefix}`;
});

export interface AddressRange {
  first: string;
  last: string;
}

export function rangeOf(family: Family): z.ZodType<AddressRange> {
  return parsed(`one ${familyName(family)} address, or two as lowest-highest`, (input) => {
    const ends = input.split('-').map((end) => toAddress(end, family));
    const [first, last] = [ends[0], ends.at(-1)];
    if (ends.length > 2 || first === undefined || last === undefined) return undefined;
    return ipToNumber(first) <= ipToNumber(last) ? { first, last } : undefined;
  });
}

export interface ServerAddress {
  host: string;
  port: number;
}

export function formatServer({ host, port }: ServerAddress): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

export const dnsServer = parsed<ServerAddress>('an address or name, with :port if it is not 53', (input) => {
  const bare = canonicalIp(input);
  if (bare !== undefined) return { host: bare, port: 53 };
  const [, bracketed, plain = '', port = '53'] = /^(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(input) ?? [];
  const host = canonicalIp(bracketed ?? plain) ?? (/^[\d.]*$/.test(plain) ? undefined : toDnsName(plain));
  return host !== undefined && Number(port) > 0 && Number(port) < 65536
    ? { host, port: Number(port) }
    : undefined;
});

export const httpsUrl = parsed('a URL such as https://192.0.2.2:6443', (input) => {
  const url = URL.parse(input);
  return url?.protocol === 'https:' && !url.username ? url.href.replace(/\/$/, '') : undefined;
});

export const libvirtUri = matching('a libvirt URI such as qemu:///system', /^qemu(\+\w+)?:\/\/\S+$/).refine(
  (uri) => !/[?&](keyfile|pkipath)=(?!\/|%2f)/i.test(uri),
  'keyfile and pkipath must be absolute paths',
);

export const kubernetesVersion = parsed('a full version such as v1.34.3', (input) => {
  const [, version] = /^v?(\d+\.\d+\.\d+(?:[+-][\w.]+)?)$/.exec(input.toLowerCase()) ?? [];
  return version && `v${version}`;
});

export const programVersion = parsed('a full version such as 2.2.1', (input) =>
  /^v?(\d+\.\d+\.\d+(?:-[\w.]+)?)$/.exec(input.toLowerCase())?.at(1),
);

export const checksum = parsed('sha256:<64 hex digits> or sha512:<128 hex digits>', (input) => {
  const [, named, hex = ''] =
    /^(?:(sha\d+): *)?([0-9a-f]{64}|[0-9a-f]{128})$/.exec(input.toLowerCase()) ?? [];
  const algorithm = `sha${hex.length * 4}`;
  return hex && (named ?? algorithm) === algorithm ? `${algorithm}:${hex}` : undefined;
});

export const sshKey = matching(
  'one public key, as in an authorized_keys line',
  /^(?:\P{Cc}+ )?(?:sk-)?(?:ssh|ecdsa)-[\w@.-]+ +[A-Za-z0-9+/]+=*(?: \P{Cc}*)?$/u,
);

const SEGMENT = '[A-Za-z0-9](?:[\\w.-]{0,61}[A-Za-z0-9])?';
const QUALIFIED = `(?:(?=[^/]{1,253}/)${LABEL}(?:\\.${LABEL})*/)?${SEGMENT}`;

export const metadataKey = z
  .string()
  .regex(
    new RegExp(`^${QUALIFIED}$`),
    'not a Kubernetes key: [prefix/]name, of letters, digits, ".", "_" and "-"',
  )
  .refine((key) => !key.startsWith('drover/'), 'keys under drover/ are set by drover itself');

export const labelValue = matching(
  'a label value: empty, or up to 63 letters, digits and inner ".", "_" and "-"',
  new RegExp(`^(?:${SEGMENT})?$`),
);

const EFFECTS = ['NoSchedule', 'PreferNoSchedule', 'NoExecute'] as const;

export const taint = parsed<Taint>(`key=value:Effect or key:Effect, with ${EFFECTS.join(', ')}`, (input) => {
  const [, key, value, named] = new RegExp(`^(${QUALIFIED})(?:=(${SEGMENT})?)?:(\\w+)$`).exec(input) ?? [];
  const effect = EFFECTS.find((each) => each.toLowerCase() === named?.toLowerCase());
  if (key === undefined || effect === undefined) return undefined;
  return value === undefined ? { key, effect } : { key, value, effect };
});

/** A list of arguments, or a line for sh. */
export const command = z.union([z.array(z.string()).min(1), z.string().min(1)]);

export const hostName = parsed('an address or a DNS name', (input) => canonicalIp(input) ?? toDnsName(input));

/** Limited to characters that have no special meaning in a shell, a unit file, TOML or apt. */
export const webUrl = parsed(
  'an http:// or https:// URL with no user, password, query or unusual characters',
  (input) => {
    const plain = /^https?:\/\/[\w.:[\]-]+(\/[\w.:/~+-]*)?$/i.test(input);
    return plain ? URL.parse(input)?.href.replace(/\/$/, '') : undefined;
  },
);

export const urlOrFolder = parsed(
  'a folder, or an http:// or https:// URL with no user, password, query or unusual characters',
  (input) => (input.includes('://') ? webUrl : text).safeParse(input).data,
);

export const noProxyEntry = parsed('a name, .domain, address or subnet', (input) =>
  /^(\*?\.)?[\w.:/-]+$/.test(input) ? input.toLowerCase().replace(/^\*|\.$/g, '') : undefined,
);

export const registryHost = z
  .string()
  .regex(
    /^(\*|([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?)$/,
    'expected a host in lower case, such as docker.io or nas:5000, or *',
  );

export const listenAddress = parsed<ServerAddress>(
  'an address and port, such as 127.0.0.1:7480 or "[::]:7480"',
  (input) => {
    const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^:]*)):(\d{1,5})$/.exec(input.toLowerCase()) ?? [];
    const host = canonicalIp(bracketed ?? (plain === 'localhost' ? '127.0.0.1' : plain || '0.0.0.0'));
    return host !== undefined && Number(port) > 0 && Number(port) < 65536
      ? { host, port: Number(port) }
      : undefined;
  },
);

export const subnetOrAddress = parsed('a subnet such as 192.0.2.0/24, or an address', (input) => {
  const whole = input.includes(':') ? '/128' : '/32';
  return cidr.safeParse(input.includes('/') ? input : input + whole).data;
});
