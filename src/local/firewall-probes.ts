import { lookup } from 'node:dns/promises';
import { connect } from 'node:net';
import { networkInterfaces } from 'node:os';
import { CANARY } from '../model/ports/firewall.ts';

const CANARY_TIMEOUT = 2000;

/** The addresses of these names and, with `own`, of this machine. Null stands for a name that did not resolve. */
export async function lookUpPeers(names: readonly string[], own: boolean): Promise<(string | null)[]> {
  const found = await Promise.all(names.map((name) => lookup(name, { all: true }).catch(() => [null])));
  const interfaces = own ? Object.values(networkInterfaces()).flatMap((each) => each ?? []) : [];
  // Link-local addresses come and go with every VM and container, and no check is sent from one.
  const usable = interfaces.filter(({ internal, scopeid }) => !internal && !scopeid);
  return [...found.flat(), ...usable].map((each) => each?.address ?? null);
}

/** Whether the worker at this address answers what its filter should have dropped. A refusal is an answer. */
export function answersCanary(host: string): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect({
      host,
      port: CANARY.port,
      localPort: CANARY.sourcePort,
      timeout: CANARY_TIMEOUT,
    });
    const end = (answered: boolean): void => {
      socket.destroy();
      resolve(answered);
    };
    socket.once('connect', () => end(true));
    socket.once('timeout', () => end(false));
    socket.once('error', (error: NodeJS.ErrnoException) => end(error.code === 'ECONNREFUSED'));
  });
}
