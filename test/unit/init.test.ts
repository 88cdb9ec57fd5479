import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import t from 'tap';
import { parseConfig } from '../../src/config-loader/parse.ts';
import { upstreamReader } from '../../src/images/catalog/catalog.ts';
import { verifiedBytes } from '../../src/images/download/read-and-verify.ts';
import { configText } from '../../src/setup/init/config-text.ts';
import { joinFor } from '../../src/setup/init/detect-cluster.ts';
import { libvirtNetwork, resolversIn } from '../../src/setup/init/detect-host.ts';
import { chooseDns } from '../../src/setup/init/dns.ts';
import { chooseImage } from '../../src/setup/init/image.ts';
import { chooseNetwork } from '../../src/setup/init/network.ts';
import { checkCreatable, NewFiles } from '../../src/setup/init/new-files.ts';
import { Prompter } from '../../src/setup/init/prompter.ts';
import { readPublicKeys, UserFiles } from '../../src/setup/init/user-files.ts';
import { published, startImagePublishers } from '../support/fakes/image-publishers.ts';

const KEY = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA me@laptop';
const bridge = {
  kind: 'bridge',
  name: 'br0',
  device: 'br0',
  subnet: '192.0.2.0/24',
  gateway: '192.0.2.1',
  nameservers: [],
  taken: [],
  dhcp: null,
};
const nat = (end) =>
  libvirtNetwork(
    `<network><name>default</name><bridge name="virbr0"/><ip address="198.51.100.1" netmask="255.255.255.0">
     <dhcp><range start="198.51.100.2" end="${end}"/><host ip="198.51.100.250"/></dhcp></ip></network>`,
    [],
  );

/** With `typed`, it is on a terminal. */
function interview(flags, typed?) {
  const notes = [];
  const ask = typed && (async () => typed.shift() ?? null);
  return Object.assign(new Prompter({ flags, ask, note: (text) => notes.push(text) }), { notes });
}
const network = (asker, networks, nodes = []) =>
  chooseNetwork(asker, { local: true, networks }, { nodeAddresses: nodes, ranges: [] });

t.test('the join method follows the distribution', async (t) => {
  t.same(
    [
      joinFor('v1.34.3+k3s1', false),
      joinFor('v1.34.3+rke2r1', false),
      joinFor('v1.34.3', true),
      joinFor('v1.34.3+k0s', false),
    ],
    ['k3s', 'rke2', 'kubeadm', 'kubelet'],
  );
});

t.test('a proposed range avoids DHCP, reservations and Nodes', async (t) => {
  const nodes = ['198.51.100.210', '2001:db8::5', '192.0.2.9'];
  t.equal(
    (await network(interview({}), [nat('198.51.100.200')], nodes)).range,
    '198.51.100.211-198.51.100.249',
  );
  await t.rejects(network(interview({}), [nat('198.51.100.254')]), {
    message: /--range is needed.*virsh net-update default add .*end='198.51.100.128'/s,
  });
  const insisting = interview({ range: '198.51.100.200-198.51.100.220' });
  await network(insisting, [nat('198.51.100.254')], nodes);
  t.match(insisting.notes, [/in use: 198.51.100.210/, /overlaps 198.51.100.2-/]);
});

t.test('no range is guessed on a LAN, even through a libvirt network or by Enter', async (t) => {
  const through = libvirtNetwork(
    '<network><name>lan</name><forward mode="bridge"/><bridge name="br0"/></network>',
    [bridge],
  );
  await t.rejects(network(interview({ network: 'lan' }), [bridge, through]), {
    message: /--range is needed/,
  });
  await t.rejects(network(interview({}, ['', '', '', '']), [bridge]), { reason: 'Cancelled' });
  await t.rejects(network(interview({ network: 'br1' }), [bridge]), { message: /the host has: br0/ });
});

t.test('every missing flag is named at once', async (t) => {
  const missing = async (flags, networks) => {
    const [asker, files] = [interview(flags), new UserFiles({})];
    const steps = [
      () => network(asker, networks),
      () => chooseImage(asker, files, 'x86_64'),
      () => chooseDns(asker, files),
    ];
    return (await asker.all(...steps).catch((error) => error.message)).match(/^--[\w-]+/gm).join(' ');
  };
  const bare = { ...bridge, subnet: undefined, gateway: undefined };
  t.equal(
    await missing({ dnsKey: 'new' }, [bare]),
    '--subnet --gateway --range --image --dns-zone --dns-server',
  );
  t.equal(
    await missing({ dnsZone: 'a.test', dnsKey: 'new' }, [bare, { ...bare, name: 'br1' }]),
    '--network --range --image --dns-server',
  );
  t.equal(await missing({ gateway: 'x' }, [nat('198.51.100.200')]), '--gateway --image', 'a wrong one too');
});

t.test('an IPv6 network and awkward text make a valid config', async (t) => {
  const flags = {
    subnet: '2001:db8::/64',
    gateway: 'fe80::1',
    nameservers: '2001:db8::1',
    range: '2001:db8::10-2001:db8::20',
  };
  const choices = {
    name: '123',
    cluster: { kubeconfig: 'k', join: 'k3s' },
    uri: 'qemu:///session',
    network: await network(interview(flags), [bridge]),
    image: { source: '/a: b #c' },
    pool: { cpus: 1, memory: '2GiB', sshKeys: [KEY] },
  };
  const config = parseConfig(configText(choices, 'file:///schema.json'), '/drover.yaml');
  t.equal(config.name, '123');
  t.equal(config.networks.get('lan').ipv6.gateway, 'fe80::1');
  t.match(JSON.stringify(config.pools.get('general')), '"/a: b #c"');
});

t.test('an image by name', async (t) => {
  const makers = await startImagePublishers(t);
  const imageMirror = makers.url;
  const read = upstreamReader({ trustedCAs: [makers.ca.cert] });
  const pick = (asker, arch = 'x86_64') => chooseImage(asker, new UserFiles({}), arch, read);
  const choose = (flags, arch?) => pick(interview({ imageMirror, ...flags }), arch);
  const debian = `${imageMirror}/cloud.debian.org/images/cloud/trixie`;
  const dated = published(
    `${debian}/20261123-2671/debian-13-genericcloud-amd64-20261123-2671.qcow2`,
    'sha512',
  );

  await t.test('is looked up only when asked for or accepted', async (t) => {
    await t.rejects(choose({}), { message: /--image is needed.*\n.*debian, ubuntu, .*flatcar$/ });
    await t.rejects(choose({ image: `${debian}/a.qcow2` }), { message: /--image-checksum is needed/ });
    await t.rejects(choose({ image: 'ubunto' }), { reason: 'BadFlag', message: /the nearest is ubuntu$/ });
    t.same(makers.requests, []);
    t.match(await pick(interview({ imageMirror }, [''])), dated, 'Enter takes Debian, at a dated URL');
  });

  await t.test('can still be imported after its maker publishes a newer build', async (t) => {
    const { source, checksum } = await choose({ image: 'debian', imageMirror: makers.plainUrl });
    const content = 'debian-13-genericcloud-amd64-20261123-2671.qcow2';
    const folder = 'cloud.debian.org/images/cloud/trixie';
    makers.files.set(`${folder}/20261123-2671/${content}`, content);
    makers.files.set(`${folder}/latest/debian-13-genericcloud-amd64.qcow2`, 'a newer build');
    const reading = { progress() {}, signal: new AbortController().signal };
    t.equal(await text(verifiedBytes({ name: 'base', source, digest: checksum }, reading)), content);
  });

  await t.test('gets its flavor and user in the config', async (t) => {
    const lan = await network(interview({}), [nat('198.51.100.200')]);
    for (const [name, arch, expected] of [
      ['Debian', 'x86_64', 'cloud-init debian'],
      ['ubuntu', 'x86_64', 'cloud-init ubuntu'],
      ['rocky-9', 'x86_64', 'cloud-init rocky'],
      ['alma', 'aarch64', 'cloud-init almalinux'],
      ['fedora', 'x86_64', 'cloud-init fedora'],
      ['fedora-coreos', 'aarch64', 'fedora-coreos core'],
      ['flatcar', 'x86_64', 'flatcar core'],
    ]) {
      const choices = {
        name: 'home',
        cluster: { kubeconfig: 'k', join: 'k3s' },
        uri: 'qemu:///session',
        network: lan,
        image: await choose({ image: name }, arch),
        pool: { cpus: 1, memory: '2GiB', sshKeys: [KEY] },
      };
      const { images } = parseConfig(configText(choices, 'file:///schema.json'), '/drover.yaml');
      const { flavor, sshUser } = images.get('base');
      t.equal(`${flavor} ${sshUser}`, expected, `${name} on ${arch}`);
    }
  });

  await t.test('comes with a warning if it lacks a module', async (t) => {
    const asker = interview({ imageMirror, image: 'rocky' });
    await pick(asker);
    t.match(asker.notes, [/br_netfilter.*rocky-9/]);
  });

  await t.test('gives way to a file of that name, except for debian', async (t) => {
    const before = process.cwd();
    const dir = t.testdir({ ubuntu: '', debian: '' });
    process.chdir(dir);
    try {
      t.equal((await choose({ image: 'ubuntu' })).source, join(dir, 'ubuntu'));
      t.match(await choose({ image: 'debian' }), dated);
    } finally {
      process.chdir(before);
    }
  });

  await t.test('--debian-images gives a dated URL where the folder has one', async (t) => {
    const from = async (debianImages, arch?) => {
      const asker = interview({ image: 'debian', debianImages });
      return { ...(await pick(asker, arch)), notes: asker.notes.join() };
    };
    t.match(await from(`${debian}/latest/`), { ...dated, notes: /^$/ });
    t.match(await from(`${debian}/20261123-2671`), { ...dated, notes: /^$/ });
    const name = 'debian-12-genericcloud-arm64.qcow2';
    makers.files.set('own/latest/SHA512SUMS', `${'3'.repeat(128)}  ${name}\r\n`);
    t.match(await from(`${makers.plainUrl}/own/latest`, 'aarch64'), {
      source: `${makers.plainUrl}/own/latest/${name}`,
      checksum: `sha512:${'3'.repeat(128)}`,
      notes: /found no dated image.*will stop matching/,
    });
    await t.rejects(from(`${debian}/no`), { message: /status 404; give a path, or a URL and its checksum/ });
  });
});

t.test('files are read as users save them', async (t) => {
  const dir = t.testdir({ keys: `\ufeff# mine\r\n\r\n${KEY}\r\n`, other: `${KEY}\nhunter2\n` });
  t.same(readPublicKeys(join(dir, 'keys')), [KEY]);
  t.throws(() => readPublicKeys(join(dir, 'other')), {
    message: /^line 2 of \S+ is not an OpenSSH public key$/,
  });
  t.same(resolversIn('nameserver 127.0.0.53\r\n#nameserver 192.0.2.9\r\nnameserver 192.0.2.1\r\n'), [
    '192.0.2.1',
  ]);
});

t.test('new files never replace one, and can be taken back', async (t) => {
  const dir = t.testdir({ old: 'mine' });
  symlinkSync('nowhere', join(dir, 'link'));
  t.throws(() => checkCreatable(join(dir, 'link')), { reason: 'FileExists' });
  const files = new NewFiles();
  files.write(join(dir, 'a/b/new'), 'text', 0o600);
  t.throws(() => files.write(join(dir, 'old'), 'text', 0o600), { code: 'EEXIST' });
  files.undo();
  t.same([readdirSync(dir).sort(), readFileSync(join(dir, 'old'), 'utf8')], [['link', 'old'], 'mine']);
});
