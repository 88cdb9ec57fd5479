import { z } from 'zod';
import { key } from '../key.ts';
import * as v from '../value-types.ts';

const login = {
  username: key(v.text.optional(), 'rolls', 'The user to log in as. It needs passwordFile.'),
  passwordFile: key(
    v.text.optional(),
    'inPlace',
    'A one-line file with the password. If you change it, only new workers get the new password.',
  ),
};

const proxy = z.strictObject({
  http: key(v.webUrl.optional(), 'rolls', 'The proxy for http:// downloads.'),
  https: key(v.webUrl.optional(), 'rolls', 'The proxy for https:// downloads. Default: the same.'),
  ...login,
  noProxy: key(
    z.array(v.noProxyEntry).prefault([]),
    'rolls',
    'More hosts to reach without the proxy. The cluster and the workers are always reached directly.',
  ),
});

const registry = z.strictObject({
  mirrors: key(
    z.array(v.webUrl).prefault([]),
    'rolls',
    'Mirrors to try, in order, before the registry itself.',
  ),
  rewrite: key(
    z.record(v.text, v.text).optional(),
    'rolls',
    "Patterns in an image's name, each with its replacement on the mirrors. Only for k3s and RKE2.",
  ),
  ...login,
  caFile: key(v.text.optional(), 'rolls', "The CA of the registry's certificate."),
  certFile: key(v.text.optional(), 'rolls', 'A client certificate, with keyFile.'),
  keyFile: key(v.text.optional(), 'inPlace', "The client certificate's key."),
  insecure: key(z.boolean().prefault(false), 'rolls', "Do not verify the registry's certificate."),
});

const packages = z.strictObject({
  repository: key(
    v.webUrl.optional(),
    'inPlace',
    "A mirror of the Kubernetes packages: the URL above `v1.34/deb/` and `v1.34/rpm/`. Default: the project's.",
  ),
  key: key(
    v.webUrl.optional(),
    'inPlace',
    "The URL of the repository's signing key. Default: the key that the repository publishes.",
  ),
  keyFile: key(
    v.text.optional(),
    'inPlace',
    'A file with that signing key, ASCII-armoured. Use this instead of key.',
  ),
  dockerRepository: key(
    v.webUrl.optional(),
    'inPlace',
    "Where RHEL and its rebuilds get containerd: the URL above `gpg` and `9/`. Default: Docker's, for CentOS.",
  ),
});

const pin = (program: string): z.ZodOptional<typeof v.programVersion> =>
  key(
    v.programVersion.optional(),
    'rolls',
    `The version of ${program}. Default: the one that drover pins for the Kubernetes version.`,
  );

const bundle = z.strictObject({
  mirror: key(
    v.urlOrFolder.optional(),
    'inPlace',
    'A URL or folder that holds each release file under the `<host>/<path>` of its original URL. Default: the original sites.',
  ),
  versions: key(
    z
      .strictObject({
        containerd: pin('containerd'),
        runc: pin('runc'),
        cni: pin('the CNI plugins'),
        crictl: pin('crictl'),
      })
      .prefault({}),
    'rolls',
    "The versions of the bundle's programs other than Kubernetes.",
  ),
});

/** Not `z.json()`, which refuses an integer that is kept as a bigint. */
function isJson(value: unknown): boolean {
  if (typeof value === 'object' && value !== null) return Object.values(value).every(isJson);
  return typeof value !== 'number' || Number.isFinite(value);
}

export const kubeletSettings = z
  .record(z.string(), z.unknown().refine(isJson, 'expected a finite number'))
  .prefault({});

/** Settings of the local environment that every worker shares: proxy, CAs, registries and mirrors. */
export const site = z.strictObject({
  proxy: key(proxy.optional(), 'rolls', 'An HTTP proxy for bundles, and for what workers download.'),
  trustedCAs: key(
    z.array(v.text).prefault([]),
    'rolls',
    "PEM files of more CAs for workers to trust, and for bundles' downloads.",
  ),
  registries: key(
    z.record(v.registryHost, registry).prefault({}),
    'rolls',
    'Container registries and their mirrors, by host.',
  ),
  sshKeys: key(z.array(v.sshKey).prefault([]), 'inPlace', 'Public keys for every worker and member.'),
  ntpServers: key(z.array(v.hostName).prefault([]), 'rolls', "Time servers. Default: the image's."),
  kubelet: key(kubeletSettings, 'rolls', 'Fields of KubeletConfiguration, for every pool.'),
  bundle: key(
    bundle.prefault({}),
    'inPlace',
    'The versions and the source of the files for `install: bundle`.',
  ),
  packages: key(packages.prefault({}), 'inPlace', 'Where `install: packages` downloads from.'),
  agentInstaller: key(
    v.webUrl.optional(),
    'inPlace',
    'A mirror of the k3s or RKE2 install script. Default: the official script.',
  ),
});
