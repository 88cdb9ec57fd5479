/** A libvirt network with NAT that drover makes and owns. */
export interface NatNetwork {
  /** libvirt's name for it. */
  name: string;
  /** The host's own address in each subnet, IPv4 first. */
  gateways: readonly { address: string; prefix: number }[];
  mtu: number | undefined;
}

export interface NatNetworkView {
  /** Null if somebody has undefined it while it runs. */
  defined: NatNetwork | null;
  /** Null while it is stopped. */
  running: NatNetwork | null;
  autostart: boolean;
  /** Some domain, foreign or not, running or not, is on it or may be. */
  inUse: boolean;
  /** The ids of this installation's running VMs that lost their link to it when it was stopped. */
  unplugged: readonly string[];
}

/** The reason when a running network would not start with its new settings, and has its earlier ones again. */
export const NAT_CHANGE_UNDONE = 'NetworkChangeUndone';

/** A capability: the host can have networks of drover's own. */
export interface NatNetworks {
  /**
   * Defines, starts and autostarts it, and plugs this installation's running VMs back in, as far as each is needed. A
   * running network with other settings is restarted. Rejects with what `checkNeeds` finds, such as `SubnetClash`, if
   * it has to be started.
   */
  ensureNatNetwork(network: NatNetwork): Promise<void>;
  /** Leaves a network that is in use, or is not this installation's. */
  deleteNatNetwork(name: string): Promise<void>;
}
