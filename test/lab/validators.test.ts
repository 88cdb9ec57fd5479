// Every combination of join method, flavor and install, bare and with every setting, before the real validators.
import '../../lab/sandbox/enter.ts';
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import t from 'tap';
import { attempt, ignitionValidate, run, scratch } from '../../lab/lab.ts';
import { cloudInitSchema } from '../../lab/prepare/tools/cloud-init.ts';
import { renderSeed } from '../../src/guest/render.ts';
import { issue } from '../support/certificates.ts';
import { configWith, firstBoot, SPECIAL_CHARACTERS } from '../support/configs/first-boot.ts';
import { ignitionOverrides, MOUNTS } from '../support/configs/ignition.ts';
import { AUDIT_POLICY, memberBoot, STARTS } from '../support/configs/members.ts';

const ca = issue(scratch(), 'ca');
const login = { username: 'mé', passwordFile: 'password' };
const annotated = `${SPECIAL_CHARACTERS}\u2028\n`;
const SNIPPETS = {
  'cloud-init': 'packages: [nfs-common]\nwrite_files: [{path: /a, permissions: 0644}]\nruncmd: [[sleep, 1]]',
  'fedora-coreos': 'variant: fcos\nversion: 1.4.0\nstorage: {files: [{path: /etc/a, mode: 0644}]}',
  flatcar: 'storage: {files: [{path: /etc/a, filesystem: root, contents: {inline: a}}]}',
};

function everything(flavor) {
  return {
    files: { password: SPECIAL_CHARACTERS, 'ca.pem': ca.cert, snippet: SNIPPETS[flavor] },
    network: { mtu: 9000 },
    site: {
      proxy: { http: 'http://proxy:3128', ...login },
      trustedCAs: ['ca.pem'],
      ntpServers: ['192.0.2.1'],
      registries: {
        'docker.io': { mirrors: ['https://nas:5000'] },
        'nas:5000': { ...login, caFile: 'ca.pem' },
      },
      kubelet: { maxPods: 200 },
    },
    pool: {
      sshKeys: [`ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA ${SPECIAL_CHARACTERS}`],
      labels: { tier: 'no', rack: '010' },
      taints: ['a=b:NoSchedule'],
      snippets: ['snippet'],
      beforeJoin: [['printf', '%s', annotated]],
      afterJoin: ['true'],
      dataDisks: { data: { size: '1GiB', mount: `/mnt/${SPECIAL_CHARACTERS}` } },
      shares: { media: { source: '/srv/media', mount: '/mnt/media' } },
    },
  };
}

/** As cloud-init's own YAML parser reads it. */
async function readByPython(file) {
  const script =
    'import json, sys, yaml; print(json.dumps(yaml.safe_load(open(sys.argv[1], encoding="utf-8"))))';
  return JSON.parse(await run('/usr/bin/python3', ['-c', script, file]));
}

/** Each file that a seed puts on the guest, by path. */
async function filesOf(seed, folder): Promise<Map<string, string>> {
  if (seed['user-data']) {
    const { write_files } = await readByPython(join(folder, 'user-data'));
    return new Map(
      write_files.map(({ path, content = '', encoding }) => [
        path,
        Buffer.from(content, encoding ? 'base64' : 'utf8').toString(),
      ]),
    );
  }
  const { storage, systemd } = JSON.parse(seed['config.ign']);
  const files = new Map();
  for (const { path, contents: { source = 'data:,', compression = '' } = {} } of storage.files) {
    const bytes = Buffer.from(await (await fetch(source)).arrayBuffer());
    files.set(path, (compression ? gunzipSync(bytes) : bytes).toString());
  }
  for (const { name, contents, dropins = [] } of systemd.units) {
    if (contents) files.set(`/etc/systemd/system/${name}`, contents);
    for (const each of dropins) files.set(`/etc/systemd/system/${name}.d/${each.name}`, each.contents);
  }
  return files;
}

function put(root, path, content, mode = 0o644) {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), content, { mode });
  return join(root, path);
}

/** Stands for the image: systemd's targets, and the units and programs that first boot finds or installs. */
function verifyUnits(root, paths) {
  cpSync('/lib/systemd/system', join(root, 'lib/systemd/system'), {
    recursive: true,
    filter: (path) => /(system|\.target|\.slice)$/.test(path),
    dereference: true,
  });
  for (const name of ['sh', 'env', 'true', 'mkdir', 'kubelet', 'podman', 'docker', 'containerd'])
    for (const bin of ['bin', 'usr/bin', 'opt/bin']) put(root, `${bin}/${name}`, '', 0o755);
  for (const name of ['containerd', 'docker', 'kubelet', 'k3s-agent', 'rke2-agent', 'k3s', 'rke2-server'])
    put(root, `lib/systemd/system/${name}.service`, '[Service]\nExecStart=/bin/true\n');
  const early = '[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/bin/true\n';
  put(root, 'lib/systemd/system/systemd-fsck@.service', early);
  const units = paths.flatMap(
    (path) => /^\/etc\/systemd\/system\/([^/]+\.(?:service|mount|swap))/.exec(path)?.[1] ?? [],
  );
  return attempt('systemd-analyze', ['verify', `--root=${root}`, '--man=no', ...new Set(units)]);
}

let count = 0;
async function validate(t, overrides, { seed, guest } = firstBoot(overrides)) {
  const folder = scratch(`case-${++count}`);
  for (const [name, content] of Object.entries(seed)) put(folder, name, content);
  const passes = (what, { code, stdout, stderr }) => t.equal(code, 0, what, { stdout, stderr });
  if (seed['user-data']) passes('cloud-init schema', await cloudInitSchema(join(folder, 'user-data')));
  else
    t.has(
      await attempt(ignitionValidate, [join(folder, 'config.ign')]),
      { code: 0, stdout: '' },
      'ignition-validate',
    );

  const root = join(folder, 'root');
  const files = await filesOf(seed, folder);
  for (const [path, content] of files) put(root, path, content);
  const paths = [...files.keys()];
  const scripts = paths.filter((path) => path.endsWith('.sh')).map((path) => join(root, path));
  // SC2016 is a `$` within single quotes, which is how a user's text is kept as it is.
  // SC2043 is a loop over a list that has one item for this join method.
  passes(
    `shellcheck of ${scripts.length} scripts`,
    await attempt('shellcheck', ['--exclude=SC2016,SC2043', ...scripts]),
  );
  // It only warns of a setting that it does not know.
  const { code, stderr } = await verifyUnits(root, paths);
  t.same({ code, stderr }, { code: 0, stderr: '' }, 'systemd-analyze verify');
  if (overrides.cluster.join === 'kubeadm') {
    // It looks for the files that the config names, and /etc is private to the sandbox.
    cpSync(join(root, 'etc/drover'), '/etc/drover', { recursive: true });
    const config = `/etc/drover/kubeadm/${guest.member ? 'init' : 'join'}.yaml`;
    passes('kubeadm config validate', await attempt('kubeadm', ['config', 'validate', '--config', config]));
  }
  if (overrides.pool?.beforeJoin) {
    const { stdout } = await attempt('sh', [join(root, 'etc/drover/commands/before-join-1')]);
    t.equal(stdout, annotated, "a user's text arrives unchanged");
  }
}

for (const join of ['kubelet', 'kubeadm', 'k3s', 'rke2']) {
  for (const flavor of Object.keys(SNIPPETS)) {
    for (const install of ['bundle', 'packages', 'preinstalled']) {
      const bare = { cluster: { join }, image: { flavor, install } };
      await t.test(`${join}, ${flavor}, ${install}`, async (t) => {
        if (join === 'kubeadm' && flavor !== 'cloud-init' && install !== 'bundle')
          return t.throws(() => configWith(bare), { message: /kubeadm needs a cloud-init image/ });
        await validate(t, bare);
        await validate(t, { ...bare, ...everything(flavor) });
      });
    }
  }
}

for (const [join, flavor] of [
  ['kubeadm', 'cloud-init'],
  ['k3s', 'flatcar'],
  ['kubelet', 'fedora-coreos'],
  ['rke2', 'cloud-init'],
]) {
  await t.test(`${join}, ${flavor}, as a standby on a DHCP network`, async (t) => {
    const network = {
      ipv4: 'dhcp',
      ipv6: undefined,
      searchDomains: ['lan'],
      routes: [{ to: '10.9.0.0/16', via: '192.0.2.9' }],
    };
    const overrides = { cluster: { join }, image: { flavor, install: 'bundle' }, network };
    const guest = { ...firstBoot(overrides).guest, standby: true };
    await validate(t, overrides, { guest, seed: renderSeed(guest) });
  });
}

/** All that a member takes beyond `everything`'s site. */
function everythingForMembers(join, flavor) {
  const { pool, files, ...shared } = everything(flavor);
  const { sshKeys, labels, taints, snippets } = pool;
  const args = { v: 2 };
  const apiServer = {
    args,
    sans: ['api.example'],
    oidc: { issuer: 'https://id.example', clientId: SPECIAL_CHARACTERS, caFile: 'ca.pem' },
    auditPolicyFile: 'audit.yaml',
    allowFrom: ['198.51.100.0/24', '2001:db8:1::/48'],
  };
  const server = { k3s: { 'protect-kernel-defaults': true }, rke2: { profile: 'cis' } }[join];
  return {
    ...shared,
    files: { ...files, 'audit.yaml': AUDIT_POLICY },
    controlPlane: {
      sshKeys,
      labels,
      taints,
      snippets,
      apiServer,
      server,
      etcd: { args: { 'log-level': 'warn' } },
    },
  };
}

// Each start in each format. The starts take turns with the installs, and with being bare.
for (const join of ['kubeadm', 'k3s', 'rke2']) {
  for (const flavors of [['cloud-init'], ['fedora-coreos', 'flatcar']]) {
    for (const [turn, start] of STARTS.entries()) {
      const flavor = flavors[turn % flavors.length];
      const onlyBundles = join === 'kubeadm' && flavor !== 'cloud-init';
      const install = onlyBundles ? 'bundle' : ['bundle', 'packages', 'preinstalled'][turn % 3];
      const more = start === 'new' || start === 'existing' ? everythingForMembers(join, flavor) : {};
      const overrides = { cluster: { join }, image: { flavor, install }, ...more };
      await t.test(`a member: ${join}, ${flavor}, ${install}, ${start}`, (t) =>
        validate(t, overrides, memberBoot(overrides, { start })),
      );
    }
  }
  const ipv6 = { cluster: { join }, network: { ipv4: undefined }, controlPlane: { address: '2001:db8::10' } };
  await t.test(`a member: ${join}, with only IPv6`, (t) => validate(t, ipv6, memberBoot(ipv6)));
}

await t.test('kubeadm before v1beta4', async (t) => {
  for (const install of ['bundle', 'packages'])
    await validate(t, { cluster: { join: 'kubeadm', version: 'v1.30.2' }, image: { install } });
});

await t.test("Butane's with_mount_unit", (t) =>
  validate(t, ignitionOverrides({ 'a.bu': MOUNTS }, { cluster: { join: 'kubelet' } })),
);

await t.test("cloud-init runs a snippet's numbered commands in the order of their numbers", async (t) => {
  const files = { a: 'snap: {commands: {10: ten, 00: zero}}', b: 'snap: {commands: {2: two}}' };
  const { seed } = firstBoot({ files, pool: { snippets: ['a', 'b'] } });
  // As its snap module sorts them.
  const script =
    'import sys, yaml; print(*(v for _, v in sorted(yaml.safe_load(sys.stdin)["snap"]["commands"].items())))';
  t.equal(await run('/usr/bin/python3', ['-c', script], { input: seed['user-data'] }), 'zero two ten');
});

await t.test('each validator refuses what is wrong', async (t) => {
  const root = scratch('wrong');
  const unit = '/etc/systemd/system/a.service';
  put(root, unit, '[Service]\nExecStart=/bin/true\nEnviroment=a\n');
  t.match((await verifyUnits(root, [unit])).stderr, 'Enviroment');
  t.match(await cloudInitSchema(put(root, 'user-data', '#cloud-config\nruncmd: 1\n')), {
    code: 1,
    stderr: /runcmd/,
  });
});
