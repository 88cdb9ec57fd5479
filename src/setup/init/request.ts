/** The flags of `drover init`, as they were typed. */
export interface InitFlags {
  name?: string;
  kubeconfig?: string;
  join?: string;
  endpoint?: string;
  libvirtUri?: string;
  storagePath?: string;
  network?: string;
  subnet?: string;
  gateway?: string;
  nameservers?: string;
  range?: string;
  image?: string;
  imageChecksum?: string;
  imageFlavor?: string;
  imageInstall?: string;
  imageMirror?: string;
  bundleMirror?: string;
  debianImages?: string;
  memory?: string;
  sshKey?: string;
  dnsZone?: string;
  dnsListen?: string;
  dnsServer?: string;
  dnsKey?: string;
  address?: string;
  members?: string;
  memberMemory?: string;
  kubernetesVersion?: string;
  ipv6Range?: string;
  nat?: boolean;
  newCluster?: boolean;
  accountOnly?: boolean;
}

export interface InitRequest {
  configPath: string;
  flags: InitFlags;
  env: NodeJS.ProcessEnv;
  /** Shows a prompt and reads a line, or null at the end of input. Absent without a terminal. */
  ask?: (prompt: string) => Promise<string | null>;
  note(text: string): void;
}
