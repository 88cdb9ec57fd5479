import { type Command, Option } from 'commander';
import { Fault } from '../../../common/fault.ts';
import type { InitFlags } from '../../../setup/init/request.ts';
import { nonEmpty } from '../../arguments.ts';
import { type CommandContext, configPathOf } from '../../context.ts';

/** The flags that apply only when writing a new config. */
const CONFIG_FLAGS = {
  '--name <name>': 'the name of this installation, which cannot change (default: home)',
  '--join <method>':
    'kubeadm, k3s, rke2 or kubelet (default: as the cluster was made, or kubeadm for a new one)',
  '--endpoint <url>':
    "the API server as workers reach it (default: the kubeconfig's, or the advertised address if that is loopback)",
  '--libvirt-uri <uri>': 'the hypervisor (default: qemu:///system)',
  '--storage-path <folder>':
    "where the hypervisor keeps images and disks (default: under libvirt's folder of images)",
  '--network <name>':
    'the bridge or libvirt network for workers (default: the bridge with the default route, or the only network if it has free addresses, or else --nat)',
  '--subnet <cidr>': "the network's subnet (default: as the host has it, or a free one with --nat)",
  '--gateway <address>': "the network's gateway, or none (default: as the host has it)",
  '--nameservers <list>': "workers' resolvers, with commas between (default: the network's, or the host's)",
  '--range <first-last>':
    "workers' addresses; needed on a bridge (default with --nat: from the tenth up; on a libvirt network: up to 50 that no Node or DHCP range has)",
  '--image <source>':
    'needed unless --new-cluster, which takes debian; a path, a URL, or a name to look up: debian, ubuntu, ubuntu-24.04, rocky, rocky-9, alma, alma-9, fedora, fedora-coreos or flatcar',
  '--image-checksum <sum>': 'sha256:HEX or sha512:HEX; needed with a URL',
  '--image-flavor <flavor>':
    "cloud-init, fedora-coreos or flatcar (default: a named image's own, or cloud-init)",
  '--image-install <mode>': 'bundle, packages, or preinstalled if the image has Kubernetes (default: bundle)',
  '--bundle-mirror <source>':
    "a URL or folder that `drover bundle --out` has filled (default: the makers' sites)",
  '--image-mirror <url>':
    "where to look names up: a server with each file at HOST/PATH of its own URL (default: the makers' sites)",
  '--debian-images <url>':
    'the folder with SHA512SUMS that "debian" means (default: Debian 13 at cloud.debian.org)',
  '--memory <size>': "each worker's memory (default: 4GiB, or less if two would not fit)",
  '--ssh-key <file>': 'a .pub or authorized_keys file, or none (default: your own in ~/.ssh, under sudo too)',
  '--dns-zone <zone>': "the zone for workers' names (default: none, or k8s.home.arpa with --dns-listen)",
  '--dns-listen <address>':
    "where drover answers for the zone (default: this machine's address, on port 53, or 5300 if that is taken)",
  '--dns-server <address>':
    "the zone's primary server in BIND, Knot or PowerDNS (default: none, and drover answers)",
  '--dns-key <file>': 'a TSIG key, or "new" to make one and print the lines for BIND and Knot (default: new)',
};

/** Those that apply only with --new-cluster. */
const NEW_CLUSTER_FLAGS = {
  '--address <address>':
    "a new cluster's endpoint: a free address in the subnet, outside the range (default: one that libvirt does not lease, or else the range gives up its first)",
  '--members <count>': "the size of a new cluster's control plane: 1, 3 or 5 (default: 1)",
  '--member-memory <size>': "each member's memory (default: 4GiB, or down to 2GiB on a small host)",
  '--kubernetes-version <version>': "a new cluster's version (default: v1.34.3)",
  '--ipv6-range <first-last>':
    "a new cluster's IPv6 addresses for dual stack, or none (default: some in the network's IPv6 subnet, if it has a default route)",
};

function optionsOf(table: Record<string, string>): Option[] {
  return Object.entries(table).map(([flags, text]) => new Option(flags, text).argParser(nonEmpty));
}

export function addInit(program: Command, context: CommandContext): void {
  const forNewCluster = optionsOf(NEW_CLUSTER_FLAGS);
  const newCluster = new Option('--new-cluster', 'have drover make the cluster too; needs no kubeconfig');
  const answers = [
    ...optionsOf(CONFIG_FLAGS),
    new Option(
      '--nat',
      'put the machines on a NAT network that drover makes, which only this host can reach',
    ).conflicts('network'),
    newCluster.conflicts(['kubeconfig', 'endpoint']),
    ...forNewCluster,
  ];
  const command = program
    .command('init')
    .summary('write a first config, for a new cluster or for one that you have')
    .description(
      'inspect the host and write a first config. In an existing cluster, also make a service account for drover. ' +
        'On a terminal, it asks for whatever the flags leave out. It never overwrites a file',
    )
    .option(
      '--kubeconfig <file>',
      "an administrator's kubeconfig, of which drover keeps no copy (default: $KUBECONFIG, ~/.kube/config, or the distribution's own)",
      nonEmpty,
    );
  for (const option of answers) command.addOption(option);
  const accountOnly = new Option(
    '--account-only',
    "leave the config alone: bring the account's rights up to date, and write its kubeconfig if that is missing",
  );
  command
    .addOption(accountOnly.conflicts(answers.map((option) => option.attributeName())))
    .option('--no-input', 'ask nothing, even on a terminal')
    .action(async ({ input, ...flags }: InitFlags & { input: boolean }) => {
      const stray = forNewCluster.find((option) => option.attributeName() in flags);
      if (stray && !flags.newCluster) command.error(`error: ${stray.long} needs --new-cluster`);
      try {
        await runInit(context, flags, input && context.stdin.isTTY === true);
      } catch (error) {
        if (error instanceof Fault && error.reason === 'BadFlag') command.error(`error: ${error.message}`);
        throw error;
      }
    });
}

async function runInit(context: CommandContext, flags: InitFlags, interactive: boolean): Promise<void> {
  const { stdin, output, env } = context;
  const { init } = await context.load.init();
  const configPath = await configPathOf(context);
  // One reader for all questions, so that answers typed ahead are kept.
  const reader = interactive
    ? process.getBuiltinModule('node:readline').createInterface({ input: stdin })
    : undefined;
  const lines = reader?.[Symbol.asyncIterator]();
  const ask =
    lines &&
    (async (prompt: string): Promise<string | null> => {
      output.prompt(prompt);
      return (await lines.next()).value ?? null;
    });
  try {
    output.result(await init({ configPath, flags, env, ask, note: (text) => output.note(text) }));
  } finally {
    reader?.close();
  }
}
