import { randomBytes } from 'node:crypto';
import { Fault } from '../../common/fault.ts';
import { readText } from '../../common/text.ts';
import type { Config } from '../../config/config.ts';
import { MAX_KEY_FILE_BYTES } from '../../config/defaults.ts';
import { dnsListenAddress } from '../../config/schema/sections/dns.ts';
import * as v from '../../config/schema/value-types.ts';
import { parseTsigKeyFile } from '../../dns/rfc2136/tsig-key.ts';
import { forwardingInstructions, forwardingOf } from '../../dns/serve/forwarding.ts';
import { probeListener } from '../../dns/serve/probe.ts';
import { ip } from '../../libvirt/nat/subnets-in-use.ts';
import { orNone, type Prompter, parseWith } from './prompter.ts';
import type { UserFiles } from './user-files.ts';

const ALGORITHM = 'hmac-sha256';
const SERVED_ZONE = 'k8s.home.arpa';
const SPARE_PORT = 5300;

export interface NewTsigKey {
  name: string;
  secret: string;
}

export type ChosenDns = { zone: string } & (
  | { listen: string }
  | {
      server: string;
      /** The path of the user's own key. Absent if one is to be made. */
      keyFile?: string;
    }
);

const SERVER = { label: "The zone's primary server" };

export async function chooseDns(prompter: Prompter, files: UserFiles): Promise<ChosenDns | undefined> {
  const { dnsListen, dnsServer, dnsKey } = prompter.flags;
  if (dnsListen && (dnsServer || dnsKey))
    throw new Fault(
      'BadFlag',
      '--dns-listen has drover answer for the zone, so it takes no --dns-server or --dns-key',
    );
  const zone = await prompter.checking(
    () => chooseZone(prompter),
    dnsKey ? [() => prompter.require('dnsServer', SERVER)] : [],
  );
  if (!zone) return undefined;
  const server = dnsListen
    ? undefined
    : await prompter.checking(() => chooseServer(prompter), [() => chooseKeyFile(prompter, files)]);
  if (server === undefined) return { zone, listen: await chooseListener(prompter) };
  return { zone, server, keyFile: await chooseKeyFile(prompter, files) };
}

/** None unless asked for: the names would open a port, and be of no use until a resolver forwards them. */
function chooseZone(prompter: Prompter): Promise<string | undefined> {
  const { dnsListen, dnsServer, dnsKey } = prompter.flags;
  return prompter.ask('dnsZone', {
    label: `DNS zone for workers' names, such as ${SERVED_ZONE}, or none`,
    fallback: dnsListen ? SERVED_ZONE : dnsServer || dnsKey ? undefined : 'none',
    read: orNone(parseWith(v.dnsName)),
  });
}

/** Undefined if drover is to answer for the zone. */
function chooseServer(prompter: Prompter): Promise<string | undefined> {
  const read = (answer: string): string => {
    parseWith(v.dnsServer)(answer);
    return answer;
  };
  if (prompter.flags.dnsKey) return prompter.ask('dnsServer', { ...SERVER, read });
  return prompter.ask('dnsServer', {
    label: `${SERVER.label}, or none to have drover answer for it`,
    fallback: 'none',
    read: orNone(read),
  });
}

async function chooseListener(prompter: Prompter): Promise<string> {
  return prompter.ask('dnsListen', {
    label: 'Address and port at which drover answers',
    fallback: prompter.flags.dnsListen ?? (await suggestListener()),
    read: (answer) => v.formatServer(parseWith(dnsListenAddress)(answer)),
  });
}

/** The address at which the LAN reaches this machine. */
async function ownAddress(): Promise<string> {
  const [links, [route]] = await Promise.all([
    ip<{ ifname?: string; addr_info?: { local?: string }[] }>('-4', 'address', 'show', 'scope', 'global'),
    ip<{ dev?: string }>('-4', 'route', 'show', 'default'),
  ]);
  const routedFirst = [...links.filter(({ ifname }) => ifname === route?.dev), ...links];
  return (
    routedFirst.flatMap(({ addr_info = [] }) => addr_info).find(({ local }) => local)?.local ?? '127.0.0.1'
  );
}

/** Port 53, which is the only one that some routers forward to, unless a resolver on this machine has it. */
async function suggestListener(): Promise<string> {
  const host = await ownAddress();
  const taken = (await probeListener({ host, port: 53 }))?.reason === 'DnsPortTaken';
  return v.formatServer({ host, port: taken ? SPARE_PORT : 53 });
}

/** What the user's resolver must be told about a config with `dns.serve`. */
export function resolverInstructions(config: Config): string[] {
  const forwarding = forwardingOf(config);
  if (!forwarding) return [];
  const [zone] = forwarding.zones;
  return [
    '',
    `drover answers for ${zone} while its daemon runs. To use those names, have your resolver forward the zone:`,
    '',
    forwardingInstructions(forwarding),
  ];
}

function chooseKeyFile(prompter: Prompter, files: UserFiles): Promise<string | undefined> {
  return prompter.ask('dnsKey', {
    label: 'TSIG key file, or new',
    fallback: 'new',
    read(answer) {
      if (answer.toLowerCase() === 'new') return undefined;
      const path = files.path(answer);
      parseTsigKeyFile(readText(path, MAX_KEY_FILE_BYTES));
      return path;
    },
  });
}

export function makeKey(name: string): NewTsigKey {
  return { name, secret: randomBytes(32).toString('base64') };
}

/** BIND's form, which drover reads too. */
export function keyStatement({ name, secret }: NewTsigKey): string {
  return `key "${name}" { algorithm ${ALGORITHM}; secret "${secret}"; };`;
}

/** What the DNS server must be told. It holds the secret. */
export function dnsServerInstructions(zone: string, key: NewTsigKey): string {
  const { name, secret } = key;
  return `For BIND, add this to named.conf, and the update-policy to your reverse zone too:

  ${keyStatement(key)}
  zone "${zone}" {
    type primary;
    file "/var/lib/bind/${zone}.zone";
    update-policy { grant ${name} zonesub A AAAA TXT PTR; };
  };

For Knot, add this to knot.conf, and the acl to your reverse zone too:

  key:
    - id: ${name}
      algorithm: ${ALGORITHM}
      secret: ${secret}
  acl:
    - id: ${name}
      key: ${name}
      action: update
  zone:
    - domain: ${zone}
      acl: [${name}]`.replace(/^ {2}/gm, '');
}
