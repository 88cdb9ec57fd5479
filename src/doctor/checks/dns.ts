import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { Fault, messageOf } from '../../common/fault.ts';
import { ipToNumber, numberToIp } from '../../common/ip.ts';
import { formatList } from '../../common/text.ts';
import { SECOND } from '../../common/units.ts';
import { FAMILIES } from '../../config/address-ranges.ts';
import { templatesOf } from '../../config/config.ts';
import { contended, hasReason, zoneNotServed } from '../../dns/faults.ts';
import { ownerRecord } from '../../dns/owner-record.ts';
import { createDnsProvider } from '../../dns/provider.ts';
import { DnsClient } from '../../dns/rfc2136/client.ts';
import { PtrRecords } from '../../dns/rfc2136/ptr-records.ts';
import {
  addressRecord,
  ptrRecord,
  requireAbsent,
  reverseName,
  toDeletion,
} from '../../dns/rfc2136/records.ts';
import type { DnsServer } from '../../dns/rfc2136/server.ts';
import { exchange } from '../../dns/rfc2136/transport.ts';
import { FUDGE } from '../../dns/rfc2136/tsig.ts';
import { encodeQuery, parentOf, type ResourceRecord, TYPE } from '../../dns/rfc2136/wire-format.ts';
import { forwardingOf } from '../../dns/serve/forwarding.ts';
import { type CheckOutcome, type DoctorCheck, pass, warn } from '../check.ts';
import type { DoctorContext } from '../context.ts';
import { CLOCK_REMEDY, checkClockSkew } from './clock.ts';
import { servedZoneChecks } from './dns-serve.ts';

const REMEDY = "check dns.rfc2136, and look at the DNS server's log";
const TTL = 1;
/** How many /24s of one IPv4 range are sampled. */
const MAX_BLOCKS = 256;

export function dnsChecks(context: DoctorContext): DoctorCheck[] {
  const { config, credentials, folder } = context;
  const forwarding = forwardingOf(config);
  if (forwarding) return servedZoneChecks(config.name, forwarding);
  if (config.dns?.hostsFile) {
    const { path } = config.dns.hostsFile;
    const run = async (): Promise<CheckOutcome> => {
      await createDnsProvider(config, credentials, folder)?.check();
      return pass(`${path} can be replaced`);
    };
    return [
      { name: 'hosts-file', remedy: "give drover's user its folder, or change dns.hostsFile.path", run },
    ];
  }
  if (!config.dns || !credentials.dns) return [];
  const { zone } = config.dns;
  const { forward, reverse } = credentials.dns;
  const addresses = sampleAddresses(context);
  const zoneCheck = (name: string, server: string, run: DoctorCheck['run']): DoctorCheck => ({
    name,
    needs: [`clock/dns-${server}`],
    remedy: REMEDY,
    cleansUp: true,
    run,
  });
  const checks = [
    ...serverChecks('forward', forward, zone),
    zoneCheck('zone/forward', 'forward', () => checkForwardZone(config.name, forward, zone, addresses)),
  ];
  if (!reverse || !addresses[0]) return checks;
  const sharesKey = isDeepStrictEqual(forward, { ...reverse, transport: forward.transport });
  return [
    ...checks,
    ...(sharesKey ? [] : serverChecks('reverse', reverse, reverseName(addresses[0]))),
    zoneCheck('zone/reverse', sharesKey ? 'forward' : 'reverse', (signal) =>
      checkReverseZones(new DnsClient(reverse), { sharesKey, zone, addresses }, signal),
    ),
  ];
}

function serverChecks(role: 'forward' | 'reverse', server: DnsServer, name: string): DoctorCheck[] {
  const answers = async (): Promise<CheckOutcome> => {
    // These are for the checks that follow to report.
    const later = ['DnsClockSkew', ...(role === 'reverse' ? ['DnsZoneNotServed'] : [])];
    const answer = await new DnsClient(server).query(name, TYPE.SOA).catch((error) => {
      if (!hasReason(error, ...later)) throw error;
    });
    if (role === 'forward' && answer?.delegated) throw zoneNotServed(server, name);
    return pass(`${server.host} answers to the key "${server.key.name}"`);
  };
  const clock = async (): Promise<CheckOutcome> => {
    const { serverTime } = await exchange(server, encodeQuery(name, TYPE.SOA));
    if (serverTime === undefined)
      return warn('the DNS server did not sign its reply, so its time is unknown', REMEDY);
    return checkClockSkew(
      "the DNS server's",
      serverTime * SECOND - Date.now(),
      FUDGE * SECOND,
      'it refuses signatures',
    );
  };
  return [
    { name: `dns/${role}`, remedy: REMEDY, run: answers },
    { name: `clock/dns-${role}`, needs: [`dns/${role}`], remedy: CLOCK_REMEDY, run: clock },
  ];
}

/** A sample of workers' possible addresses that covers every reverse zone. */
function sampleAddresses({ config }: DoctorContext): string[] {
  const networks = templatesOf(config).flatMap(({ networks }) => networks.slice(0, 1));
  const samples = networks.flatMap((network) =>
    FAMILIES.flatMap((family) =>
      (network[family]?.ranges ?? []).flatMap(({ first, last }) => {
        const start = ipToNumber(first);
        const blocks = family === 'ipv4' ? Number((ipToNumber(last) - start) / 256n) : 0;
        const between = Array.from({ length: Math.min(blocks, MAX_BLOCKS) }, (_, index) =>
          numberToIp(start + 256n * BigInt(index + 1), family),
        );
        return [first, ...between, last];
      }),
    ),
  );
  return [...new Set(samples)];
}

/** No worker or address has such a name, so no real record is touched. */
function probeName(parent: string): string {
  return `drover-doctor-${randomBytes(4).toString('hex')}x.${parent}`;
}

async function checkForwardZone(
  installation: string,
  server: DnsServer,
  zone: string,
  addresses: string[],
): Promise<CheckOutcome> {
  const name = probeName(zone);
  // One of each type that a worker gets, since a policy may grant some and not others.
  const byType = new Map(
    addresses.map((address) => addressRecord(name, address, TTL)).map((it) => [it.type, it]),
  );
  const owner = ownerRecord(name, { installation, worker: 'doctor' }, TTL);
  await addAndRemove(new DnsClient(server), name, [owner, ...byType.values()]);
  return pass(`added and removed a trial name in ${zone}`);
}

async function checkReverseZones(
  client: DnsClient,
  { sharesKey, zone, addresses }: { sharesKey: boolean; zone: string; addresses: string[] },
  signal: AbortSignal,
): Promise<CheckOutcome> {
  const reverse = new PtrRecords(client, { ttl: TTL, sharesKey, isOurs: async () => false });
  const tried = new Set<string>();
  const without: string[] = [];
  for (const address of addresses) {
    signal.throwIfAborted();
    const seen = await reverse.read(address);
    if ('unavailable' in seen) {
      without.push(address);
      continue;
    }
    const apex = await client.zoneOf(seen.name);
    if (tried.has(apex)) continue;
    tried.add(apex);
    const name = probeName(seen.name === apex ? apex : parentOf(seen.name));
    await addAndRemove(client, name, [ptrRecord(name, probeName(zone), TTL)]);
  }
  if (without.length === 0) return pass(`added and removed a trial PTR record in ${formatList([...tried])}`);
  return warn(
    `the server gives this key no reverse zone for ${formatList(without)}, so workers there get no PTR records`,
    'add the reverse zone, or set dns.rfc2136.reverse to false',
  );
}

/** Two updates, since a server need not write its journal for one that has no net effect. */
async function addAndRemove(client: DnsClient, name: string, records: ResourceRecord[]): Promise<void> {
  const remove = (): Promise<boolean> =>
    client.update(name, { prerequisites: [], changes: records.map(toDeletion) }).catch((error) => {
      throw new Fault(
        'DnsTrialLeft',
        `the trial name ${name} may be left behind, so look for it: ${messageOf(error)}`,
      );
    });
  // A failed prerequisite only means that a retransmitted update arrived twice.
  await client
    .update(name, { prerequisites: [requireAbsent(name, TYPE.ANY)], changes: records })
    .catch(async (error) => {
      // The update may have been applied and only its reply lost.
      if (hasReason(error, 'DnsUnreachable', 'DnsReplyUnverified')) await remove();
      throw error;
    });
  await remove();
  if (!(await client.update(name, { prerequisites: [requireAbsent(name, TYPE.ANY)], changes: [] })))
    throw contended(name);
}
