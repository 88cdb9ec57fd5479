import { z } from 'zod';
import { SECOND } from '../../../common/units.ts';
import { GUARDED_KINDS } from '../../../model/ports/components.ts';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

const repository = v.parsed('an https://, http:// or oci:// URL with no user, password or query', (input) =>
  /^(https?|oci):\/\/[\w.:[\]-]+(\/[\w.:/~+-]*)?$/i.test(input)
    ? input.replace(/^\w+/, (scheme) => scheme.toLowerCase()).replace(/\/$/, '')
    : undefined,
);

const version = z
  .string('a version in full, such as 1.2.0')
  .regex(/^v?\d+\.\d+\.\d+([+-][\w.+-]+)?$/, 'a version in full, such as 1.2.0');

const enable = key(
  z.boolean().prefault(true),
  'inPlace',
  'If false, drover stops managing this component, and leaves it running.',
);
const values = key(
  z.record(z.string(), z.unknown()).prefault({}),
  'inPlace',
  'Values that are merged over those that drover works out.',
);
const valuesFiles = key(
  z.array(v.text).prefault([]),
  'inPlace',
  'Files of values, which `values` overrides. Put secrets here.',
);

const chart = z.strictObject({
  enable,
  repository: key(
    repository.optional(),
    'inPlace',
    "The chart's repository, or a mirror of its official one.",
  ),
  chart: key(v.libvirtName.optional(), 'inPlace', "The chart's name in that repository."),
  version: key(version.optional(), 'inPlace', "The chart's version."),
  archive: key(
    v.text.optional(),
    'inPlace',
    'A file with the packaged chart. Use this instead of repository, chart and version.',
  ),
  namespace: key(v.namespace.optional(), 'inPlace', 'The namespace that the chart is installed in.'),
  release: key(v.shortName.optional(), 'inPlace', "The Helm release's name."),
  values,
  valuesFiles,
});

const kubeProxy = z.strictObject({
  enable,
  version: key(
    v.kubernetesVersion.optional(),
    'inPlace',
    "kube-proxy's version. Default: cluster.version, or the API server's.",
  ),
  image: key(v.text.prefault('registry.k8s.io/kube-proxy'), 'inPlace', "kube-proxy's image, without a tag."),
  values,
  valuesFiles,
});

/** Each takes the keys of an entry in `charts`, which the reference lists once. */
const knownChart = <T extends z.ZodType>(schema: T, what: string): z.ZodOptional<T> =>
  key(schema.optional(), 'inPlace', `${what} It takes the keys of \`components.charts.NAME\`.`).meta({
    brief: true,
  });

export const components = z.strictObject({
  enable: key(z.boolean().prefault(true), 'inPlace', 'If false, drover stops managing all components.'),
  helm: key(
    v.text.prefault('helm'),
    'inPlace',
    'The helm program: a name on the PATH, or a path. Without this key, drover fetches Helm if the PATH has none.',
  ),
  timeout: key(
    v.duration(5 * SECOND).prefault('5m'),
    'inPlace',
    'How long an upgrade may take to become ready before drover rolls it back.',
  ),
  kubeProxy: key(
    kubeProxy.optional(),
    'inPlace',
    "kube-proxy, from drover's own manifest. Its values are a KubeProxyConfiguration's.",
  ),
  coredns: knownChart(chart, 'CoreDNS.'),
  metricsServer: knownChart(chart, 'metrics-server.'),
  flannel: knownChart(chart, 'The flannel network plugin.'),
  calico: knownChart(
    chart.extend({ crdsArchive: v.text.optional() }),
    "The Calico network plugin; `crdsArchive` is its CRDs' packaged chart.",
  ),
  cilium: knownChart(chart, 'The Cilium network plugin.'),
  charts: key(z.record(v.shortName, chart).prefault({}), 'inPlace', 'Any other charts.'),
  manifests: key(z.array(v.text).prefault([]), 'inPlace', 'Files and folders of YAML to apply.'),
  prune: key(
    z.array(v.oneOf(...GUARDED_KINDS)).prefault([]),
    'inPlace',
    `drover deletes an object of these kinds only if you list its kind here: ${GUARDED_KINDS.join(', ')}.`,
  ),
});

const account = z.strictObject({
  clusterRole: key(v.text, 'inPlace', 'The ClusterRole that the account gets, such as view or edit.'),
  namespaces: key(
    z.array(v.namespace).min(1).optional(),
    'inPlace',
    'The namespaces in which the account has that role. Default: the whole cluster.',
  ),
});

export const access = z.strictObject({
  prometheus: key(
    z
      .strictObject({
        enable: key(z.boolean().prefault(true), 'inPlace', 'If false, drover revokes the account.'),
      })
      .optional(),
    'inPlace',
    'A read-only account for discovery and scraping.',
  ),
  accounts: key(
    z.record(v.shortName, account).prefault({}),
    'inPlace',
    'Accounts for CI and people. If you remove one, drover revokes it.',
  ),
});
