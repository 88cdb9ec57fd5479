import t from 'tap';
import { parse } from 'yaml';
import { attachmentOf } from '../../src/config/config.ts';
import { parseConfig } from '../../src/config-loader/parse.ts';
import { describeProgress, lastProgress } from '../../src/guest/first-boot/progress.ts';
import { networkdFiles } from '../../src/guest/formats/ignition/network.ts';
import { fileIn, firstBoot } from '../support/configs/first-boot.ts';

const STATIC = 'bridge: br0, ipv4: {subnet: 192.0.2.0/24, ranges: [192.0.2.100-192.0.2.199]}';
const NAT = 'nat: true, ipv4: {subnet: 10.77.0.0/24}';
const DHCP = 'bridge: br0, ipv4: dhcp';
const CLUSTER = 'cluster: {kubeconfig: kubeconfig, join: kubelet}';

const read = (network, more = `${CLUSTER}\npools: {w: {}}`) =>
  parseConfig(
    `name: home\nnetworks: {lan: {${network}}}\nimages: {os: {source: os.qcow2, install: bundle}}\n${more}\n`,
    '/etc/drover/drover.yaml',
  );

t.test('a NAT network needs only a subnet', async (t) => {
  const lan = read(NAT).networks.get('lan');
  t.match(lan, {
    ipv4: { gateway: '10.77.0.1', ranges: [{ first: '10.77.0.10', last: '10.77.0.255' }] },
    nameservers: ['10.77.0.1'],
  });
  t.same(attachmentOf(lan, 'local'), { kind: 'network', name: 'drover-home-10.77.0.0-24' });
});

t.test('dhcp, search domains and routes are read however they are typed', async (t) => {
  const typed =
    'bridge: br0, ipv4: DHCP, searchDomains: [Home.ARPA.], routes: [{to: 10.9.0.5, via: 192.0.2.9}]';
  t.match(read(typed).networks.get('lan'), {
    dhcp: true,
    ipv4: undefined,
    searchDomains: ['home.arpa'],
    routes: [{ to: '10.9.0.5/32', via: '192.0.2.9' }],
  });
});

t.test('each mistake in a network names its cause', async (t) => {
  const routes = (...list) =>
    `${STATIC}, routes: [${list.map(([to, via]) => `{to: "${to}", via: "${via}"}`)}]`;
  const members = 'cluster: {join: kubeadm, version: v1.34.3}\ncontrolPlane: {address: 192.0.2.10}';
  const twoHosts = `${CLUSTER}\nhosts: {a: {}, b: {uri: "qemu+ssh://b/system"}}\npools: {w: {}}`;
  for (const [network, cause, more] of [
    ['bridge: br0, ipv4: dchp', /ipv4: expected dhcp, got "dchp"/],
    ['bridge: br0, ipv4: {subnet: 192.0.2.0/24}', /ipv4.ranges: is required/],
    [`${DHCP}, ipv6: {subnet: "2001:db8::/64", ranges: ["2001:db8::9"]}`, /ipv6: cannot go with ipv4: dhcp/],
    [DHCP, /controlPlane.networks: .*members need fixed addresses/, members],
    [
      DHCP,
      /192.0.2.21 is outside the subnets/,
      `${CLUSTER}\npools: {w: {workers: {w-1: {addresses: [192.0.2.21]}}}}`,
    ],
    [`${NAT}, bridge: br0`, /nat: makes a network of its own/],
    [`${NAT}, vlan: 20`, /vlan: is only for a bridge/],
    ['nat: true, ipv4: dhcp', /ipv4: takes a subnet with nat/],
    ['nat: true, ipv4: {subnet: 10.77.0.0/29}', /subnet: is too small/],
    [NAT, /nat: exists only inside one host, but is used on a and b/, twoHosts],
    [routes(['0.0.0.0/0', '192.0.2.9']), /to: is the default route; give that as ipv4.gateway/],
    [routes(['10.9.0.5/16', '192.0.2.9']), /did you mean 10.9.0.0\/16/],
    [routes(['10.9.0.0/16', '10.9.0.1']), /via: is outside the subnets of network lan/],
    [routes(['10.9.0.0/16', 'fe80::1']), /via: is not of the same address family/],
    [routes(['10.9.0.0/16', '192.0.2.9'], ['10.9.0.0/16', '192.0.2.8']), /routes\[1\].to: is listed twice/],
    [`${STATIC}, searchDomains: ["a b"]`, /searchDomains\[0\]: expected a DNS name/],
  ])
    t.throws(() => read(network, more), { message: cause }, String(cause));
});

const LEASED = { ipv4: 'dhcp', ipv6: undefined, nameservers: undefined };

t.test('under DHCP no address is written into first boot', async (t) => {
  const boot = (join) => firstBoot({ network: LEASED, cluster: { join } });
  t.match(boot('kubelet').seed['user-data'], '--node-ip=0.0.0.0');
  t.match(boot('kubeadm').seed['user-data'], /name: node-ip\s+value: "?0\.0\.0\.0/);
  t.notOk('node-ip' in parse(fileIn(boot('k3s'), '/etc/rancher/k3s/config.yaml')));
  t.match(fileIn(boot('rke2'), '/etc/drover/follow-lease.sh'), /try-restart --no-block rke2-agent/);
  const files = { 'a.yaml': '#cloud-config\nruncmd: ["echo $' + '{drover.address}"]\n' };
  t.throws(() => firstBoot({ network: LEASED, pool: { snippets: [{ template: 'a.yaml' }] }, files }), {
    message: /has no value, since its address comes by DHCP/,
  });
});

t.test('a lease that drover has recorded stays out of a change in place', async (t) => {
  const { guest } = firstBoot({ network: { ...LEASED, searchDomains: ['home.arpa'] } });
  guest.slot.nics[0].addresses = ['192.0.2.200'];
  const [{ content }] = networkdFiles(guest);
  t.match(content, /DHCP=ipv4\nDomains=home.arpa\n\n\[DHCPv4\]\nClientIdentifier=mac/);
  t.notMatch(content, '192.0.2.200');
});

t.test('a router that never answers is named', async (t) => {
  t.match(describeProgress(lastProgress('drover-step: failed dhcp;')), /^no DHCP server gave it an address/);
});

t.test('a pool must share the NAT network that the API is behind', async (t) => {
  const on = (members, workers) =>
    read(
      `${NAT}}, home: {${STATIC}`,
      `cluster: {join: kubeadm, version: v1.34.3}\ncontrolPlane: {${members}}\npools: {w: {networks: [${workers}]}}`,
    );
  const behindNat = 'address: 10.77.0.2, networks: [lan]';
  t.throws(() => on(behindNat, 'home'), { message: /pools.w.networks: must include lan/ });
  t.doesNotThrow(() => on(behindNat, 'home, lan'));
  t.doesNotThrow(() => on('address: 192.0.2.10, networks: [home]', 'lan'));
});

t.test('a firewall behind NAT gets a warning', async (t) => {
  const warnings = (network) =>
    JSON.stringify(read(network, `${CLUSTER}\npools: {w: {firewall: {}}}`).warnings);
  t.match(warnings(NAT), 'behind NAT it guards only against other VMs');
  t.notMatch(warnings(STATIC), 'behind NAT');
});

t.test('a firewall with no value is not taken for a closed one', async (t) => {
  t.match(read(STATIC, `${CLUSTER}\npools:\n  w:\n    firewall:`).warnings, [
    /firewall: has no value, so the pool is open/,
  ]);
});
