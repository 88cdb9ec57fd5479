import { listenOnTcp, type TcpApi } from '../src/api/listeners/tcp.ts';
import type { ApiOptions } from '../src/api/server.ts';
import type { ProviderBackend } from '../src/autoscaler-grpc/provider.ts';
import type { FailureInfo } from '../src/common/fault.ts';
import type { LoadedConfig } from '../src/config-loader/load.ts';
import { RenewedListener } from './renewed-listener.ts';

type Settings = Pick<LoadedConfig, 'config' | 'credentials'>;

export interface NetworkListeners {
  reconfigure(next: Settings): void;
  failure(): FailureInfo | null;
  close(): Promise<void>;
}

/** The API on TCP and the cluster-autoscaler's provider. Their addresses are those of the start; the rest follows reloads. */
export async function listenOnNetwork(
  options: ApiOptions,
  backend: ProviderBackend,
  first: Settings,
): Promise<NetworkListeners> {
  const { config } = first;
  const { externalGrpc } = config.autoscaler;
  // Turning a listener off takes a restart, and until then it keeps the last settings that it had.
  let forApi = first;
  let forGrpc = first;
  const apiTls = (): unknown => [forApi.config.api.tls !== undefined, forApi.credentials.api?.tls];
  const grpcTls = (): unknown => [
    forGrpc.config.autoscaler.externalGrpc?.names,
    forGrpc.credentials.externalGrpc,
  ];

  const tcp = new RenewedListener<TcpApi>(async () => {
    const from = forApi;
    const api = { ...from.config.api, listen: config.api.listen };
    const opened = await listenOnTcp(options, { ...config, api }, from.credentials.api ?? {});
    // A reload came while it was opening.
    if (from !== forApi) opened?.reconfigure(forApi.config, forApi.credentials.api ?? {});
    return opened;
  });
  const grpc = new RenewedListener<{ close(): void }>(async () => {
    if (!externalGrpc) return undefined;
    const { listenForAutoscaler } = await import('../src/autoscaler-grpc/grpc-server.ts');
    const settings = { ...externalGrpc, names: forGrpc.config.autoscaler.externalGrpc?.names ?? [] };
    return listenForAutoscaler({
      ...backend,
      config: { ...config, autoscaler: { ...config.autoscaler, externalGrpc: settings } },
      tls: forGrpc.credentials.externalGrpc,
      log: options.log,
    });
  });
  await tcp.start(apiTls());
  await grpc.start(grpcTls());
  return {
    reconfigure: (next) => {
      forApi = next.config.api.listen ? next : withoutNamedTokens(forApi);
      if (next.config.autoscaler.externalGrpc) forGrpc = next;
      tcp.current?.reconfigure(forApi.config, forApi.credentials.api ?? {});
      void tcp.renew(apiTls());
      void grpc.renew(grpcTls());
    },
    failure: () => tcp.failure ?? grpc.failure,
    close: async () => void (await Promise.all([tcp.close(), grpc.close()])),
  };
}

/** A config with no `api.listen` has none, and to revoke one takes no restart. */
function withoutNamedTokens({ config, credentials }: Settings): Settings {
  return { credentials, config: { ...config, api: { ...config.api, tokens: undefined } } };
}
