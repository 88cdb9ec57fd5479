import { kubeconfigText } from '../cluster/client/kubeconfig-text.ts';
import { issueClientCertificate } from '../common/crypto/issue-certificate.ts';
import { certificatesIn } from '../common/crypto/pem.ts';
import type { ControlPlaneConfig } from '../config/config.ts';
import type { KubeconfigResource } from '../model/formats/api-resources.ts';
import { API_PORT, type ClusterIdentity, urlOf } from '../model/formats/control-plane.ts';
import { SUPERUSERS } from './keys.ts';

/** For people, so by the endpoint's name if it has one that outlasts the daemon. */
function kubeconfigFor(
  name: string,
  settings: ControlPlaneConfig,
  identity: ClusterIdentity,
  user: object,
  cert: string,
): KubeconfigResource {
  const cluster = {
    server: urlOf((!settings.fqdnNeedsDaemon && settings.fqdn) || identity.address, API_PORT),
    caPem: identity.keys.ca.cert,
  };
  const expiresAt = new Date(certificatesIn(cert)[0]?.validTo ?? 0).toISOString();
  return { kubeconfig: kubeconfigText(cluster, { name, user }), expiresAt };
}

/** It needs no running cluster. A certificate cannot be revoked, so it lasts only until `notAfter`. */
export async function adminKubeconfig(
  installation: string,
  settings: ControlPlaneConfig,
  identity: ClusterIdentity,
  notAfter: number,
): Promise<KubeconfigResource> {
  const { cert, key } = await issueClientCertificate('admin', identity.keys.ca, {
    group: SUPERUSERS,
    notAfter,
  });
  return kubeconfigFor(
    installation,
    settings,
    identity,
    { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key) },
    cert,
  );
}

/** It holds no secret: kubectl's plugin kubelogin gets each user's token. Undefined without `apiServer.oidc`. */
export function oidcKubeconfig(
  installation: string,
  settings: ControlPlaneConfig,
  identity: ClusterIdentity,
): KubeconfigResource | undefined {
  const { oidc } = settings.apiServer;
  if (!oidc) return undefined;
  const scopes = [oidc.usernameClaim, oidc.groupsClaim].filter(
    (claim) => claim === 'email' || claim === 'groups',
  );
  const args = [
    ...['oidc-login', 'get-token', `--oidc-issuer-url=${oidc.issuer}`, `--oidc-client-id=${oidc.clientId}`],
    ...scopes.map((scope) => `--oidc-extra-scope=${scope}`),
    ...(settings.oidcCa ? [`--certificate-authority-data=${btoa(settings.oidcCa)}`] : []),
  ];
  const exec = {
    apiVersion: 'client.authentication.k8s.io/v1',
    command: 'kubectl',
    args,
    interactiveMode: 'IfAvailable',
  };
  return kubeconfigFor(`${installation}-oidc`, settings, identity, { exec }, identity.keys.ca.cert);
}
