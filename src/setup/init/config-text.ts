import { Document, isMap, isScalar, visit } from 'yaml';
import { familyOf } from '../../common/ip.ts';
import type { ChosenNetwork } from './chosen-network.ts';
import type { ChosenImage } from './image.ts';

export const POOL = 'general';
/** A purge deletes the config only if it has this comment. */
export const SIGNATURE = 'Written by "drover init". After an edit, run "drover check".';
export const DEFAULT_URI = 'qemu:///system';

export interface InitChoices {
  name: string;
  cluster:
    | { kubeconfig: string; endpoint?: string; join: string }
    | { join: string; version: string; podCIDRs: string[]; serviceCIDRs: string[] };
  controlPlane?: { address: string; replicas: number; cpus: number; memory: string };
  dns?: { zone: string; rfc2136?: { server: string; keyFile: string }; serve?: { listen: string } };
  uri: string;
  storagePath?: string;
  network: ChosenNetwork;
  image: ChosenImage;
  /** For bundles. */
  mirror?: string;
  pool: { cpus: number; memory: string; sshKeys?: string[] };
}

/** By the path of the key that each stands above. */
const COMMENTS: Record<string, string> = {
  name: 'Marks everything that this installation owns. It cannot change.',
  'cluster.kubeconfig': 'Its own service account. After an upgrade, run "drover init --account-only".',
  'cluster.endpoint': 'The API server as workers reach it.',
  'cluster.version': 'Raising it upgrades the cluster, one minor version at a time.',
  'cluster.podCIDRs': "The pods' and Services' ranges cannot change once the cluster is made.",
  controlPlane: 'drover makes and runs the cluster. Taking this section out never removes it.',
  'controlPlane.address': "The API's endpoint, on port 6443. It cannot change.",
  'controlPlane.replicas': 'How many members there are: 1, 3 or 5.',
  components: 'The pod network. kubeadm itself applies kube-proxy and CoreDNS.',
  'dns.rfc2136': "Workers' names are kept in this zone by signed updates.",
  'dns.serve': 'drover answers for this zone while it runs. "drover doctor" prints what your resolver needs.',
  'networks.lan': 'Workers get fixed addresses from the ranges. Keep DHCP and other machines out of them.',
  'networks.private':
    'drover makes this network. Its machines can reach out, and only this host can reach them.',
  'images.base': 'Changing the image replaces the workers, one at a time.',
  [`pools.${POOL}.replicas`]: `The size at first. "drover scale ${POOL} N" changes it.`,
};

export function configText(choices: InitChoices, schemaUrl: string): string {
  const { name, cluster, controlPlane, dns, uri, storagePath, network, image, mirror, pool } = choices;
  const { subnet, range, gateway, nameservers, ipv6 } = network;
  const isNat = network.kind === 'nat';
  const attached = {
    [network.kind]: isNat || network.name,
    [familyOf(subnet)]: { subnet, ranges: [range], gateway },
    ...(ipv6 && { ipv6: { subnet: ipv6.subnet, ranges: [ipv6.range], gateway: ipv6.gateway } }),
    nameservers,
  };
  const document = new Document({
    name,
    cluster,
    // A copy of the keys, or YAML would make the pool's an alias of these.
    controlPlane: controlPlane && { ...controlPlane, dnsName: dns && 'api', sshKeys: pool.sshKeys?.slice() },
    components: controlPlane && cluster.join === 'kubeadm' ? { flannel: { enable: true } } : undefined,
    dns,
    hosts: uri === DEFAULT_URI && !storagePath ? undefined : { local: { uri, storagePath } },
    networks: { [isNat ? 'private' : 'lan']: attached },
    images: { base: image },
    site: mirror && { bundle: { mirror } },
    pools: { [POOL]: { replicas: 0, ...pool } },
  });
  visit(document, {
    Seq(_key, list) {
      list.flow = list.items.every((item) => !String(item).includes(' '));
    },
  });
  for (const [path, comment] of Object.entries(COMMENTS)) annotate(document, path.split('.'), comment);
  document.commentBefore = ` yaml-language-server: $schema=${schemaUrl}\n ${SIGNATURE}`;
  return document.toString({ lineWidth: 0, flowCollectionPadding: false });
}

function annotate(document: Document, path: string[], comment: string): void {
  const parent = document.getIn(path.slice(0, -1), true);
  for (const { key } of isMap(parent) ? parent.items : []) {
    if (isScalar(key) && key.value === path.at(-1)) key.commentBefore = ` ${comment}`;
  }
}
