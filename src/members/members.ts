import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import type { V1Lease } from '@kubernetes/client-node';
import { KubeApi } from '../cluster/client/api.ts';
import { Fault, toFailureInfo } from '../common/fault.ts';
import { canonicalIp, familyOf, hostOfUrl } from '../common/ip.ts';
import { MINUTE, SECOND } from '../common/units.ts';
import {
  API_PORT,
  type ClusterKeys,
  ENDPOINT_LEASE,
  ETCD_PORTS,
  urlOf,
} from '../model/formats/control-plane.ts';
import type { EtcdMember, EtcdStatus, Inspection, MemberProbe, Members } from '../model/ports/members.ts';
import type { ClusterAccess } from './access.ts';
import { EtcdClient } from './etcd-client.ts';
import { generateKeys } from './keys.ts';

/** Long enough for an election, and short enough that one silent member does not make the others' answers old. */
const PROBE_TIMEOUT = 4 * SECOND;

const REWRITE_TIMEOUT = 2 * MINUTE;
const [NO_SPACE, DEACTIVATE] = [1, 2];
const LEASE = {
  apiVersion: 'coordination.k8s.io/v1',
  resource: 'leases',
  namespace: 'kube-system',
  name: ENDPOINT_LEASE,
};

/** etcd's own checks, which pass once members have been connected for some seconds, or a learner has caught up. */
const NOT_YET = /unhealthy cluster|not enough started members|in sync with leader|too many learner/;

/** The Members port, on each member's own etcd and API server. */
export class MemberClients implements Members {
  readonly etcd: EtcdClient;
  readonly #access: ClusterAccess;
  readonly #apis = new Map<string, KubeApi>();

  constructor(access: ClusterAccess) {
    this.#access = access;
    this.etcd = new EtcdClient(() => access.etcd());
  }

  generateKeys(): Promise<ClusterKeys> {
    return generateKeys();
  }

  async inspect(endpoint: string, addresses: readonly string[]): Promise<Inspection> {
    // The step that finds the keys also asks for this. Without them, healthy members would seem to be broken.
    await this.#access.whenAdopted();
    this.#keepOnly(addresses);
    const probes = new Map(
      await Promise.all(addresses.map(async (address) => [address, await this.#probe(address)] as const)),
    );
    const via = addresses.length > 1 && addresses.find((address) => probes.get(address)?.apiFailure === null);
    const lease =
      via && this.#api(via).call<V1Lease>('get', LEASE, undefined, AbortSignal.timeout(PROBE_TIMEOUT));
    const endpointHolder = lease
      ? await lease.then(
          ({ spec }) => spec?.holderIdentity ?? null,
          () => null,
        )
      : null;
    return { probes, endpointHolder, source: await sourceAddressFor(endpoint) };
  }

  addLearner(via: string, address: string): Promise<boolean> {
    const request = { peerUrls: [urlOf(address, ETCD_PORTS.peer)], learner: true };
    return accepted(
      this.etcd.call(via, 'Cluster/MemberAdd', request),
      /Peer URLs already exists|member ID already exist/,
    );
  }

  promote(via: string, id: string): Promise<boolean> {
    return accepted(
      this.etcd.call(via, 'Cluster/MemberPromote', { id }),
      /can only promote a learner member$/,
    );
  }

  removeMember(via: string, id: string): Promise<boolean> {
    return accepted(
      this.etcd.call(via, 'Cluster/MemberRemove', { id }),
      /member not found|permanently removed/,
    );
  }

  async moveLeader(via: string, id: string): Promise<void> {
    await accepted(this.etcd.call(via, 'Maintenance/MoveLeader', { id }), /not leader/);
  }

  async reclaimSpace(addresses: readonly string[]): Promise<void> {
    const [via = ''] = addresses;
    const { revision } = (await this.etcd.call(via, 'Maintenance/Status', {})).header;
    await accepted(
      this.etcd.call(via, 'KV/Compact', { revision, physical: true }, REWRITE_TIMEOUT),
      /has been compacted/,
    );
    for (const address of addresses)
      await this.etcd.call(address, 'Maintenance/Defragment', {}, REWRITE_TIMEOUT);
    const { alarms } = await this.etcd.call(via, 'Maintenance/Alarm', {});
    for (const alarm of alarms.filter(({ type }) => type === NO_SPACE))
      await this.etcd.call(via, 'Maintenance/Alarm', { ...alarm, action: DEACTIVATE });
  }

  async moveEndpoint(via: string, name: string): Promise<void> {
    await this.#api(via).call('patch', LEASE, { spec: { holderIdentity: name } });
  }

  stop(): void {
    this.#keepOnly([]);
  }

  async #probe(address: string): Promise<MemberProbe> {
    const [etcd, api] = await Promise.all([
      this.#etcdStatus(address).catch(toFailureInfo),
      this.#api(address)
        .readiness(PROBE_TIMEOUT)
        .then(
          (certificateExpiry) => ({ apiFailure: null, certificateExpiry }),
          (error) => ({ apiFailure: toFailureInfo(error) }),
        ),
    ]);
    return { etcd, ...api };
  }

  async #etcdStatus(address: string): Promise<EtcdStatus> {
    const { header, leader, appliedIndex, dbSize, errors } = await this.etcd.call(
      address,
      'Maintenance/Status',
      {},
      PROBE_TIMEOUT,
    );
    return {
      id: header.memberId,
      clusterId: header.clusterId,
      leader: leader === header.memberId,
      appliedIndex: Number(appliedIndex),
      dbSize: Number(dbSize),
      alarms: [...new Set(errors.flatMap((text) => /alarm:(\w+)/.exec(text)?.[1] ?? []))],
      members: leader === '0' ? undefined : await this.#currentMembers(address).catch(() => undefined),
    };
  }

  /** After a linearizable read, this member's list has every change that was committed before it. */
  async #currentMembers(address: string): Promise<EtcdMember[]> {
    await this.etcd.call(address, 'KV/Range', { key: Buffer.from('health'), countOnly: true }, PROBE_TIMEOUT);
    const { members } = await this.etcd.call(address, 'Cluster/MemberList', {}, PROBE_TIMEOUT);
    return members.map(({ id, name, learner, peerUrls: [url = ''] }) => {
      const host = hostOfUrl(url) ?? '';
      return { id, name, learner, address: canonicalIp(host) ?? host };
    });
  }

  #api(address: string): KubeApi {
    const { caPem, user } = this.#access.kubeconfig;
    const api = this.#apis.get(address) ?? new KubeApi({ server: urlOf(address, API_PORT), caPem, user });
    this.#apis.set(address, api);
    return api;
  }

  #keepOnly(addresses: readonly string[]): void {
    this.etcd.keepOnly(addresses);
    for (const [address, api] of this.#apis) {
      if (addresses.includes(address)) continue;
      this.#apis.delete(address);
      api.close();
    }
  }
}

/** `done` matches the refusal of a change that has been made already. */
async function accepted(call: Promise<unknown>, done: RegExp): Promise<boolean> {
  try {
    await call;
    return true;
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    if (done.test(error.message)) return true;
    if (NOT_YET.test(error.message)) return false;
    throw error;
  }
}

/** Connecting a datagram socket sends nothing, and makes the kernel choose. */
async function sourceAddressFor(address: string): Promise<string | null> {
  const socket = createSocket(familyOf(address) === 'ipv4' ? 'udp4' : 'udp6');
  try {
    socket.connect(API_PORT, address);
    await once(socket, 'connect');
    return canonicalIp(socket.address().address) ?? null;
  } catch {
    return null;
  } finally {
    socket.close();
  }
}
