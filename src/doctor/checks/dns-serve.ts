import { Resolver } from 'node:dns/promises';
import { formatList } from '../../common/text.ts';
import { formatServer } from '../../config/schema/value-types.ts';
import { ownerText } from '../../dns/owner-record.ts';
import { APEX_OWNER } from '../../dns/serve/authority.ts';
import { type Forwarding, forwardingInstructions } from '../../dns/serve/forwarding.ts';
import { PATIENCE, probeListener, resolverAt } from '../../dns/serve/probe.ts';
import { type CheckOutcome, type DoctorCheck, pass, warn } from '../check.ts';
import { splitRemedy } from '../run-checks.ts';

const REMEDY = 'check dns.serve.listen';

export function servedZoneChecks(installation: string, forwarding: Forwarding): DoctorCheck[] {
  const { listen } = forwarding;
  const [zone] = forwarding.zones;
  const at = formatServer(listen);
  const mark = ownerText({ installation, worker: APEX_OWNER });
  /** Null if this installation answers, and otherwise the resolver's code for what happened instead. */
  const problemOf = (resolver: Resolver): Promise<string | null> =>
    resolver.resolveTxt(`${zone}.`).then(
      (records) => (records.flat().includes(mark) ? null : 'another server answers for it'),
      (error: NodeJS.ErrnoException) => error.code ?? error.message,
    );
  let answering = false;

  const listener = async (): Promise<CheckOutcome> => {
    const fault = await probeListener(listen);
    if (!fault) return pass(`${at} is free, and the daemon answers there once it runs`);
    if (fault.reason === 'DnsAddressMissing') return warn(...splitRemedy(fault, REMEDY));
    answering = fault.reason === 'DnsPortTaken' && (await problemOf(resolverAt(listen))) === null;
    if (!answering) throw fault;
    return pass(`drover answers for ${zone} at ${at}`);
  };

  const resolver = async (): Promise<CheckOutcome> => {
    const system = new Resolver(PATIENCE);
    const who = `this machine's resolver (${formatList(system.getServers())})`;
    const lines = forwardingInstructions(forwarding);
    const remedy = `the cluster does not need these names; to use them, have your resolver forward the zone\n${lines}`;
    if (!answering) return warn(`${zone} cannot be tried through ${who} until the daemon answers`, remedy);
    const problem = await problemOf(system);
    if (problem) return warn(`${who} does not find ${zone}: ${problem}`, remedy);
    const lookup = listen.host.includes(':') ? system.resolve6(`${zone}.`) : system.resolve4(`${zone}.`);
    if ((await lookup.catch(() => [])).length === 0)
      return warn(`${who} forwards ${zone} but drops its addresses, as rebind protection does`, remedy);
    return pass(`${who} finds ${zone}`);
  };

  return [
    { name: 'dns/serve', remedy: REMEDY, run: listener },
    { name: 'dns/resolver', needs: ['dns/serve'], remedy: 'check /etc/resolv.conf', run: resolver },
  ];
}
