import t from 'tap';
import { GiB } from '../../src/common/units.ts';
import { parseConfig } from '../../src/config-loader/parse.ts';
import { subnetsOfRoutes } from '../../src/libvirt/nat/subnets-in-use.ts';
import { natNetworkXml, parseNetworkXml } from '../../src/libvirt/nat/xml.ts';
import { configText } from '../../src/setup/init/config-text.ts';
import { libvirtNetwork } from '../../src/setup/init/detect-host.ts';
import { chooseNetwork } from '../../src/setup/init/network.ts';
import { chooseNewCluster } from '../../src/setup/init/new-cluster.ts';
import { Prompter } from '../../src/setup/init/prompter.ts';
import { start } from '../support/cli.ts';

const leasing = (end) =>
  libvirtNetwork(
    `<network><name>default</name><ip address="198.51.100.1" prefix="24">
     <dhcp><range start="198.51.100.2" end="198.51.100.${end}"/></dhcp></ip></network>`,
    [],
  );
const bridge = {
  kind: 'bridge',
  name: 'br0',
  subnet: '192.0.2.0/24',
  gateway: '192.0.2.1',
  nameservers: [],
  taken: [],
  dhcp: null,
};

function hostWith({ routes = [], ...more } = {}) {
  const used = subnetsOfRoutes([
    { dst: 'default', dev: 'eno1' },
    { type: 'local', dst: '192.0.2.2', dev: 'eno1' },
    ...routes.map((dst) => ({ dst, dev: 'tun0' })),
  ]);
  return { hardware: { cpus: 8, memory: 32 * GiB }, local: true, networks: [], nat: { used }, ...more };
}

function interview(flags, typed?) {
  const notes = [];
  const ask = typed && (async () => typed.shift() ?? null);
  return Object.assign(new Prompter({ flags, ask, note: (text) => notes.push(text) }), { notes });
}

async function newCluster(prompter, host = hostWith()) {
  const chosen = await chooseNewCluster(prompter, host, async () =>
    t.fail('it probed a network that does not exist'),
  );
  const rest = {
    name: 'home',
    uri: 'qemu:///system',
    image: { source: '/os.qcow2' },
    pool: { cpus: 2, memory: '2GiB' },
  };
  return parseConfig(configText({ ...rest, ...chosen }, 'schema'), '/drover.yaml');
}

t.test('with no bridge and no flag, a new cluster gets a NAT network', async (t) => {
  const config = await newCluster(interview({}), hostWith({ networks: [leasing(254)] }));
  t.match(config.networks.get('private'), {
    nat: true,
    ipv4: { gateway: '10.77.0.1', ranges: [{ first: '10.77.0.10', last: '10.77.0.254' }] },
    nameservers: ['10.77.0.1'],
  });
  t.same([config.controlPlane.address, config.warnings], ['10.77.0.2', []]);
});

t.test('a network that was prepared, or that the flags describe, is still the default', async (t) => {
  const range = '198.51.100.200-198.51.100.220';
  for (const [flags, networks, kind] of [
    [{ range: '192.0.2.10-192.0.2.20' }, [bridge, leasing(254)], 'bridge'],
    [{}, [leasing(128)], 'libvirtNetwork'],
    [{ range }, [leasing(254)], 'libvirtNetwork'],
    [{ nat: true }, [bridge], 'nat'],
    [{}, [{ ...bridge, name: 'lxdbr0', gateway: undefined }], 'nat'],
    [{ range: '10.77.0.20-10.77.0.30' }, [{ ...bridge, name: 'docker0' }], 'nat'],
  ])
    t.equal((await chooseNetwork(interview(flags), hostWith({ networks }))).kind, kind);
  await t.rejects(chooseNetwork(interview({ network: 'new' }), hostWith()), { message: /new is neither/ });
  await t.rejects(chooseNetwork(interview({}), hostWith({ local: false })), {
    message: /--network is needed/,
  });
  t.match(await start('init --nat --network br0').done, { code: 2, err: /--nat/ });
});

t.test("the subnet keeps clear of the host's routes and the cluster's ranges", async (t) => {
  const subnet = async (routes, ranges = [], nodeAddresses = []) =>
    (await chooseNetwork(interview({}), hostWith({ routes }), { ranges, nodeAddresses })).subnet;
  t.equal(await subnet(['0.0.0.0/1', '128.0.0.0/1']), '10.77.0.0/24');
  t.equal(await subnet(['10.77.0.9'], ['10.77.1.0/24', 'fd00::/56'], ['10.77.2.5']), '10.77.3.0/24');
  t.equal(await subnet(['10.0.0.0/8'], ['172.16.0.0/12']), '192.168.207.0/24');
  await t.rejects(subnet(['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16']), {
    message: /--subnet is needed/,
  });
  const { cluster } = await newCluster(interview({}), hostWith({ routes: ['10.100.0.0/24'] }));
  t.same(cluster.serviceCIDRs, ['172.29.0.0/16'], 'and pods can reach the LAN');
});

t.test('a bad answer names its flag and the cause', async (t) => {
  for (const [flags, message, more] of [
    [{ subnet: '10.8.0.9/24' }, /--subnet: 10.8.0.0\/24 clashes with the route to 10.8.0.0\/16 on tun0/],
    [{ subnet: '10.9.0.0/29' }, /--subnet: .* at least 16 addresses/],
    [{ range: '192.0.2.10-192.0.2.20' }, /--range: .* not within the subnet/],
    [{ address: '10.77.0.1' }, /--address: 10.77.0.1 is in use/],
    [{ nat: true }, /--nat: no driver/, { nat: { unavailable: 'no driver' } }],
    [{}, /--network is needed.*doctor --bridge.*no driver/s, { nat: { unavailable: 'no driver' } }],
  ])
    await t.rejects(newCluster(interview(flags), hostWith({ routes: ['10.8.0.0/16'], ...more })), {
      message,
    });
});

t.test('on a terminal it can be chosen beside a bridge, and a clash is asked again', async (t) => {
  const prompter = interview({}, ['New', '192.0.2.0/24', '10.9.0.0/28']);
  t.match(await chooseNetwork(prompter, hostWith({ networks: [bridge] })), {
    kind: 'nat',
    range: '10.9.0.10-10.9.0.14',
  });
  t.match(prompter.notes, [
    /br0: a bridge.*new: a NAT network/s,
    /clashes with the address 192.0.2.2 on eno1/,
  ]);
});

t.test('a cluster on other machines is told that they cannot reach the workers', async (t) => {
  const notes = async (...nodeAddresses) => {
    const prompter = interview({});
    await chooseNetwork(prompter, hostWith(), { nodeAddresses, ranges: [] });
    return prompter.notes;
  };
  t.same(await notes('192.0.2.2'), []);
  t.match(await notes('192.0.2.2', '192.0.2.3'), [/machines \(192.0.2.3\) cannot reach workers behind NAT/]);
});

t.test("a copy of drover's network under another name is nobody's", async (t) => {
  const xml = natNetworkXml('home', { name: 'drover-home-a', gateways: [], mtu: undefined });
  t.equal(parseNetworkXml(xml).owner, 'home');
  t.equal(parseNetworkXml(xml.replace('<name>drover-home-a', '<name>drover-home-b')).owner, undefined);
});
