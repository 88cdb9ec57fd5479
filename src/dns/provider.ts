import type { Config } from '../config/config.ts';
import { runHook } from '../local/run-command.ts';
import type { Dns } from '../model/ports/dns.ts';
import { HostsFile } from './hosts-file.ts';
import { Rfc2136Provider } from './rfc2136/provider.ts';
import type { DnsServer } from './rfc2136/server.ts';

const RELOAD_TIMEOUT = 30_000;

/** The provider that the config asks for. `cwd` is the config's folder, and `server` the daemon's own. */
export function createDnsProvider(
  { name: installation, dns }: Config,
  credentials: { dns?: { forward: DnsServer; reverse: DnsServer | null } },
  cwd: string,
  server?: { listen(): Promise<void> },
): Dns | undefined {
  if (dns?.serve) {
    // Its answers follow from the records, so there is nothing to write. A failed check is retried, and so is the port.
    return {
      check: async () => server?.listen(),
      publish: async () => ({ changed: false, warnings: [] }),
      withdraw: async () => {},
    };
  }
  if (dns?.hostsFile) {
    const { path, reloadCommand: command } = dns.hostsFile;
    const reload = async (): Promise<string | null> =>
      command === undefined ? null : runHook(command, { cwd, env: {}, timeout: RELOAD_TIMEOUT });
    return new HostsFile({ installation, path, reload });
  }
  if (!dns || !credentials.dns) return undefined;
  return new Rfc2136Provider({
    installation,
    zone: dns.zone,
    ttl: Math.round(dns.ttl / 1000),
    ...credentials.dns,
  });
}
