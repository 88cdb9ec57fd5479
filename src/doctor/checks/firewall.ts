import type { HostConfig, PoolConfig } from '../../config/config.ts';
import { filteredLinks } from '../../config/filtered-links.ts';
import { isLocalUri } from '../../libvirt/connection/uri.ts';
import { checkEnforcement } from '../../libvirt/firewall/enforcement.ts';
import { type CheckOutcome, type DoctorCheck, fail, pass, warn } from '../check.ts';
import type { DoctorContext } from '../context.ts';
import { LIBVIRT_REMEDY } from './hosts.ts';

export function firewallChecks(context: DoctorContext): DoctorCheck[] {
  return [...context.config.hosts.values()].flatMap((host) =>
    context
      .poolsOn(host)
      .filter(({ firewall }) => firewall)
      .map((pool) => ({
        name: `firewall/${pool.name}/${host.name}`,
        needs: [`libvirt/${host.name}`],
        remedy: LIBVIRT_REMEDY,
        run: () => checkFirewall(context, host, pool),
      })),
  );
}

async function checkFirewall(
  context: DoctorContext,
  host: HostConfig,
  pool: PoolConfig,
): Promise<CheckOutcome> {
  const links = filteredLinks(pool, host.name);
  const problems = await checkEnforcement((await context.hostCache(host)).context, links);
  if (problems.length > 0)
    return fail(
      problems.map(({ message }) => message).join('\n'),
      `until then the workers of ${pool.name} there are open, and no new one is started`,
    );
  if (isLocalUri(host.uri))
    return pass('libvirt has network filters, and the bridges show their traffic to them');
  const tagged = links.some((link) => link.tagged) ? ', and bridge-nf-filter-vlan-tagged' : '';
  return warn(
    'libvirt has network filters, but the kernel of another machine cannot be seen from here',
    `run "sysctl net.bridge" on ${host.name}; bridge-nf-call-iptables and bridge-nf-call-ip6tables${tagged} must be 1`,
  );
}
