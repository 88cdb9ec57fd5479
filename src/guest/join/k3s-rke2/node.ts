// What agents and servers share, since a server is an agent too.
import { Fault } from '../../../common/fault.ts';
import { isLeased, nodeAddresses } from '../../../model/formats/worker.ts';
import { combineSetups, type Guest, type GuestFile, type GuestSetup, providerIdFor } from '../../guest.ts';
import { tlsFiles } from '../../site/registries.ts';
import { toYaml } from '../../yaml.ts';
import { KUBELET_CONFIG, kubeletSettings } from '../kubelet/settings.ts';
import { distributionInstall } from './install.ts';
import type { Options } from './options.ts';
import { registriesFile } from './registries.ts';
import { configFolder, type Distribution, roleOf } from './role.ts';

const SYSCTLS = '/etc/sysctl.d/90-drover-kubelet.conf';

/** A kubelet that protects kernel defaults will not start unless it finds these. */
const KERNEL_DEFAULTS: Partial<GuestSetup> = {
  files: [
    {
      path: SYSCTLS,
      mode: 0o644,
      content: `vm.overcommit_memory = 1
vm.panic_on_oom = 0
kernel.panic = 10
kernel.panic_on_oops = 1
kernel.keys.root_maxkeys = 1000000
kernel.keys.root_maxbytes = 25000000
`,
    },
  ],
  steps: [{ name: 'system', script: `sysctl -q -p ${SYSCTLS}\n` }],
};

/** Installs and configures the distribution, and starts nothing. The user's `options` go over drover's `own`. */
export function distributionNode(
  distribution: Distribution,
  guest: Guest,
  own: Options,
  options: Options,
): GuestSetup {
  const folder = configFolder(distribution);
  const { registries } = guest.site;
  const files: GuestFile[] = tlsFiles(registries);
  const write = (name: string, value: object): string => {
    files.push({ path: `${folder}/${name}`, mode: 0o600, content: toYaml(value) });
    return `${folder}/${name}`;
  };
  if (registries.length > 0) {
    if (options['private-registry'])
      throw new Fault(
        'InvalidAgentOption',
        `${roleOf(guest.pool)}.private-registry: site.registries sets this`,
      );
    write('registries.yaml', registriesFile(registries));
  }
  const kubelet = kubeletSettings(guest);
  const kubeletArgs =
    Object.keys(kubelet).length > 0
      ? [`config=${write('kubelet.yaml', { ...KUBELET_CONFIG, ...kubelet })}`]
      : [];
  write('config.yaml', merged({ ...own, ...registration(guest, kubeletArgs) }, options));

  const hardened = options.profile === 'cis' || options['protect-kernel-defaults'] === true;
  return combineSetups({ files }, distributionInstall(distribution, guest), hardened ? KERNEL_DEFAULTS : {});
}

function registration(guest: Guest, kubeletArgs: string[]): Options {
  const { slot, labels, taints } = guest;
  return {
    'node-name': slot.name,
    // Without one it takes the address of its default route, each time that it starts.
    ...(!isLeased(slot) && { 'node-ip': nodeAddresses(slot).join() }),
    'node-label': Object.entries(labels).map(([key, value]) => `${key}=${value}`),
    'node-taint': taints.map(({ key, value, effect }) => `${key}${value ? `=${value}` : ''}:${effect}`),
    'kubelet-arg': [`provider-id=${providerIdFor(guest)}`, ...kubeletArgs],
  };
}

/** A list of the user's adds to drover's. */
function merged(own: Options, options: Options): Options {
  const entries = Object.entries({ ...own, ...options }).map(([name, value]) => {
    const first = own[name];
    return [name, Array.isArray(first) ? [first, options[name] ?? []].flat().map(String) : value] as const;
  });
  return Object.fromEntries(entries.filter(([, value]) => !Array.isArray(value) || value.length > 0));
}
