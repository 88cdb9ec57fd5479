import type { WorkerResource } from '../../src/model/formats/api-resources.ts';
import { pathOf } from '../data/client.ts';
import { useLive } from '../data/live.ts';
import { awaitsReboot, rebootObstacle, stoppedAmong } from '../logic/pending.ts';
import { trueConditionOf } from '../logic/phases.ts';
import { PlannedAction, useRefusalOf } from '../ui/planned-action.tsx';

/** Reboots a worker, and calls off its reboot, drain or replacement. */
export function RebootAndKeep({ worker }: { worker: WorkerResource }) {
  const { id, name, pool, phase } = worker;
  const path = pathOf('workers', name);
  const headers = { 'if-match': `"${id}"` };
  const isWaiting = awaitsReboot(worker);
  const obstacle = rebootObstacle(worker, stoppedAmong(useLive().hosts));
  const pending =
    phase === 'Draining' ? 'drain' : trueConditionOf(worker, 'ReplacementPending') && 'replacement';
  const refusal = useRefusalOf(Boolean(pending) && `${path}/keep`);
  const reboot = {
    title: `Reboot ${name}?`,
    verb: 'Reboot',
    text: <p>Its pods are evicted first, as their disruption budgets allow.</p>,
  };
  return (
    <>
      {pending && (
        <PlannedAction
          label={`Call off ${pending}`}
          subject={id}
          unavailable={refusal}
          path={`${path}/keep`}
          headers={headers}
          question={{
            title: `Call off the ${pending} of ${name}?`,
            verb: 'Call off',
            text: (
              <p>
                {name} stays and takes pods again. If {pool} had shrunk for it, the pool grows again.
              </p>
            ),
          }}
        />
      )}
      <PlannedAction
        label={isWaiting ? 'Call off reboot' : 'Reboot'}
        subject={`${id}/${isWaiting}`}
        unavailable={!isWaiting && obstacle}
        path={`${path}/reboot${isWaiting ? '?cancel=true' : ''}`}
        headers={headers}
        question={isWaiting ? undefined : reboot}
      />
    </>
  );
}
