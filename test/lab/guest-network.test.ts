// Every shape of network config through cloud-init's own converters, and what comes out through netplan and NetworkManager.
import '../../lab/sandbox/enter-as-root.ts';
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import t from 'tap';
import { attempt, run, scratch, until } from '../../lab/lab.ts';
import { CLOUD_INIT_SUITES, cloudInit } from '../../lab/prepare/tools/cloud-init.ts';
import {
  netplanGenerate,
  networkTools,
  nmcli,
  startNetworkManager,
} from '../../lab/prepare/tools/network-tools.ts';
import { keyfiles as ignitionKeyfiles } from '../../src/guest/formats/ignition/network.ts';
import { fileIn, firstBoot, stepIn, userData } from '../support/configs/first-boot.ts';

/** What each NIC of one worker is on. Dual stack comes first, as on most workers. */
const SHAPES = [
  { families: [4, 6], routed: [4, 6] },
  { families: [4], routed: [4], mtu: 9000 },
  { families: [6], routed: [6] },
  { families: [4, 6], routed: [4] },
  { families: [4, 6], routed: [6] },
  { families: [4], routed: [], resolvers: false },
  { families: [4, 6], routed: [4, 6], vlan: 20, mtu: 9000 },
  { families: [6], routed: [], vlan: 30 },
  { families: [4, 6], routed: [4], more: true },
];
const prefix = (family, index) => (family === 4 ? `10.0.${index}.` : `2001:db8:f${index}::`);
const length = (family) => (family === 4 ? 24 : 64);
const macOf = (index) => `52:54:00:00:00:0${index}`;

const routesOf = ({ families, more }, index) =>
  families.flatMap((family) =>
    more ? { to: family === 4 ? '10.99.0.0/16' : '2001:db8:99::/48', via: `${prefix(family, index)}9` } : [],
  );

const networks = SHAPES.map(({ families, routed, vlan, mtu, resolvers = true, more }, index) => {
  const addressing = families.map((family) => {
    const at = prefix(family, index);
    const gateway = routed.includes(family) ? `${at}1` : undefined;
    return [`ipv${family}`, { subnet: `${at}0/${length(family)}`, ranges: [`${at}10-${at}19`], gateway }];
  });
  const nameservers = resolvers ? families.map((family) => `${prefix(family, index)}53`) : [];
  const extras = more && { searchDomains: ['home.arpa', 'lan'], routes: routesOf(SHAPES[index], index) };
  return [
    `net${index}`,
    { bridge: `br${index}`, vlan, mtu, nameservers, ...extras, ...Object.fromEntries(addressing) },
  ];
});
const { seed } = firstBoot({
  top: { networks: Object.fromEntries(networks) },
  pool: { networks: networks.map(([name]) => name) },
});
const networkConfig = join(scratch(), 'network-config');
writeFileSync(networkConfig, seed['network-config']);

/** By interface: what it must be given, whichever program gives it. */
const WANTED = Object.fromEntries(
  SHAPES.flatMap(({ families, routed, vlan, mtu, resolvers = true, more }, index) => {
    const addressed = {
      addresses: families.map((family) => `${prefix(family, index)}10/${length(family)}`),
      routes: [
        ...routed.map((family) => ({ to: 'default', via: `${prefix(family, index)}1` })),
        ...routesOf(SHAPES[index], index),
      ].map(({ to, via }) => `${to} via ${via} metric ${100 * (index + 1)}`),
      ...(more && { search: ['home.arpa', 'lan'] }),
      dns: resolvers ? families.map((family) => `${prefix(family, index)}53`) : [],
    };
    const port = { mac: macOf(index), mtu };
    if (!vlan) return [[`eth${index}`, { ...port, ...addressed }]];
    return [
      [`eth${index}`, { ...port, addresses: [], routes: [], dns: [] }],
      [`eth${index}.${vlan}`, { vlan, parent: `eth${index}`, ...addressed }],
    ];
  }),
);

async function convert(suite, renderer, file = networkConfig, root = scratch(suite, renderer)) {
  const { code, stderr } = await cloudInit(
    suite,
    ...['devel', 'net-convert', '--kind=yaml', `--network-data=${file}`],
    ...[`--distro=${renderer === 'netplan' ? 'ubuntu' : 'fedora'}`, `--output-kind=${renderer}`, '-d', root],
  );
  if (code !== 0) throw new Error(stderr);
  return root;
}

const filesIn = (folder, ending) =>
  readdirSync(folder)
    .filter((name) => name.endsWith(ending))
    .map((name) => readFileSync(join(folder, name), 'utf8'));
const valuesOf = (text, key) =>
  [...text.matchAll(new RegExp(`^${key}=(.*)`, 'gm'))].map(([, value]) => value);
const sectionsOf = (text, name) => text.split(/^(?=\[)/m).filter((each) => each.startsWith(`[${name}]`));
const numberOf = (text, key) => valuesOf(text, key).map(Number)[0];
const route = (to, via, metric) => `${/^[0.:]+\/0$/.test(to) ? 'default' : to} via ${via} metric ${metric}`;

function searchIn(text, key) {
  const search = [...new Set(valuesOf(text, key).flatMap((each) => each.split(/[ ;]/).filter(Boolean)))];
  return search.length > 0 && { search };
}

function readNetworkd(folder) {
  const [files, devices] = [filesIn(folder, '.network'), filesIn(folder, '.netdev')];
  const links = files.map((text) => {
    const [name] = valuesOf(text, 'Name');
    const [mac] = valuesOf(text, '(?:Permanent)?MACAddress');
    const device = devices.find((each) => valuesOf(each, 'Name').includes(name)) ?? '';
    const parent = files.find((each) => valuesOf(each, 'VLAN').includes(name)) ?? '';
    const link = {
      ...(mac
        ? { mac, mtu: numberOf(text, 'MTUBytes') }
        : { vlan: numberOf(device, 'Id'), parent: valuesOf(parent, 'Name')[0] }),
      addresses: valuesOf(text, 'Address'),
      routes: sectionsOf(text, 'Route').map((each) =>
        route(valuesOf(each, 'Destination')[0], valuesOf(each, 'Gateway')[0], valuesOf(each, 'Metric')[0]),
      ),
      dns: valuesOf(text, 'DNS').flatMap((each) => each.split(' ')),
      ...searchIn(text, 'Domains'),
      ...(valuesOf(text, 'DHCP').some((each) => each !== 'no') && { dhcp: true }),
    };
    return [name, link];
  });
  return Object.fromEntries(links);
}

/** Each profile as NetworkManager understands it: nmcli drops what it cannot use. */
async function readKeyfiles(folder) {
  const files = await Promise.all(
    filesIn(folder, '.nmconnection').map((text) =>
      nmcli(['--offline', 'connection', 'modify', 'connection.autoconnect', 'yes'], text),
    ),
  );
  const nameOf = (text) => valuesOf(text, 'id')[0].replace('cloud-init ', '');
  const links = files.map((text) => {
    const [vlan] = sectionsOf(text, 'vlan');
    const parentOf = () => files.find((each) => valuesOf(each, 'uuid')[0] === valuesOf(vlan, 'parent')[0]);
    const link = {
      ...(vlan
        ? { vlan: numberOf(vlan, 'id'), parent: nameOf(parentOf()) }
        : { mac: valuesOf(text, 'mac-address')[0], mtu: numberOf(text, 'mtu') }),
      addresses: valuesOf(text, 'address\\d'),
      routes: sectionsOf(text, 'ipv4')
        .concat(sectionsOf(text, 'ipv6'))
        .flatMap((section) =>
          valuesOf(section, 'route\\d').map((each) => {
            const [to, via, metric = valuesOf(section, 'route-metric')[0]] = each.split(',');
            return route(to, via, metric);
          }),
        ),
      dns: valuesOf(text, 'dns').flatMap((each) => each.split(';').filter(Boolean)),
      ...searchIn(text, 'dns-search'),
    };
    return [nameOf(text), link];
  });
  return Object.fromEntries(links);
}

const without = (links, ...keys) =>
  Object.fromEntries(
    Object.entries(links).map(([name, link]) => [
      name,
      Object.fromEntries(Object.entries(link).filter(([key]) => !keys.includes(key))),
    ]),
  );

for (const suite of CLOUD_INIT_SUITES) {
  await t.test(`the cloud-init of ${suite}`, async (t) => {
    const [netplan, networkd, keyfiles] = await Promise.all(
      ['netplan', 'networkd', 'network-manager'].map((renderer) => convert(suite, renderer)),
    );
    const { code, stderr } = await netplanGenerate(netplan);
    t.equal(code, 0, 'netplan accepts it', { stderr });
    t.strictSame(readNetworkd(join(netplan, 'run/systemd/network')), WANTED, 'netplan');

    // Outside netplan, 22.4 loses every metric and the length of an IPv6 default route, however they are written.
    const lost = suite === 'bookworm' ? ['routes'] : [];
    const noVlans = suite === 'sid' ? [] : ['vlan', 'parent'];
    t.strictSame(
      without(readNetworkd(join(networkd, 'etc/systemd/network')), ...lost, ...noVlans),
      without(WANTED, ...lost, ...noVlans),
      'networkd',
    );
    t.strictSame(
      without(await readKeyfiles(join(keyfiles, 'etc/NetworkManager/system-connections')), ...lost),
      without(WANTED, ...lost),
      'NetworkManager',
    );
  });
}

const LEASED = {
  plain: { bridge: 'br0', ipv4: 'dhcp' },
  own: {
    bridge: 'br1',
    ipv4: 'dhcp',
    nameservers: ['10.0.1.53'],
    searchDomains: ['lan'],
    routes: [{ to: '10.99.0.0/16', via: '10.0.1.9' }],
  },
};
const leased = firstBoot({ top: { networks: LEASED }, pool: { networks: Object.keys(LEASED) } });
const leasedConfig = join(scratch(), 'leased-config');
writeFileSync(leasedConfig, leased.seed['network-config']);

await t.test('DHCP, under the MAC and with the first network in front', async (t) => {
  const [netplan, keyfiles] = await Promise.all(
    ['netplan', 'network-manager'].map((renderer) =>
      convert('trixie', renderer, leasedConfig, scratch('dhcp', renderer)),
    ),
  );
  t.equal((await netplanGenerate(netplan)).code, 0);
  const [plain, own] = filesIn(join(netplan, 'run/systemd/network'), '.network');
  for (const line of ['DHCP=ipv4', 'ClientIdentifier=mac', 'RouteMetric=100']) t.match(plain, line);
  t.notMatch(plain, 'UseDNS=false');
  for (const line of [
    'RouteMetric=200',
    'UseDNS=false',
    'DNS=10.0.1.53',
    'Domains=lan',
    'Destination=10.99.0.0/16',
  ])
    t.match(own, line);

  const wanted = { dns: ['10.0.1.53'], search: ['lan'], routes: [/^10.99.0.0\/16 via 10.0.1.9/] };
  t.match(
    (await readKeyfiles(join(keyfiles, 'etc/NetworkManager/system-connections'))).eth1,
    wanted,
    'cloud-init',
  );
  const folder = scratch('dhcp', 'ignition');
  for (const { path, content } of ignitionKeyfiles(leased.guest))
    writeFileSync(join(folder, basename(path)), content);
  t.match((await readKeyfiles(folder))['drover-1'], wanted, 'Ignition');
});

const ip = (...commands) => run('ip', ['-batch', '-'], { input: commands.join('\n') });
const linkNamed = async (name) => JSON.parse(await run('ip', ['-json', 'address', 'show', 'dev', name]))[0];
const addressesOn = async (name) =>
  (await linkNamed(name)).addr_info.flatMap(({ scope, local, prefixlen }) =>
    scope === 'global' ? `${local}/${prefixlen}` : [],
  );
const addPort = (name, index) =>
  ip(`link add ${name} address ${macOf(index)} up type veth peer peer${index}`, `link set peer${index} up`);

/** Runs `bootcmd` as cloud-init does. The sandbox has no systemd, so this gives what systemctl was asked. */
async function bootcmd() {
  const script = `systemctl() { echo "systemctl $*"; }\n${userData(seed).bootcmd.slice(2).join('\n')}`;
  const { stdout } = await attempt('env', [...networkTools, 'sh', '-c', script]);
  return stdout.split('\n').filter((line) => line.startsWith('systemctl'));
}

await t.test('a port that took a lease in the initramfs gets its name, and loses the lease', async (t) => {
  await addPort('enp1s0', 0);
  await addPort('eth1', 1);
  await ip('address add 10.0.0.200/24 dev enp1s0', 'address add 10.0.1.10/24 dev eth1');
  await ip(`link add bridge0 address ${macOf(0)} type bridge`);

  t.strictSame(await bootcmd(), ['systemctl try-restart systemd-networkd.service']);
  t.match(await linkNamed('eth0'), { address: macOf(0), linkinfo: undefined, link: 'peer0' });
  t.ok((await linkNamed('eth0')).flags.includes('UP'));
  t.strictSame(await addressesOn('eth0'), []);
  t.strictSame(await addressesOn('eth1'), ['10.0.1.10/24'], 'a port that has its name is left alone');
  t.strictSame(await bootcmd(), [], 'and so are all at the next boot');
  await ip('link delete bridge0', 'address flush dev eth1');
});

await t.test('NetworkManager brings up the addresses and routes, and asks no DHCP server', async (t) => {
  for (const index of SHAPES.keys()) if (index > 1) await addPort(`eth${index}`, index);
  cpSync(scratch('trixie', 'network-manager', 'etc'), '/etc', { recursive: true });
  await startNetworkManager();
  const methods = async (name) =>
    (await nmcli(['-g', 'ipv4.method,ipv6.method', 'connection', 'show', `cloud-init ${name}`])).split('\n');
  t.strictSame(await methods('eth6'), ['auto', 'auto'], "as cloud-init leaves a VLAN's port");

  await bootcmd();
  for (const name of ['eth6', 'eth7']) t.strictSame(await methods(name), ['disabled', 'disabled'], name);
  for (const name of ['eth2', 'eth7.30']) t.strictSame(await methods(name), ['disabled', 'manual'], name);

  // Not every kernel that runs the lab has VLANs.
  for (const [name, { addresses, routes, vlan }] of Object.entries(WANTED)) {
    if (vlan) continue;
    await until(`${name} to be up`, async () =>
      (await nmcli(['-g', 'GENERAL.STATE', 'device', 'show', name])).startsWith('100'),
    );
    const defaults = await Promise.all(
      ['-4', '-6'].map((family) => run('ip', ['-json', family, 'route', 'show', 'default', 'dev', name])),
    );
    const found = defaults.flatMap((text) => JSON.parse(text));
    t.strictSame(
      [await addressesOn(name), found.map(({ dst, gateway, metric }) => route(dst, gateway, metric))],
      [addresses, routes.filter((each) => each.startsWith('default'))],
      name,
    );
  }
});

await t.test("a running NetworkManager is told to leave a network plugin's interfaces alone", async (t) => {
  const boot = firstBoot({ cluster: { join: 'rke2' } });
  const path = '/etc/NetworkManager/conf.d/90-drover-cni.conf';
  const isManaged = async (name, index) => {
    await ip(`link add ${name} up type veth peer peer-cni${index}`, `link set peer-cni${index} up`);
    const managed = () => nmcli(['-g', 'GENERAL.NM-MANAGED', 'device', 'show', name]);
    return (await until(`NetworkManager to see ${name}`, managed)) === 'yes';
  };
  t.ok(await isManaged('cali0', 0), 'as the image comes');

  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, fileIn(boot, path));
  await run('env', [...networkTools, 'sh', '-ec', /^.*nmcli.*$/m.exec(stepIn(boot, 'system'))[0]]);
  for (const [index, name] of ['cali1', 'flannel.1', 'cilium_host'].entries())
    t.notOk(await isManaged(name, index + 1), name);
  t.ok(await isManaged('eth19', 9));
});
