import '../../lab/sandbox/enter-as-root.ts';
import { readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { attempt, prepareDrover, run, Service, scratch, startLibvirt, until, virsh } from '../../lab/lab.ts';
import { startNeighbour } from '../../lab/services/hosts/neighbour.ts';
import { bridgeOf } from '../../src/libvirt/nat/xml.ts';
import { natContract, natNetwork, nicOn } from '../support/contracts/nat-networks.ts';
import { imageOf, knownView, markFor, provision, remove, startObserving } from '../support/host-fixtures.ts';
import { hostOn } from '../support/lab/libvirt-host.ts';

writeFileSync('/etc/resolv.conf', 'nameserver 192.0.2.254\n');
const libvirt = await startLibvirt();
const VERBS = { stop: 'net-destroy', start: 'net-start', undefine: 'net-undefine' };
const meddle = (name, ...verbs) => virsh(verbs.map((verb) => `${VERBS[verb]} ${name}`).join('; '));

await t.test('the contract', (t) =>
  natContract(t, {
    connect: (installation) => hostOn(libvirt, installation),
    meddle,
    defineForeign({ name, gateways: [{ address }] }) {
      const file = join(scratch(), 'foreign.xml');
      writeFileSync(
        file,
        `<network><name>${name}</name><ip address="${address}" netmask="255.255.255.0"/></network>`,
      );
      return virsh('net-define', file);
    },
    // In a table of its own, as Tailscale's and wg-quick's are.
    addRoute: (address, prefix) =>
      run('ip', ['route', 'add', `${address}/${prefix}`, 'dev', 'br0', 'table', '52']),
    until,
  }),
);

const [host, other] = await Promise.all(
  ['home', 'other'].map((name) => startObserving(t, hostOn(libvirt, name))),
);
const network = natNetwork(9, { mtu: 1400 });
const bridge = bridgeOf(network.name);
const taps = async () => JSON.parse(await run('ip', ['-json', 'link', 'show', 'master', bridge])).length;
const image = imageOf();

/** Runs `act` while libvirt finds a dnsmasq that fails if its config has `pattern`. */
async function withFailingDnsmasq(pattern, message, act) {
  const [real, copy, script] = [
    realpathSync('/usr/sbin/dnsmasq'),
    join(scratch(), 'dnsmasq'),
    join(scratch(), 'failing'),
  ];
  writeFileSync(copy, readFileSync(real), { mode: 0o755 });
  const text = `#!/bin/sh\ngrep -qs '${pattern}' -- "\${1#--conf-file=}" && echo '${message}' >&2 && exit 2\nexec ${copy} "$@"\n`;
  writeFileSync(script, text, { mode: 0o755 });
  await run('mount', ['--bind', script, real]);
  await act().finally(() => run('umount', [real]));
}

await t.test(
  "a running guest's tap is on the new bridge after the network was stopped and undefined",
  async (t) => {
    await host.ensureNatNetwork(network);
    await host.importImage(image, () => {});
    const mark = await provision(host, markFor(image, [nicOn(network, 11)]));
    await host.powerOn(mark.id);
    await host.putFilter('w', []);
    await host.setFilter(mark.id, 'w');
    const before = await virsh('domid', mark.id);
    t.equal(readFileSync(`/sys/class/net/${bridge}/mtu`, 'utf8'), '1400\n');
    await meddle(network.name, 'stop', 'start');
    t.equal(await taps(), 0, 'libvirt by itself leaves it loose');
    await meddle(network.name, 'stop', 'undefine');
    await host.ensureNatNetwork(network);
    t.same([await taps(), await virsh('domid', mark.id)], [1, before]);
    t.match(await virsh('nwfilter-binding-list'), 'drover.home.w', "it keeps its pool's firewall");
    t.match(await virsh('domiflist', mark.id), new RegExp(`network +${network.name}`));
    await meddle(network.name, 'stop', 'start');
    await host.setFilter(mark.id, null);
    await host.ensureNatNetwork(network);
    t.equal(await taps(), 1, 'also if its firewall changes first');
  },
);

await t.test(
  'its traffic leaves with the address of the host, which forwards its DNS and lets nothing in',
  async (t) => {
    const [router, guest] = await Promise.all([
      startNeighbour('router', '192.0.2.254'),
      startNeighbour('guest', '10.77.9.50'),
    ]);
    const on = ({ there }, line) => attempt('nsenter', there(...line.split(' ')).slice(1));
    await run('ip', ['link', 'set', 'guest', 'master', bridge]);
    await on(guest, 'ip route add default via 10.77.9.1');
    await on(router, 'ip route add 10.77.9.0/24 via 192.0.2.1');
    const flags = [
      '--no-daemon',
      '--conf-file=/dev/null',
      '--no-resolv',
      '--log-queries',
      '--address=/lab.test/203.0.113.5',
    ];
    const dns = new Service('dns', router.there('dnsmasq', ...flags), async () =>
      dns.logs().includes('started'),
    );
    await dns.start();
    t.equal((await on(guest, 'dig +short @192.0.2.254 direct.lab.test')).stdout, '203.0.113.5\n');
    t.match(dns.logs(), 'direct.lab.test from 192.0.2.1\n');
    t.equal((await on(guest, 'dig +short @10.77.9.1 forwarded.lab.test')).stdout, '203.0.113.5\n');
    const ping = 'busybox ping -c1 -W1 10.77.9.50';
    t.same([(await attempt('sh', ['-c', ping])).code, (await on(router, ping)).code], [0, 1]);
    await run('ip', ['link', 'delete', 'guest']);
  },
);

await t.test('settings with which it does not start are undone', async (t) => {
  const changed = { ...network, gateways: [...network.gateways, { address: 'fd77:9::1', prefix: 64 }] };
  await withFailingDnsmasq('fd77', 'dnsmasq: failed to create listening socket: Address already in use', () =>
    t.rejects(host.ensureNatNetwork(changed), {
      reason: 'NetworkChangeUndone',
      message: /own DNS server.*earlier settings/,
    }),
  );
  t.match(knownView(host).natNetworks.get(network.name), {
    running: network,
    defined: network,
    autostart: true,
  });
  t.equal(await taps(), 1);
});

await t.test('a foreign guest on it holds up a restart and its removal', async (t) => {
  await other.importImage(image, () => {});
  const foreign = await provision(
    other,
    markFor(image, [{ ...nicOn(network, 12), link: { kind: 'bridge', name: bridge } }]),
  );
  await other.powerOn(foreign.id);
  await t.rejects(host.ensureNatNetwork({ ...network, mtu: 1500 }), {
    reason: 'NetworkInUse',
    message: foreign.slot.name,
  });
  for (const { mark } of knownView(host).domains) if (mark) await remove(host, mark);
  await host.deleteNatNetwork(network.name);
  t.equal(await taps(), 1);
});

await t.test("a clash names what has the subnet, and a VPN's default routes are no clash", async (t) => {
  await run('ip', ['-batch', '-'], {
    input: 'route add 0.0.0.0/1 dev br0\naddress add 10.77.20.7/32 dev lo\n',
  });
  const found = async (octet) => (await host.checkNeeds({ links: [], nat: natNetwork(octet) }))[0]?.message;
  t.equal(await found(21), undefined);
  t.match(
    await found(20),
    'the NAT subnet 10.77.20.0/24 clashes with the address 10.77.20.7 on lo of host hyper; choose',
  );
  t.match(await found(3), 'the route to 10.77.2.0/23 on br0');
  t.match(await found(4), 'the inactive libvirt network idle (10.77.4.0/24)');
});

await t.test('a missing dnsmasq is named, by doctor too', async (t) => {
  const lan = { bridge: undefined, nat: true, ipv6: undefined, nameservers: undefined };
  const ipv4 = { subnet: '10.77.21.0/24', ranges: undefined, gateway: undefined };
  const config = {
    networks: { lan: { ...lan, ipv4 } },
    cluster: { version: 'v1.34.3' },
    controlPlane: { address: '10.77.21.2', image: 'debian' },
    site: { bundle: { mirror: scratch('mirror') } },
  };
  const drover = await prepareDrover({ libvirt, name: 'home', config });
  await run('mount', ['--bind', '/dev/null', realpathSync('/usr/sbin/dnsmasq')]);
  t.match(
    (await drover.cli('doctor')).stdout,
    /fail +network.lan.local +libvirt needs dnsmasq.*\n.*install dnsmasq-base/,
  );
  await t.rejects(host.ensureNatNetwork(natNetwork(21)), {
    reason: 'NetworkNotStarted',
    message: /install dnsmasq-base/,
  });
});
