import type { PoolResource, WorkerResource } from '../../src/model/formats/api-resources.ts';
import { pathOf } from '../data/client.ts';
import { useLive } from '../data/live.ts';
import { counted } from '../logic/format.ts';
import { awaitsReboot, awaitsRoll, isLeaving, rebootObstacle, stoppedAmong } from '../logic/pending.ts';
import { type Control, ControlsCard } from '../ui/controls-card.tsx';
import { useRefusalOf } from '../ui/planned-action.tsx';

export function PoolActions({ pool, workers }: { pool: PoolResource; workers: readonly WorkerResource[] }) {
  const { name, paused } = pool;
  const path = pathOf('pools', name);
  const subject = `${name}/${paused}`;
  const stopped = stoppedAmong(useLive().hosts);
  const staying = workers.filter((worker) => !worker.standby && !isLeaving(worker));
  const stale = staying.filter(({ outOfDate }) => outOfDate.length > 0);
  const [rolling, rebooting] = [workers.filter(awaitsRoll), workers.filter(awaitsReboot)];
  const rollStays = useRefusalOf(rolling.length > 0 && `${path}/roll?cancel=true`);
  const cannotRoll =
    (pool.image === null && `${name} has left the config, so no worker can be made for it.`) ||
    (staying.length === 0 && `${name} has no worker to replace.`);
  const limits = <p>They take turns, within the pool's rollout limits.</p>;

  const pause: Control = {
    label: 'Pause',
    about: 'Holds the pool still: no worker is made, drained or repaired.',
    subject,
    path: `${path}/pause`,
  };
  const resume: Control = {
    label: 'Resume',
    about: 'Lets drover make, drain and repair workers again.',
    subject,
    path: `${path}/resume`,
    question: {
      title: `Resume ${name}?`,
      verb: 'Resume',
      text: <p>All that the pause has held back goes ahead.</p>,
    },
  };
  const roll: Control = {
    label: 'Roll',
    about: `Updates the ${counted(stale.length, 'worker')} that ${stale.length === 1 ? 'is' : 'are'} out of date.`,
    subject,
    unavailable:
      cannotRoll || (stale.length === 0 && 'No worker is out of date, so there is nothing to roll.'),
    path: `${path}/roll`,
    question: { title: `Roll ${name}?`, verb: 'Roll', text: limits },
  };
  const replaceAll: Control = {
    label: 'Replace all',
    about: 'Replaces every worker, even one that is up to date.',
    danger: true,
    subject,
    unavailable: cannotRoll,
    path: `${path}/roll?all=true`,
    question: { title: `Replace every worker of ${name}?`, verb: 'Replace all', text: limits },
  };
  const cancelRoll: Control = {
    label: 'Call off roll',
    about: `The roll has ${counted(rolling.length, 'worker')} still to go.`,
    subject,
    unavailable: rollStays,
    path: `${path}/roll?cancel=true`,
    question: {
      title: `Call off the roll of ${name}?`,
      verb: 'Call off',
      text: <p>Replacements that were asked for are taken back, and their drains end.</p>,
    },
  };
  const reboot: Control = {
    label: 'Reboot all',
    about: 'Drains and restarts each worker, one at a time.',
    subject,
    unavailable:
      workers.every((each) => rebootObstacle(each, stopped)) &&
      `${name} has no worker that can be rebooted now.`,
    path: `${path}/reboot`,
    question: {
      title: `Reboot the workers of ${name}?`,
      verb: 'Reboot all',
      text: <p>They go one at a time. If one does not come back, the others are left alone.</p>,
    },
  };
  const cancelReboots: Control = {
    label: 'Call off reboots',
    about: `${counted(rebooting.length, 'worker')} still to be rebooted.`,
    subject,
    path: `${path}/reboot?cancel=true`,
  };

  const controls = {
    pause: paused ? resume : pause,
    roll,
    replaceAll,
    ...(rolling.length > 0 && { cancelRoll }),
    reboot,
    ...(rebooting.length > 0 && { cancelReboots }),
  };
  return <ControlsCard to="roll, pause or reboot a pool" controls={controls} />;
}
