import { once } from 'node:events';
import { isIP } from 'node:net';
import { connect } from 'node:tls';
import { messageOf } from '../../common/fault.ts';
import { hostOfUrl, isLoopbackAddress } from '../../common/ip.ts';
import { SECOND } from '../../common/units.ts';
import { isLoopback } from '../../config/validate/cross-key-rules.ts';
import { type CheckOutcome, type DoctorCheck, fail, pass, warn } from '../check.ts';
import type { DoctorContext } from '../context.ts';

const TIMEOUT = 4 * SECOND;

export function endpointChecks({
  config,
  credentials: { kubeconfig },
  hasCluster,
}: DoctorContext): DoctorCheck[] {
  if (!hasCluster) return [];
  const { join, endpoint = kubeconfig.server, supervisor } = config.cluster;
  const check = (name: string, url: URL, needs: string[]): DoctorCheck => {
    const remedy = `set cluster.${name} to an address that workers can reach and that the server's certificate names`;
    return { name, needs, remedy, run: () => checkReachable(url, kubeconfig.caPem, remedy) };
  };
  const checks = [check('endpoint', new URL(endpoint), ['cluster'])];
  if (join === 'rke2' || (join === 'k3s' && supervisor !== undefined)) {
    const url = new URL(supervisor ?? endpoint);
    if (supervisor === undefined) url.port = '9345';
    checks.push(check('supervisor', url, ['endpoint']));
  }
  return checks;
}

/** As a worker would: by the cluster's CA alone, and without the kubeconfig's tls-server-name. */
async function checkReachable(url: URL, ca: string, remedy: string): Promise<CheckOutcome> {
  const { origin } = url;
  const host = hostOfUrl(origin) ?? '';
  if (isLoopback(origin) || host === '0.0.0.0' || host === '::')
    return fail(`workers are given ${origin}, which to a worker is itself`, remedy);
  const socket = connect({
    host,
    port: Number(url.port || 443),
    ca,
    servername: isIP(host) ? undefined : host,
  });
  try {
    await once(socket, 'secureConnect', { signal: AbortSignal.timeout(TIMEOUT) });
    if (isLoopbackAddress(socket.remoteAddress ?? ''))
      return warn(
        `${host} is a loopback address on this machine`,
        "check that the workers' nameservers give its real one",
      );
    return pass(`${origin} answers from here, with a certificate that names it`);
  } catch (error) {
    const { code = '' } = error as NodeJS.ErrnoException;
    if (code === 'ERR_TLS_CERT_ALTNAME_INVALID')
      return fail(
        `the certificate at ${origin} does not name ${host}`,
        `add it to that certificate, or ${remedy}`,
      );
    if (!/ABORT_ERR|UNREACH|ENOTFOUND|EAI_AGAIN|ETIMEDOUT/.test(code))
      return fail(`workers cannot use ${origin}: ${messageOf(error)}`, remedy);
    // Workers may have routes and resolvers that this machine lacks.
    const why = code === 'ABORT_ERR' ? 'no answer' : code;
    return warn(
      `${origin} cannot be reached from this machine (${why})`,
      `unless workers can reach it, ${remedy}`,
    );
  } finally {
    socket.destroy();
  }
}
