import type { X509Certificate } from 'node:crypto';
import { hostname, networkInterfaces } from 'node:os';
import type { FastifyInstance } from 'fastify';
import type { KeyPair } from '../../common/crypto/pem.ts';
import { Fault, messageOf } from '../../common/fault.ts';
import { isLoopbackAddress } from '../../common/ip.ts';
import { DAY } from '../../common/units.ts';
import type { Config } from '../../config/config.ts';
import type { ApiSecrets } from '../../config/files/api-secrets.ts';
import { ensureKeyPair } from '../../state/secret-files.ts';
import { type AuthSettings, isStillAllowed } from '../middleware/auth.ts';
import { type ApiOptions, buildApi } from '../server.ts';
import { ensureTokens } from './made-tokens.ts';
import { trackOpenRequests } from './open-requests.ts';

const MAX_CONNECTIONS = 512;

export interface TcpApi {
  /** Takes new tokens and `allowFrom`. It ends the open requests that these would refuse, and no others. */
  reconfigure(config: Config, secrets: ApiSecrets): void;
  close(): Promise<void>;
}

/** Serves the API on `api.listen`, if that is set. */
export async function listenOnTcp(
  options: ApiOptions,
  config: Config,
  secrets: ApiSecrets,
): Promise<TcpApi | undefined> {
  const {
    stateDir,
    api: { listen, tls: wanted },
  } = config;
  if (!listen) return undefined;
  const authSettingsOf = ({ api }: Config, given: ApiSecrets): AuthSettings =>
    ensureTokens(stateDir, api, given, (event) => options.operations.report(event));
  let auth = authSettingsOf(config, secrets);
  const secure = wanted !== undefined || !isLoopbackAddress(listen.host);
  const tls = secure ? (secrets.tls ?? (await ensureCertificate(stateDir, listen.host))) : undefined;
  const app = buildApi({ ...options, tcp: { auth: () => auth, tls } });
  const openRequests = trackOpenRequests(app);
  await bind(app, listen);
  options.log.info({ url: app.listeningOrigin }, 'the API is on TCP');
  return {
    reconfigure: (next, given) => {
      // Turning TCP off takes a restart, and until then the tokens in force stay so.
      if (!next.api.listen) return;
      auth = authSettingsOf(next, given);
      for (const request of openRequests()) {
        // A reload that replaces its own caller's token is still answered.
        const isReloading = request.routeOptions.url === '/v1/reload' && request.raw.complete;
        if (!isReloading && !isStillAllowed(request, auth)) request.socket.destroy();
      }
    },
    close: () => app.close(),
  };
}

async function bind(app: FastifyInstance, { host, port }: { host: string; port: number }): Promise<void> {
  app.server.maxConnections = MAX_CONNECTIONS;
  try {
    await app.listen({ host, port });
  } catch (cause) {
    throw new Fault('CannotListen', `cannot listen on TCP (${messageOf(cause)}); change api.listen`, {
      cause,
    });
  }
}

function ensureCertificate(stateDir: string, host: string): Promise<KeyPair> {
  const isWildcard = host === '0.0.0.0' || host === '::';
  const isUsable = (certificate: X509Certificate): boolean =>
    (isWildcard || certificate.checkIP(host) !== undefined) &&
    Date.parse(certificate.validTo) > Date.now() + 30 * DAY;
  return ensureKeyPair(stateDir, { cert: 'api.crt', key: 'api.key' }, isUsable, async () => {
    const own = Object.values(networkInterfaces()).flatMap((addresses = []) =>
      addresses.map(({ address }) => address),
    );
    const { issueServerCertificate } = await import('../../common/crypto/issue-certificate.ts');
    return issueServerCertificate([hostname(), 'localhost', ...(isWildcard ? own : [host])]);
  });
}
