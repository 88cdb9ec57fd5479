import { Fault } from '../common/fault.ts';
import { formatServer, type ServerAddress } from '../config/schema/value-types.ts';
import type { DnsServer } from './rfc2136/server.ts';
import { FUDGE } from './rfc2136/tsig.ts';
import { RCODE } from './rfc2136/wire-format.ts';

export function hasReason(error: unknown, ...reasons: string[]): error is Fault {
  return error instanceof Fault && reasons.includes(error.reason);
}

function describeServer(server: DnsServer): string {
  return `the DNS server ${formatServer(server)}`;
}

function nameOfCode(code: number): string {
  return Object.entries(RCODE).find(([, value]) => value === code)?.[0] ?? `error ${code}`;
}

export function unreachable(server: DnsServer, problem: string): Fault {
  return new Fault(
    'DnsUnreachable',
    `cannot reach ${describeServer(server)} (${problem}); check its address, that it runs, and that UDP and TCP are open`,
  );
}

export function wrongSecret(server: DnsServer): Fault {
  return new Fault(
    'DnsWrongSecret',
    `${describeServer(server)} has another secret for the key "${server.key.name}"; copy the key from the server again`,
  );
}

export function unknownKey(server: DnsServer): Fault {
  const { name, algorithm } = server.key;
  return new Fault(
    'DnsUnknownKey',
    `${describeServer(server)} does not know the key "${name}" (${algorithm}); ` +
      "check its name and algorithm, and that the server has loaded it (in Knot, into the zone's acl too)",
  );
}

/** `ahead` is the server's clock less ours, in seconds. */
export function clockSkew(server: DnsServer, ahead: number): Fault {
  return new Fault(
    'DnsClockSkew',
    `the clock of ${describeServer(server)} is ${Math.abs(ahead)} seconds ${ahead > 0 ? 'ahead of' : 'behind'} this ` +
      `machine's, and signatures allow ${FUDGE}; set both clocks by NTP`,
  );
}

/** PowerDNS gives one answer, with no TSIG error, for whatever is wrong with a signature. */
export function keyRejected(server: DnsServer, rcode: number): Fault {
  const { name, algorithm } = server.key;
  return new Fault(
    'DnsKeyRejected',
    `${describeServer(server)} answered ${nameOfCode(rcode)}, unsigned, to the key "${name}" (${algorithm}); ` +
      `check that the server has that name, algorithm and secret, and that the clocks are within ${FUDGE} seconds`,
  );
}

/** An unsigned refusal that came only as a datagram, which anyone could have sent. */
export function unconfirmedRefusal(server: DnsServer, rcode: number): Fault {
  const { message } = keyRejected(server, rcode);
  return new Fault('DnsReplyUnverified', `${message}. TCP gave no reply to confirm this, so open that too`);
}

export function unverified(server: DnsServer, rcode: number): Fault {
  return new Fault(
    'DnsReplyUnverified',
    `the reply from ${describeServer(server)} (${nameOfCode(rcode)}) is not signed with the key "${server.key.name}"; ` +
      "give the zone's primary server itself, with no resolver or proxy in between",
  );
}

/** Knot looks for the zone before the key, so it cannot sign this refusal. Nor can a server that lacks the key. */
export function queryRefused(server: DnsServer, name: string): Fault {
  return new Fault(
    'DnsZoneNotServed',
    `${describeServer(server)} answered REFUSED, unsigned: it has no zone that holds ${name}, or rejects the key ` +
      `"${server.key.name}"; add the zone there or give its primary server, and check the key's name and secret`,
  );
}

export function zoneNotServed(server: DnsServer, name: string): Fault {
  return new Fault(
    'DnsZoneNotServed',
    `${describeServer(server)} serves no zone that holds ${name}; ` +
      'add the zone there and let this machine query it, or give its primary server',
  );
}

export function updateRefused(server: DnsServer, zone: string, name: string): Fault {
  return new Fault(
    'DnsUpdateRefused',
    `${describeServer(server)} does not let the key "${server.key.name}" change ${name} in the zone ${zone}; ` +
      "grant that in the zone's update policy on its primary server, and check that the zone is not frozen",
  );
}

export function serverFailed(server: DnsServer, name: string, code: number): Fault {
  return new Fault(
    'DnsServerFailed',
    `${describeServer(server)} answered ${nameOfCode(code)} for ${name}; ` +
      'see its log, and check that the zone is loaded and that it can write the journal',
  );
}

export function nameTaken(name: string, holder: string): Fault {
  return new Fault('NameTaken', `the DNS name ${name} ${holder}; remove its records if they are left over`);
}

export function contended(name: string): Fault {
  return new Fault(
    'DnsContended',
    `the records of ${name} change while drover updates them; look for another program that writes them`,
  );
}

export function cannotListen(
  address: ServerAddress,
  { code, message }: { code?: string; message?: string },
): Fault {
  const { host, port } = address;
  const fault = (reason: string, why: string): Fault =>
    new Fault(reason, `cannot answer DNS queries at ${formatServer(address)}: ${why}`);
  if (code === 'EADDRINUSE') {
    const likely = port === 53 ? ", most often systemd-resolved, libvirt's dnsmasq or Pi-hole" : '';
    return fault(
      'DnsPortTaken',
      `port ${port} is taken by another program${likely}; ` +
        `\`sudo ss -tulpn sport = :${port}\` names it. Stop it, or give dns.serve.listen another address or port`,
    );
  }
  if (code === 'EADDRNOTAVAIL' || code === 'EAFNOSUPPORT')
    return fault(
      'DnsAddressMissing',
      `this machine does not have the address ${host}; ` +
        'drover starts to answer once it does. If that is the wrong address, correct dns.serve.listen',
    );
  if (code === 'EACCES')
    return fault(
      'DnsPortForbidden',
      `port ${port} needs CAP_NET_BIND_SERVICE; run \`sudo drover install\`, which grants it, or use a port above 1023`,
    );
  return fault('DnsListenFailed', `${message}; check dns.serve.listen`);
}
