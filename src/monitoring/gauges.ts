import { SECOND } from '../common/units.ts';
import { componentResourceSchema, PHASES } from '../model/formats/api-resources.ts';
import { isStandby } from '../model/formats/worker.ts';
import { CONTROL_PLANE_GAUGES } from './control-plane-gauges.ts';
import type { GaugeDefinition, GaugeInputs, Sample } from './gauge-definition.ts';
import { isDrainStuck } from './snapshot.ts';

const STATES = componentResourceSchema.shape.state.options;

/** Each is worked out afresh at a scrape, so an idle daemon does nothing for them and what is gone has no series. */
export const GAUGES: Record<string, GaugeDefinition> = {
  drover_build_info: {
    help: "Always 1, with drover's version and the installation's name.",
    labels: ['version', 'installation'],
    read: ({ version, config }) => [[1, version, config.name]],
  },
  drover_healthy: {
    help: '1 if nothing needs attention. Absent while drover is still connecting.',
    labels: [],
    read: ({ verdict }) => (verdict === 'unknown' ? [] : [[verdict === 'healthy']]),
  },
  drover_needs_attention: {
    help: '1 for each thing that needs attention.',
    labels: ['kind', 'name', 'reason'],
    read: ({ attention }) => attention.map(({ kind, name, reason }) => [1, kind, name, reason]),
  },
  drover_workers: {
    help: 'Workers, standbys included.',
    labels: ['pool', 'phase'],
    read: ({ pools, workers }) =>
      pools.flatMap(({ name }) => {
        const own = workers.filter(({ pool }) => pool === name);
        return PHASES.map(
          (phase): Sample => [own.filter((each) => each.phase === phase).length, name, phase],
        );
      }),
  },
  drover_pool_desired_workers: {
    help: 'The number of workers that the pool should have.',
    labels: ['pool'],
    read: ({ pools }) => pools.map(({ name, replicas }) => [replicas, name]),
  },
  drover_pool_desired_standbys: {
    help: 'The number of standby workers that the pool should have.',
    labels: ['pool'],
    read: ({ pools }) => pools.map(({ name, standby }) => [standby?.wanted ?? 0, name]),
  },
  drover_pool_paused: {
    help: '1 while the pool is paused.',
    labels: ['pool'],
    read: ({ pools }) => pools.map(({ name, paused }) => [paused, name]),
  },
  drover_stuck_drains: {
    help: 'Drains that are still blocked after drain.timeout.',
    labels: ['pool'],
    read: ({ pools, workers }) => {
      const stuck = workers.filter(isDrainStuck);
      return pools.map(({ name }) => [stuck.filter(({ pool }) => pool === name).length, name]);
    },
  },
  drover_repair_paused: {
    help: '1 while repair is paused because many workers are NotReady at once.',
    labels: [],
    read: ({ repairPause }) => [[repairPause !== undefined]],
  },
  drover_service_up: {
    help: '1 if the service answers. Absent until the first attempt has ended.',
    labels: ['service', 'name'],
    read: ({ services }) =>
      services.filter(({ connecting }) => !connecting).map(({ ok, kind, name }) => [ok, kind, name]),
  },
  drover_host_workers: {
    help: 'Workers on the host, standbys included.',
    labels: ['host'],
    read: ({ hosts }) => hosts.map(({ name, workers }) => [workers, name]),
  },
  drover_host_cpus: {
    help: "A hypervisor's CPUs.",
    labels: ['host'],
    read: ({ hosts }) => hosts.flatMap(({ name, cpus }): Sample[] => (cpus === null ? [] : [[cpus, name]])),
  },
  drover_host_memory_bytes: {
    help: "A hypervisor's memory: total, reserved, workers, foreign or free.",
    labels: ['host', 'kind'],
    read: ({ hosts }) => hosts.flatMap(({ name, memory }) => byKind(name, memory)),
  },
  drover_host_storage_bytes: {
    help: "A hypervisor's storage pool: capacity, available or promised.",
    labels: ['host', 'kind'],
    read: ({ hosts }) => hosts.flatMap(({ name, storage }) => byKind(name, storage)),
  },
  drover_component_state: {
    help: '1 for the state that the component is in, and 0 for the others.',
    labels: ['component', 'state'],
    read: ({ components }) =>
      components.flatMap(({ name, state }) => STATES.map((each): Sample => [each === state, name, each])),
  },
  drover_token_age_seconds: {
    help: 'The age of the shared join token, and of the oldest that a worker has yet to use (0 if none).',
    labels: ['kind'],
    read: tokenAges,
  },
  drover_token_rotation_seconds: {
    help: 'The age at which the shared join token is due to be replaced.',
    labels: ['kind'],
    read: ({ config: { bootstrap } }) =>
      bootstrap.sharedToken ? [[bootstrap.sharedToken.rotateEvery / SECOND, 'shared']] : [],
  },
  drover_certificate_expiry_timestamp_seconds: {
    help: "When the first of the kubelets' and members' certificates expires. There is at most one series.",
    labels: ['node'],
    read: ({ certificate }) =>
      certificate ? [[Date.parse(certificate.time) / SECOND, certificate.node]] : [],
  },
  drover_webhook_queue_length: {
    help: 'Notifications that are still to be delivered.',
    labels: [],
    read: ({ notificationsDue }) => [[notificationsDue]],
  },
  ...CONTROL_PLANE_GAUGES,
};

function byKind(host: string, amounts: Record<string, number> | null): Sample[] {
  return Object.entries(amounts ?? {}).map(([kind, bytes]) => [bytes, host, kind]);
}

function tokenAges({ records, config, now }: GaugeInputs): Sample[] {
  const age = (since: number): number => Math.max(0, now - since) / SECOND;
  // A standby's token is not in the cluster until it is woken.
  const unused = [...records.workers.values()]
    .filter((each) => each.provisionedAt !== null && each.tokenSecret !== null)
    .filter((each) => !each.removal && !isStandby(each))
    .map(({ wokenAt, provisionedAt }) => wokenAt ?? provisionedAt ?? now);
  const shared = [...records.sharedTokens.values()].filter(
    ({ replacedAt }) => config.bootstrap.sharedToken && replacedAt === null,
  );
  return [
    [age(Math.min(now, ...unused)), 'worker'],
    ...shared.map(({ createdAt }): Sample => [age(createdAt), 'shared']),
  ];
}
