import type { Seed } from '../model/ports/host.ts';
import { memberSetup } from './control-plane/member.ts';
import { cloudInitSeed } from './formats/cloud-init/seed.ts';
import { ignitionSeed } from './formats/ignition/seed.ts';
import { combineSetups, type Guest, type GuestSetup } from './guest.ts';
import { agentJoin } from './join/k3s-rke2.ts';
import { kubeadmJoin } from './join/kubeadm.ts';
import { kubeletJoin } from './join/kubelet.ts';
import { bundleSetup } from './node/bundle.ts';
import { dhcpSetup } from './node/dhcp.ts';
import { guestAgentSetup } from './node/guest-agent.ts';
import { joinCommandsSetup } from './node/join-commands.ts';
import { kernelSetup } from './node/kernel.ts';
import { mountsSetup } from './node/mounts.ts';
import { networkManagerSetup } from './node/network-manager.ts';
import { packagesSetup } from './node/packages.ts';
import { standbySetup } from './node/standby.ts';
import { ntpSetup } from './site/ntp.ts';
import { proxySetup } from './site/proxy.ts';
import { trustedCAsSetup } from './site/trusted-cas.ts';

const JOINS: Record<Guest['cluster']['join'], (guest: Guest) => GuestSetup> = {
  kubelet: kubeletJoin,
  kubeadm: kubeadmJoin,
  k3s: (guest) => agentJoin('k3s', guest),
  rke2: (guest) => agentJoin('rke2', guest),
};

const FORMATS: Record<Guest['pool']['image']['flavor'], (guest: Guest, setup: GuestSetup) => Seed> = {
  'cloud-init': cloudInitSeed,
  'fedora-coreos': (guest, setup) => ignitionSeed('fedora-coreos', guest, setup),
  flatcar: (guest, setup) => ignitionSeed('flatcar', guest, setup),
};

/** A worker's files, units and steps, in no particular format. Throws a Fault for unsupported settings. */
export function setupOf(guest: Guest): GuestSetup {
  return combineSetups(
    guestAgentSetup(guest),
    proxySetup(guest),
    trustedCAsSetup(guest),
    ntpSetup(guest),
    mountsSetup(guest),
    packagesSetup(guest),
    bundleSetup(guest),
    kernelSetup(guest),
    networkManagerSetup(guest),
    guest.member ? memberSetup({ ...guest, member: guest.member }) : JOINS[guest.cluster.join](guest),
    standbySetup(guest),
    dhcpSetup(guest),
    joinCommandsSetup(guest),
  );
}

/** The files that configure a worker at first boot. They hold its token. */
export function renderSeed(guest: Guest): Seed {
  return FORMATS[guest.pool.image.flavor](guest, setupOf(guest));
}
