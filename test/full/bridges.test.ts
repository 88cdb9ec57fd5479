// The steps of `drover doctor --bridge`, run with the real ifupdown, NetworkManager and netplan against a real DHCP server.
import '../../lab/sandbox/enter-as-root.ts';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { attempt, run, Service, scratch, until } from '../../lab/lab.ts';
import { layNetworkToolsOver, nmcli, startNetworkManager } from '../../lab/prepare/tools/network-tools.ts';
import { droverProgram } from '../../lab/services/drover.ts';
import { startUplink, UPLINK } from '../../lab/services/hosts/uplink.ts';

await layNetworkToolsOver();
const router = await startUplink();
const { name: nic, mac, gateway, leased } = UPLINK;
const STATIC = '192.0.2.7';
const FOLDER = '/etc/bridge-br0';

const config = join(scratch(), 'drover.yaml');
writeFileSync(
  config,
  JSON.stringify({
    name: 'home',
    cluster: { join: 'kubeadm', version: 'v1.34.3' },
    controlPlane: { address: '192.0.2.10' },
    networks: {
      lan: { bridge: 'br0', ipv4: { subnet: '192.0.2.0/24', ranges: ['192.0.2.100-192.0.2.120'] } },
    },
    images: { os: { source: config } },
    site: { bundle: { mirror: scratch('mirror') } },
  }),
);

const doctor = (...flags) => attempt(process.execPath, [droverProgram, 'doctor', ...flags]);
const ip = async (...args) => JSON.parse(await run('ip', ['-json', ...args]));

/** Until the host has this address on that device alone, and reaches the router through it. */
function untilOn(device, address, routes = []) {
  return until(
    `${address} on ${device}`,
    async () => {
      const holders = (await ip('address')).filter(({ addr_info }) =>
        addr_info.some(({ local }) => local === address),
      );
      const found = (await ip('route'))
        .filter((route) => route.gateway === gateway)
        .map(({ dst, dev }) => `${dst} ${dev}`);
      const wanted = ['default', ...routes].map((to) => `${to} ${device}`);
      if (holders.map(({ ifname }) => ifname).join() !== device || found.join() !== wanted.join())
        throw new Error(await run('sh', ['-c', 'ip address; ip route']));
      return run('busybox', ['ping', '-c1', '-W1', gateway]);
    },
    30_000,
  );
}

/** Applies the printed steps, restarts the network from its files as a reboot would, and undoes them. */
async function follow(t, { heading, address, routes = [], files = [], reboot }) {
  await untilOn(nic, address, routes);
  const read = () => files.map((file) => readFileSync(file, 'utf8'));
  const before = read();
  const { code, stdout, stderr } = await doctor('--bridge');
  t.match(
    { code, stdout },
    { code: 0, stdout: new RegExp(`is ${nic} \\(${mac}, ${address}/24.*${heading}`) },
    stderr,
  );
  t.notMatch(stdout, 'hunter2');
  t.match(
    (await doctor('--config', config, '--timeout=2s')).stdout,
    `\n\n${stdout}`,
    'a missing bridge gets the same steps',
  );
  await run('sh', ['-e'], { input: stdout });
  await attempt('sh', [`${FOLDER}/undo.sh`]);
  t.same(read(), before, 'printing, pasting and an early undo change nothing');

  await run('sh', [`${FOLDER}/apply.sh`]);
  await untilOn('br0', address, routes);
  t.match(await ip('link', 'show', 'master', 'br0'), [{ ifname: nic }]);
  t.match(await ip('link', 'show', 'br0'), [{ address: mac }]);
  t.match((await doctor('--bridge')).stdout, 'br0, is a bridge already');
  t.not(
    (await attempt('sh', [`${FOLDER}/apply.sh`])).code,
    0,
    'a second run cannot overwrite the saved files',
  );
  await reboot();
  await untilOn('br0', address, routes);

  await run('sh', [`${FOLDER}/undo.sh`]);
  await untilOn(nic, address, routes);
  t.same([existsSync('/sys/class/net/br0'), read()], [false, before]);
}

async function clearLinks() {
  await attempt('ip', ['link', 'delete', 'br0']);
  await run('ip', ['address', 'flush', 'dev', nic]);
}

await t.test('where there are no steps, it says why', async (t) => {
  const refusal = async (...flags) => (await doctor('--bridge', ...flags)).stderr;
  t.match(await refusal(), 'no uplink to bridge');
  await router.address(STATIC);
  t.match(await refusal(), `${nic} (${mac}, ${STATIC}/24) does not seem to be managed`);
  t.match(await refusal('a b'), 'will not do');
  t.match(await refusal('lo'), 'has an interface lo already');
  // The lab has no radio, so the interface only gets the folder that the kernel gives a wireless one.
  await run('mount', ['-t', 'tmpfs', 'wifi', `/sys/class/net/${nic}/`]);
  mkdirSync(`/sys/class/net/${nic}/wireless`);
  t.match(await refusal(), /Wi-Fi, which cannot be bridged.*--nat/);
  await run('umount', [`/sys/class/net/${nic}/`]);
  await clearLinks();
});

for (const [heading, address, routes, stanza] of [
  ['DHCP', leased, [], `iface ${nic} inet dhcp\n`],
  [
    'static',
    STATIC,
    ['203.0.113.0/24'],
    `iface ${nic} inet static\n\taddress ${STATIC}/24\n\n\t# The router\n\tgateway ${gateway}\n\tmtu 1400\n` +
      `\tup ip route add 203.0.113.0/24 \\\n via ${gateway} dev ${nic}\n` +
      `iface ${nic} inet6 static\n\taddress 2001:db8::7/64\n\tdad-attempts 0`,
  ],
]) {
  await t.test(`ifupdown, with ${heading}`, async (t) => {
    const files = ['/etc/network/interfaces', '/etc/network/interfaces.d/lan'];
    mkdirSync('/etc/network/interfaces.d', { recursive: true });
    writeFileSync(files[0], 'source /etc/network/interfaces.d/*\niface wlan0 inet dhcp\n  wpa-psk hunter2');
    writeFileSync(files[1], `allow-hotplug ${nic}\n${stanza}`);
    await run('ifup', [nic]);
    const reboot = () => run('sh', ['-ec', `ifdown -a; ifup -a; ifup --allow=hotplug ${nic}`]);
    await follow(t, { heading: `ifupdown manages it, with ${heading}`, address, routes, files, reboot });
    await run('ifdown', [nic]);
    for (const file of files) rmSync(file);
    await clearLinks();
  });
}

// `netplan apply` needs systemd and udev, so here it generates the files and the lab starts the real networkd on them.
const bin = scratch('bin');
writeFileSync(
  join(bin, 'netplan'),
  `#!/bin/sh\n[ "$1" = apply ] || exec /usr/sbin/netplan "$@"\n/usr/libexec/netplan/generate && kill -USR2 ${process.pid}\n`,
  { mode: 0o755 },
);
process.env.PATH = `${bin}:${process.env.PATH}`;
const networkd = new Service(
  'networkd',
  ['unshare', '--mount', 'sh', '-c', 'mount -o remount,bind,ro /sys && exec /lib/systemd/systemd-networkd'],
  async () => true,
);
let restarted = Promise.resolve();
const restartNetworkd = (meanwhile = async () => {}) => {
  restarted = restarted
    .then(() => networkd.stop())
    .then(meanwhile)
    .then(() => networkd.start());
  return restarted;
};
process.on('SIGUSR2', () => restartNetworkd());

for (const [heading, address, routes, definition] of [
  ['DHCP', leased, [], `${nic}: {dhcp4: true}`],
  [
    'static',
    STATIC,
    ['203.0.113.0/24'],
    `lan: {match: {name: "en*"}, mtu: 1400, addresses: [${STATIC}/24], nameservers: {addresses: [${gateway}]}, ` +
      `routes: [{to: default, via: ${gateway}}, {to: 203.0.113.0/24, via: ${gateway}}]}`,
  ],
]) {
  await t.test(`netplan, with ${heading}`, async (t) => {
    const file = '/etc/netplan/50-cloud-init.yaml';
    mkdirSync('/etc/netplan', { recursive: true });
    const wifi = 'wifis: {wlan0: {access-points: {home: {password: hunter2hunter2}}}}';
    writeFileSync(file, `# Mine\nnetwork:\n  version: 2\n  ethernets:\n    ${definition}\n  ${wifi}\n`, {
      mode: 0o600,
    });
    await run('netplan', ['apply']);
    const reboot = () => restartNetworkd(clearLinks);
    await follow(t, {
      heading: `netplan manages it, with ${heading}`,
      address,
      routes,
      files: [file],
      reboot,
    });
    await restarted;
    await networkd.stop();
    rmSync('/etc/netplan', { recursive: true });
    await clearLinks();
  });
}

const manager = await startNetworkManager('none');
for (const [heading, address, routes, settings] of [
  ['DHCP', leased, [], []],
  [
    'static',
    STATIC,
    ['203.0.113.0/24'],
    [
      'ip4',
      `${STATIC}/24`,
      'gw4',
      gateway,
      'ipv4.dns',
      `${gateway},192.0.2.53`,
      'ipv4.routes',
      `203.0.113.0/24 ${gateway}`,
      'ip6',
      '2001:db8::7/64',
    ],
  ],
]) {
  await t.test(`NetworkManager, with ${heading}`, async (t) => {
    const profile = "Ann's wired: 1";
    await nmcli(['connection', 'add', 'type', 'ethernet', 'con-name', profile, 'ifname', nic, ...settings]);
    await nmcli(['connection', 'up', 'id', profile]);
    async function reboot() {
      await manager.stop();
      await clearLinks();
      rmSync('/run/NetworkManager', { recursive: true });
      await manager.start();
    }
    await follow(t, { heading: `NetworkManager manages it, with ${heading}`, address, routes, reboot });
    t.equal(
      await nmcli(['--escape=no', '-g', 'NAME,AUTOCONNECT', 'connection', 'show']).then((all) =>
        all.replace(/\nlo:.*|lo:.*\n/, ''),
      ),
      `${profile}:yes`,
    );
    await nmcli(['connection', 'delete', 'id', profile]);
  });
}
