import { useState } from 'preact/hooks';
import type { HostResource } from '../../src/model/formats/api-resources.ts';
import { pathOf } from '../data/client.ts';
import { type Control, ControlsCard } from '../ui/controls-card.tsx';
import { useRefusalOf } from '../ui/planned-action.tsx';

/** `hasRunning` says that a worker or member still runs there, which a stop is to power off. */
export function HostActions({
  host: { name, state },
  hasRunning,
}: {
  host: HostResource;
  hasRunning: boolean;
}) {
  const [skipsDrains, setSkipsDrains] = useState(false);
  const path = pathOf('hosts', name);
  const subject = `${name}/${state}`;
  const isForgotten = state === 'forgotten' && `${name} was given up as dead; start it first.`;
  const noEvacuation = isForgotten || (state === 'evacuated' && `${name} is already evacuated.`);
  const refusal = useRefusalOf(!noEvacuation && `${path}/evacuate`);

  const stop: Control = {
    label: 'Stop',
    about: 'Drains its workers and powers them off. They keep their disks.',
    danger: true,
    subject,
    unavailable: isForgotten || (state === 'stopped' && `${name} is already stopped.`),
    path: `${path}/stop?force=${skipsDrains}`,
    onAsk: () => setSkipsDrains(false),
    question: {
      title: `Stop ${name}?`,
      verb: skipsDrains ? 'Stop with no drain' : 'Stop',
      text: (
        <>
          <p>
            Its workers {skipsDrains ? 'go down with their pods' : 'are drained first'}, and stay off until it
            is started. The host itself stays on.
          </p>
          <label class="check">
            <input type="checkbox" checked={skipsDrains} onChange={() => setSkipsDrains(!skipsDrains)} />
            Skip the drains, whatever disruption budgets say
          </label>
        </>
      ),
    },
  };
  const forceStop: Control = {
    label: 'Force the stop',
    about: 'Some workers still run. This powers them off without waiting for their drains.',
    danger: true,
    subject,
    path: `${path}/stop?force=true`,
    question: {
      title: `Power off the workers of ${name} with no drain?`,
      verb: 'Stop with no drain',
      text: <p>Their pods go down with them, whatever disruption budgets say.</p>,
    },
  };
  const start: Control = {
    label: 'Start',
    about: 'Starts its workers, and lets it take new ones.',
    subject,
    unavailable: state === 'active' && `${name} is already in service.`,
    path: `${path}/start`,
    question: {
      title: `Start ${name}?`,
      verb: 'Start',
      text: <p>It runs its workers and takes new ones again.</p>,
    },
  };
  const evacuate: Control = {
    label: 'Evacuate',
    about: 'Replaces its workers on other hosts, and gives it no more.',
    danger: true,
    subject,
    unavailable: noEvacuation || refusal,
    path: `${path}/evacuate`,
    question: {
      title: `Evacuate ${name}?`,
      verb: 'Evacuate',
      text: <p>Successors are made on other hosts, within each pool's rollout limits.</p>,
    },
  };

  const controls = { stop: state === 'stopped' && hasRunning ? forceStop : stop, start, evacuate };
  return <ControlsCard to="stop, start or evacuate a host" controls={controls} />;
}
