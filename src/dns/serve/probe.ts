import { Resolver } from 'node:dns/promises';
import { Fault } from '../../common/fault.ts';
import { formatServer, type ServerAddress } from '../../config/schema/value-types.ts';
import { cannotListen } from '../faults.ts';
import { RCODE } from '../rfc2136/wire-format.ts';
import { DnsListener } from './listener.ts';

export const PATIENCE = { timeout: 1000, tries: 2 };

export function resolverAt(address: ServerAddress): Resolver {
  const resolver = new Resolver(PATIENCE);
  resolver.setServers([formatServer(address)]);
  return resolver;
}

/** Why the service could not start to listen at this address now, if it could not. */
export async function probeListener(address: ServerAddress): Promise<Fault | undefined> {
  try {
    await (await DnsListener.open(address, { answer: () => ({ rcode: RCODE.SERVFAIL }) })).close();
    return undefined;
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    if (error.reason !== 'DnsPortForbidden') return error;
  }
  // This user may not open the port, but the service may. Only the kernel's refusal of a query shows that it is free.
  const free = await resolverAt(address)
    .resolveSoa('invalid.')
    .then(
      () => false,
      (error: NodeJS.ErrnoException) => error.code === 'ECONNREFUSED',
    );
  return free ? undefined : cannotListen(address, { code: 'EADDRINUSE' });
}
