import { z } from 'zod';
import { DEFAULT_STATE_DIR } from '../defaults.ts';
import { key } from './key.ts';
import { api } from './sections/api.ts';
import { autoscaler } from './sections/autoscaler.ts';
import { bootstrap, cluster } from './sections/cluster.ts';
import { access, components } from './sections/components.ts';
import { controlPlane } from './sections/control-plane.ts';
import { dns } from './sections/dns.ts';
import { host } from './sections/hosts.ts';
import { image } from './sections/images.ts';
import { machine } from './sections/machines.ts';
import { netboot } from './sections/netboot.ts';
import { network } from './sections/networks.ts';
import { notifications } from './sections/notifications.ts';
import { pool } from './sections/pools.ts';
import { site } from './sections/site.ts';
import * as v from './value-types.ts';

export const fileSchema = z.strictObject({
  version: key(
    z.literal(1, 'this drover reads config version 1').prefault(1),
    'refused',
    'The format of this file.',
  ),
  name: key(
    v.shortName,
    'refused',
    'The name of this installation, which drover puts on everything that it owns.',
  ),
  stateDir: key(v.text.prefault(DEFAULT_STATE_DIR), 'restart', 'Where the database is kept.'),
  api: api.prefault({}),
  cluster,
  controlPlane: key(
    controlPlane.optional(),
    'inPlace',
    'If this is set, drover makes and runs the control plane too.',
  ),
  bootstrap: bootstrap.prefault({}),
  dns: key(dns.optional(), 'inPlace', "Workers' DNS records. Default: none."),
  hosts: key(
    z.record(v.entryName, host).prefault({ local: {} }),
    'inPlace',
    'Hypervisors. Default: one, named local.',
  ),
  machines: key(
    z.record(v.shortName, machine).prefault({}),
    'inPlace',
    "Physical machines. A worker on one has the machine's name.",
  ),
  netboot: key(netboot.optional(), 'inPlace', 'How machines are booted and installed.'),
  networks: key(z.record(v.entryName, network), 'inPlace', 'Networks that workers attach to.'),
  images: key(z.record(v.entryName, image), 'inPlace', 'Base images.'),
  site: site.prefault({}),
  autoscaler: autoscaler.prefault({}),
  pools: key(
    z.record(v.shortName, pool).prefault({}),
    'inPlace',
    'Pools of workers with the same settings. Workers are named <pool>-<number>.',
  ),
  components: components.prefault({}),
  access: access.prefault({}),
  notifications: notifications.prefault({}),
});

/** The file with its defaults filled in. Sizes are bytes and durations milliseconds. */
export type ConfigFile = z.output<typeof fileSchema>;

/** The settings of a pool that has left the file while it still has workers. */
export const POOL_DEFAULTS = pool.parse({});
