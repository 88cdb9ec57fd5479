import t from 'tap';
import { changesBetween } from '../../src/config/changes.ts';
import { parseConfig } from '../../src/config-loader/parse.ts';
import { withFilters } from '../../src/libvirt/domain/filter-refs.ts';

const BASE = `name: home
cluster: {kubeconfig: kubeconfig, join: kubelet}
networks: {lan: {bridge: br0, ipv4: {subnet: 192.0.2.0/24, ranges: [192.0.2.100-192.0.2.199]}}}
images: {os: {source: os.qcow2}}
pools:
  w:
    cpus: 1
`;
const read = (firewall: string, more = '') =>
  parseConfig(`${BASE}    firewall: ${firewall}\n${more}`, '/etc/drover/drover.yaml');

t.test('rules are read however they are typed', async (t) => {
  const rules =
    '[{ports: [80, "443", 30000 - 32767], protocol: UDP, from: [192.0.2.7, "2001:DB8::/64"]}, {protocol: icmp}]';
  t.same(read(`{allow: ${rules}}`).pools.get('w').firewall.allow, [
    {
      protocol: 'udp',
      ports: [
        { first: 80, last: 80 },
        { first: 443, last: 443 },
        { first: 30_000, last: 32_767 },
      ],
      from: ['192.0.2.7/32', '2001:db8::/64'],
    },
    { protocol: 'icmp' },
  ]);
  t.same(read('{allow: }').pools.get('w').firewall, { allow: [] });
});

t.test('a mistake is named, and never opens more than was meant', async (t) => {
  const many = Array.from({ length: 201 }, (_, index) => index + 1);
  for (const [rule, expected] of [
    ['{ports: [0]}', /allow\[0\]\.ports\[0\]: expected a port from 1 to 65535/],
    ['{ports: [65536]}', /expected a port/],
    ['{ports: [90-80]}', /got "90-80"/],
    ['{ports: [http]}', /got "http"/],
    ['{ports: []}', /allow\[0\]\.ports: /],
    ['{from: [192.0.2.1]}', /tcp needs ports/],
    ['{protocol: icmp, ports: [1]}', /ports: protocol icmp takes no ports/],
    ['{protocol: gre}', /expected tcp or udp/],
    ['{ports: [22], from: []}', /allow\[0\]\.from: /],
    ['{ports: [22], from: [192.0.2.0/33]}', /expected a subnet/],
    ['{ports: [22], form: [192.0.2.1]}', /form/],
    [`{ports: [${many}]}`, /more than 200 pairs/],
  ] as const)
    t.throws(() => read(`{allow: [${rule}]}`), expected, rule.slice(0, 50));
  t.throws(() => read('{}', '    machines: [nuc]\n'), /pools\.w\.firewall: is not for a pool of machines/);
  t.throws(
    () => read('{}', 'hosts: {mine: {uri: qemu:///session}}\n'),
    /firewall: cannot be enforced on mine/,
  );
});

t.test('a change applies in place, and makes no worker out of date', async (t) => {
  const [open, closed, web] = ['', '{}', '{allow: [{ports: [80]}]}'].map((each) => read(each));
  t.match(changesBetween(open, closed), [{ key: 'pools.w.firewall', change: 'inPlace' }]);
  t.match(changesBetween(closed, web), [{ key: 'pools.w.firewall.allow', change: 'inPlace' }]);
  t.same(web.pools.get('w').inputs, open.pools.get('w').inputs);
});

t.test("somebody else's filter gives way to a firewall, and is otherwise left alone", async (t) => {
  const note = "<metadata><x><interface type='note'></interface></x></metadata>";
  const domain = (filter: string) => `<domain>${note}<interface type='bridge'>${filter}</interface></domain>`;
  const foreign = domain("<filterref filter='drover.other.w'><parameter name='IP' value='1'/></filterref>");
  t.equal(withFilters(foreign, 'home', null), foreign);
  t.equal(withFilters(foreign, 'home', 'w'), domain('<filterref filter="drover.home.w"/>'));
});
