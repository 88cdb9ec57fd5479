import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import t from 'tap';
import { parse } from 'yaml';
import { MINUTE } from '../../src/common/units.ts';
import { catalogEntries } from '../../src/components/catalog/catalog.ts';
import { KNOWN_CHARTS } from '../../src/config/files/components.ts';
import { guestCluster } from '../../src/guest/guest.ts';
import { AutoscalerHarness } from '../support/autoscaler-harness.ts';
import { configWith } from '../support/configs/first-boot.ts';

const STACKS = {
  ipv4: { podCIDRs: ['10.244.0.0/16'], serviceCIDRs: ['10.96.0.0/12'] },
  ipv6: { podCIDRs: ['fd00:1::/56'], serviceCIDRs: ['fd00:2::/112'], server: 'https://[2001:db8::1]:6443' },
  dual: { podCIDRs: ['10.244.0.0/16', 'fd00:1::/56'], serviceCIDRs: ['10.96.0.0/12', 'fd00:2::/112'] },
};
const SILENT = { podCIDRs: [], serviceCIDRs: [] };
const LOOPBACK = { server: 'https://127.0.0.1:6443' };
const AUTOSCALED = { pool: { autoscale: { max: 2 } } };

const KUBEADM_RESOURCES = { limits: { memory: '170Mi' }, requests: { cpu: '100m', memory: '70Mi' } };
const running = (image = 'registry.k8s.io/coredns/coredns:v1.12.1', annotations = {}) => ({
  metadata: { annotations },
  spec: { template: { spec: { containers: [{ name: 'coredns', image, resources: KUBEADM_RESOURCES }] } } },
});

function given(
  components,
  {
    cluster = {},
    facts = {},
    hasKubeProxy = false,
    files = {},
    pool = {},
    corednsDeployment = undefined,
  } = {},
) {
  const config = configWith({ cluster, files, pool, top: { components } });
  const said = {
    version: 'v1.34.3',
    server: 'https://192.0.2.1:6443',
    dns: [],
    domain: null,
    ...STACKS.ipv4,
    ...facts,
  };
  const entries = catalogEntries(config, { facts: said, hasKubeProxy, corednsDeployment });
  return { entries, kubeletDns: guestCluster(config, said).dns };
}

const one = (name, context?, settings = {}) => given({ [name]: settings }, context).entries[0].component;
const read = (path) => readFileSync(new URL(path, import.meta.url), 'utf8');

const isText = (value) => typeof value === 'string';
const KUBERNETES_TYPES = {
  quantities: (value) => Object.values(value).every((each) => each === null || isText(each)),
  labels: (value) => !Array.isArray(value) && Object.values(value).every(isText),
  tolerations: (list) =>
    list
      .flatMap(Object.entries)
      .every(([key, value]) => /^(key|operator|value|effect)$/.test(key) && isText(value)),
};

/** The paths in `value` that `keys` lacks, or has with another type. */
function unknownKeys(value, keys, path = '') {
  const types = keys[path]?.split('|');
  const fits = (type) =>
    KUBERNETES_TYPES[type]?.(value) ?? [typeof value, JSON.stringify(value)].includes(type);
  if (types) return types.some(fits) ? [] : [path];
  if (typeof value !== 'object' || value === null) return [path];
  if (path && Object.keys(value).length === 0) return [path];
  return Object.entries(value).flatMap(([key, inner]) =>
    unknownKeys(inner, keys, Array.isArray(value) ? `${path}[]` : `${path}${path && '.'}${key}`),
  );
}

for (const name of KNOWN_CHARTS) {
  t.test(`every value given to ${name} is one that its pinned chart takes`, async (t) => {
    const { chart, version, sources } = parse(read(`../fixtures/chart-keys/${name}.yaml`));
    const keys = Object.assign({}, ...sources.map((source) => source.keys));
    t.has(one(name).source, { chart, version }, 'the list is of the pinned version');
    t.match(read('../../docs/guides/components.md'), `\`${chart}\` ${version}`, 'the docs name it');
    for (const [stack, facts] of Object.entries(STACKS)) {
      const found = ['kubelet', 'kubeadm', 'k3s', 'rke2'].flatMap((join) =>
        [true, false].flatMap((hasKubeProxy) => {
          const dns = stack === 'dual' && hasKubeProxy ? ['10.96.0.10', 'fd00:2::a'] : undefined;
          return unknownKeys(
            one(name, {
              cluster: { join, dns },
              facts,
              hasKubeProxy,
              ...(hasKubeProxy && { ...AUTOSCALED, corednsDeployment: running() }),
            }).values,
            keys,
          );
        }),
      );
      t.same(found, [], stack);
    }
  });
}

t.test('that check finds a misspelt key, a wrong type and a wrong word', async (t) => {
  const keys = { 'a.b': 'number', 'c[].d': '"x"|"y"', e: 'labels' };
  t.same(unknownKeys({ a: { b: 1 }, c: [{ d: 'y' }], e: { f: 'g' } }, keys), []);
  t.same(unknownKeys({ a: { B: 1, b: '1' }, c: [{ d: 'z' }], e: { f: 1 }, h: {} }, keys), [
    'a.B',
    'a.b',
    'c[].d',
    'e',
    'h',
  ]);
});

t.test('each network plugin gets the pod ranges of every family', async (t) => {
  const at = (name, stack) => one(name, { facts: STACKS[stack] }).values;
  t.same(at('flannel', 'dual'), { podCidr: '10.244.0.0/16', podCidrv6: 'fd00:1::/56' });
  t.same(at('flannel', 'ipv6'), { podCidr: '', podCidrv6: 'fd00:1::/56' });
  t.same(
    at('calico', 'dual').installation.calicoNetwork.ipPools.map(({ cidr }) => cidr),
    STACKS.dual.podCIDRs,
  );
  t.notOk(at('calico', 'ipv6').installation.calicoNetwork.nodeAddressAutodetectionV4);
  t.same(at('cilium', 'dual').ipam.operator, {
    clusterPoolIPv4PodCIDRList: ['10.244.0.0/16'],
    clusterPoolIPv6PodCIDRList: ['fd00:1::/56'],
    clusterPoolIPv6MaskSize: 72,
  });
  t.has(at('cilium', 'ipv6'), {
    ipv4: { enabled: false },
    underlayProtocol: 'ipv6',
    k8sServiceHost: '2001:db8::1',
  });
  t.equal(one('flannel', { cluster: { podCIDRs: ['10.1.0.0/16'] } }).values.podCidr, '10.1.0.0/16');
  t.same(one('flannel').namespaceLabels, { 'pod-security.kubernetes.io/enforce': 'privileged' });
});

t.test("CoreDNS's Service has the address that kubelets get, before it is installed and after", async (t) => {
  const cases = [
    [{}, {}, '10.96.0.10'],
    [{ facts: STACKS.ipv6 }, {}, 'fd00:2::a'],
    [{ facts: STACKS.dual }, {}, '10.96.0.10'],
    [{ cluster: { serviceCIDRs: ['10.43.7.7/16'] } }, {}, '10.43.0.10'],
    [{ cluster: { dns: ['10.96.0.53'] }, facts: SILENT }, {}, '10.96.0.53'],
    [{ facts: { dns: ['10.96.0.2'] } }, {}, '10.96.0.2'],
    [{ facts: SILENT }, { values: { service: { clusterIP: '10.96.0.99' } } }, '10.96.0.99'],
  ];
  for (const [context, coredns, address] of cases) {
    const before = given({ coredns }, context);
    t.same([before.entries[0].component.values.service.clusterIP, before.kubeletDns], [address, [address]]);
    t.same(given({ coredns }, { ...context, facts: { ...context.facts, dns: [address] } }), before);
  }
  t.same(given({ coredns: { enable: false } }).kubeletDns, [], 'no address is made up without it');
  const dns = ['169.254.20.10', 'fd00:2::a', '10.96.0.10', '10.96.0.11'];
  t.same(one('coredns', { cluster: { dns }, facts: STACKS.dual }).values.service.clusterIPs, dns.slice(1, 3));
});

t.test('the Corefile has the cluster domain', async (t) => {
  const zones = (context) =>
    one('coredns', context).values.servers[0].plugins.find(({ name }) => name === 'kubernetes').parameters;
  t.match(zones({}), /^cluster\.local /);
  t.match(zones({ facts: { domain: 'said.test' } }), /^said\.test /);
  t.match(zones({ facts: { domain: 'said.test' }, cluster: { domain: 'set.test' } }), /^set\.test /);
});

t.test('an adopted CoreDNS keeps its image and resources', async (t) => {
  const values = (corednsDeployment, values = {}) => one('coredns', { corednsDeployment }, { values }).values;
  const before = values(running());
  t.same(before.image, { repository: 'registry.k8s.io/coredns/coredns', tag: 'v1.12.1' });
  t.strictSame(before.resources, { ...KUBEADM_RESOURCES, limits: { cpu: null, memory: '170Mi' } });
  const released = { 'meta.helm.sh/release-name': 'coredns' };
  t.strictSame(values(running('edited:1', { ...released, ...before.deployment.annotations })), before);
  t.strictSame(
    values(running('coredns/coredns:1.13.1', released)),
    values(undefined),
    'unless a chart made it',
  );
  t.same(values(running('nas:5000/coredns:v1@sha256:ab')).image, {
    repository: 'nas:5000/coredns',
    tag: 'v1@sha256:ab',
  });
  t.same(values(running('nas:5000/coredns')).image, { repository: 'nas:5000/coredns', tag: 'latest' });
  t.same(values(running(), { image: { tag: 'v2' } }).image, { ...before.image, tag: 'v2' });
  t.same(values(running(), { image: { repository: 'mine' } }).image, { repository: 'mine' });
});

t.test("an add-on's pods do not keep an autoscaled pool from zero", async (t) => {
  const [metrics, dns, cilium, calico] = ['metricsServer', 'coredns', 'cilium', 'calico'].map(
    (name) => one(name, AUTOSCALED).values,
  );
  t.same([cilium.operator.replicas, one('cilium').values.operator.replicas], [1, undefined]);
  const controlPlane = 'node-role.kubernetes.io/control-plane';
  /** The two operators' charts tolerate the control plane by default. */
  const sizeWith = ({
    podAnnotations: annotations,
    tolerations = [{ key: controlPlane, operator: 'Exists' }],
  }) => {
    const harness = new AutoscalerHarness({
      w: { replicas: 1, autoscale: { max: 2 } },
      control: { replicas: 1, taints: [`${controlPlane}:NoSchedule`] },
    });
    const [nodeName] = harness.nodes.keys();
    const volumes = [{ name: 'tmp', emptyDir: {} }];
    harness.add('add-on', 1, {
      nodeName,
      tolerations,
      volumes,
      metadata: { namespace: 'kube-system', annotations },
    });
    for (const wait of [0, 10 * MINUTE]) harness.decide(wait);
    return harness.size();
  };
  t.same(
    [{ tolerations: [], ...metrics }, { tolerations: [], ...dns }, cilium.operator, calico, {}].map(sizeWith),
    [0, 0, 0, 0, 1],
  );
});

t.test('Cilium replaces kube-proxy only where there is none', async (t) => {
  const api = { k8sServiceHost: 'api.test', k8sServicePort: '443' };
  const cluster = { endpoint: 'https://api.test' };
  t.has(one('cilium', { cluster }).values, { kubeProxyReplacement: true, ...api });
  for (const { values } of [
    one('cilium', { hasKubeProxy: true, facts: LOOPBACK }),
    one('cilium', { cluster: { join: 'k3s' } }),
    one('cilium', { cluster: { join: 'rke2' } }),
    given({ cilium: {}, kubeProxy: {} }).entries[1].component,
    one('cilium', {}, { values: { kubeProxyReplacement: false } }),
  ])
    t.strictSame([values.kubeProxyReplacement, values.k8sServiceHost], [false, undefined]);
  t.has(
    one('cilium', { cluster, hasKubeProxy: true }, { values: { kubeProxyReplacement: 'true' } }).values,
    api,
  );
});

t.test('what cannot be worked out waits, and names the key to set', async (t) => {
  for (const name of ['flannel', 'calico', 'cilium', 'kubeProxy'])
    t.match(one(name, { facts: SILENT }).waiting, 'set cluster.podCIDRs', name);
  t.match(one('flannel', { cluster: { podCIDRs: ['10.1.0.0/16', '10.2.0.0/16'] } }).waiting, 'one pod range');
  t.match(one('coredns', { facts: SILENT }).waiting, 'set cluster.serviceCIDRs');
  t.match(
    one('coredns', { facts: { dns: ['169.254.20.10'] } }).waiting,
    /169.254.20.10, outside .* set cluster.dns/,
  );
  for (const server of ['https://127.0.0.1:6443', 'https://LOCALHOST', 'https://[::1]:6443'])
    for (const name of ['kubeProxy', 'cilium'])
      t.match(one(name, { facts: { server } }).waiting, 'set cluster.endpoint');
  t.equal(one('kubeProxy', { cluster: { endpoint: LOOPBACK.server } }).kind, 'objects', 'unless it is meant');
  t.equal(one('calico', { facts: LOOPBACK }).values.kubernetesServiceEndpoint, undefined);
});

t.test("Calico's CRDs come first from 3.32, from where its chart does", async (t) => {
  const repository = 'oci://mirror.test/charts';
  t.same(one('calico', {}, { repository, version: '3.40.0' }).crds, {
    repository,
    chart: 'crd.projectcalico.org.v1',
    version: '3.40.0',
  });
  t.equal(one('calico', {}, { version: 'v3.32.0' }).crds.version, 'v3.32.0');
  t.equal(one('calico', {}, { version: 'v3.31.9' }).crds, undefined);
  const files = { 'a.tgz': gzipSync('a'), 'b.tgz': gzipSync('b') };
  t.equal(one('calico', { files }, { archive: 'a.tgz' }).crds, undefined);
  t.match(one('calico', { files }, { archive: 'a.tgz', crdsArchive: 'b.tgz' }), {
    source: { archive: /a.tgz$/ },
    crds: { archive: /b.tgz$/ },
  });
});

t.test("the user's settings win", async (t) => {
  const component = one(
    'coredns',
    {},
    { namespace: 'dns', release: 'mine', values: { service: { name: 'x' } } },
  );
  t.has(component, {
    namespace: 'dns',
    release: 'mine',
    values: { service: { name: 'x', clusterIP: '10.96.0.10' } },
  });
  const method = { interface: 'eth1' };
  const values = { installation: { calicoNetwork: { nodeAddressAutodetectionV4: method } } };
  t.same(one('calico', {}, { values }).values.installation.calicoNetwork.nodeAddressAutodetectionV4, method);
});

t.test('other charts take their name for the rest, and manifests come last', async (t) => {
  const source = { repository: 'https://charts.test', version: '1.0.0' };
  const files = { 'a.yaml': 'apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n' };
  const { entries } = given(
    {
      manifests: ['a.yaml'],
      prune: ['Namespace'],
      charts: { web: source },
      coredns: {},
      flannel: {},
      kubeProxy: {},
    },
    { files },
  );
  t.same(
    entries.map(({ name }) => name),
    ['kubeProxy', 'flannel', 'coredns', 'web', 'manifests'],
  );
  t.has(entries[3].component, { release: 'web', namespace: 'web', source: { ...source, chart: 'web' } });
  t.has(entries[4].component, { prune: ['Namespace'], objects: [{ object: { kind: 'Namespace' } }] });
});

t.test('another network plugin is a rival, and the same one is not', async (t) => {
  const { detectors } = given({ cilium: {} }).entries[0];
  const whats = (rival) =>
    detectors.filter((sign) => Boolean(sign.conflicting) === rival).map(({ what }) => what);
  t.same(whats(false), ['Cilium']);
  t.has(whats(true), ['flannel', 'Calico']);
});

t.test(
  "kube-proxy has the cluster's version, ranges and real address, and rolls with its config",
  async (t) => {
    const parts = (context?, settings?) => {
      const [, , { data }, { spec }] = one('kubeProxy', context, settings).objects.map(
        ({ object }) => object,
      );
      return {
        config: parse(data['config.conf']),
        kubeconfig: parse(data['kubeconfig.conf']),
        ...spec.template,
      };
    };
    const dual = parts({
      facts: { ...STACKS.dual, version: 'v1.33.1+k3s1' },
      cluster: { endpoint: 'https://api.test:7443' },
    });
    t.equal(dual.config.clusterCIDR, '10.244.0.0/16,fd00:1::/56');
    t.equal(dual.kubeconfig.clusters[0].cluster.server, 'https://api.test:7443');
    t.equal(dual.spec.containers[0].image, 'registry.k8s.io/kube-proxy:v1.33.1');
    t.equal(parts({ facts: STACKS.ipv6 }).config.bindAddress, '::');
    t.equal(
      parts({}, { image: 'mirror.test/p', version: 'v1.32.0' }).spec.containers[0].image,
      'mirror.test/p:v1.32.0',
    );
    const changed = parts({}, { values: { mode: 'nftables' } });
    t.equal(changed.config.mode, 'nftables');
    t.notSame(changed.metadata.annotations, parts().metadata.annotations);
    t.same(parts({}, { values: { mode: 'iptables' } }).metadata.annotations, parts().metadata.annotations);
  },
);
