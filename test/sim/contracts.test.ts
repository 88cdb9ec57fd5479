// The fakes pass the same contract tests as the real ports do in test/lab.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { bundlesContract } from '../support/contracts/bundles.ts';
import { clusterContract } from '../support/contracts/cluster.ts';
import { dnsContract } from '../support/contracts/dns.ts';
import { firewallContract } from '../support/contracts/firewall.ts';
import { hypervisorContract } from '../support/contracts/hypervisor.ts';
import { membersContract } from '../support/contracts/members.ts';
import { snapshotsContract } from '../support/contracts/snapshots.ts';
import { FakeBundles } from './fakes/bundles.ts';
import { FakeCluster } from './fakes/cluster.ts';
import { FakeEtcd } from './fakes/etcd.ts';
import { FakeHost } from './fakes/host.ts';
import { FakeSnapshots } from './fakes/snapshots.ts';
import { FakeZone } from './fakes/zone.ts';
import t from './harness/tap.ts';

await t.test('the fake host', (t) => {
  const host = new FakeHost((source) => readFileSync(source));
  const addresses: [string[], string[]] = [
    ['192.0.2.10', '2001:db8::10'],
    ['192.0.2.11', '2001:db8::11'],
  ];
  return hypervisorContract(t, {
    connect: (name) => host.connect(name),
    network: { name: 'lan', addresses },
  });
});

await t.test("the fake host's firewalls", (t) => {
  const host = new FakeHost((source) => readFileSync(source));
  return firewallContract(t, (name) => host.connect(name), 'lan');
});

await t.test('the fake store of bundles', (t) => bundlesContract(t, new FakeBundles().port));

await t.test('the fake zone', (t) => {
  const zone = new FakeZone();
  return dnsContract(t, () => ({
    zone: 'example.test',
    provider: (installation) => zone.provider(installation),
    addRecord: async (name, type, value) => zone.set(name, type, [...zone.get(name, type), value]),
    deleteRecords: async (name, type) => zone.set(name, type, []),
    lookUp: async (name, type) => zone.get(name, type),
    writes: async () => zone.writes,
  }));
});

await t.test('the fake cluster', (t) => {
  const cluster = new FakeCluster();
  return clusterContract(t, () => ({
    connect: (installation) => cluster.connect(installation),
    addNode: async (node) => cluster.addNode(node),
    addPod: async ({ ephemeral, ...pod }) =>
      cluster.addPod({
        ...pod,
        ...(ephemeral && { claims: [{ name: `default/${pod.name}-${ephemeral}`, ephemeral: true }] }),
      }),
    attachVolume: async ({ name, node }) => void cluster.attachments.set(name, node),
    addVolume: async (volume) => cluster.addVolume(volume),
    addBudget: async ({ name, app, exhausted }) => {
      if (exhausted) cluster.exhausted.set(app, name);
      cluster.touch();
    },
    corruptToken: async (id) => {
      const held = cluster.tokens.get(id);
      held.token = { ...held.token, intact: false };
      cluster.touch();
    },
    addSecret: async (name) => void cluster.secrets.add(name),
    hasSecret: async (name) => cluster.secrets.has(name),
    removeRbac: async (installation) => {
      cluster.rbac.delete(installation);
      cluster.touch();
    },
  }));
});

const ADDRESSES: [string, string, string] = ['192.0.2.100', '192.0.2.101', '192.0.2.102'];

function etcdOfOne() {
  const etcd = new FakeEtcd();
  const disks = new Map([[ADDRESSES[0], etcd.found(ADDRESSES[0], ADDRESSES[0])]]);
  for (const name of ADDRESSES) etcd.machines.set(name, { name, etcd: disks.get(name) });
  return { etcd, disks };
}

await t.test('the fake etcd', (t) => {
  const { etcd, disks } = etcdOfOne();
  return membersContract(t, {
    members: etcd.port,
    addresses: ADDRESSES,
    async start(name, peers) {
      disks.set(name, disks.get(name) ?? etcd.join(name, name, peers));
      etcd.machines.set(name, { name, etcd: disks.get(name) });
    },
    stop: async (name) => void etcd.machines.set(name, { name }),
    fill: async () => void Object.assign(etcd.via(ADDRESSES[0]), { full: true }),
    async until(description, check) {
      for (let ticks = 0; !(await check()); ticks++) {
        assert.ok(ticks < 100, `there was never ${description}`);
        etcd.tick();
      }
    },
  });
});

await t.test('the fake store of snapshots', async (t) => {
  const { etcd } = etcdOfOne();
  const identity = { id: crypto.randomUUID(), keys: await etcd.port.generateKeys() };
  await snapshotsContract(t, {
    snapshots: new FakeSnapshots((address) => etcd.via(address).writes).port,
    address: ADDRESSES[0],
    deadAddress: ADDRESSES[1],
    manifest: {
      format: 1,
      installation: 'home',
      time: Date.UTC(2030, 0),
      reason: 'manual',
      version: 'v1.34.3',
      identity,
    },
  });
});
