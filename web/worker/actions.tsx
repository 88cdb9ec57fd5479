import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { ActionPreview } from '../../src/model/formats/action-preview.ts';
import type { WorkerResource } from '../../src/model/formats/api-resources.ts';
import { pathOf } from '../data/client.ts';
import { useLive } from '../data/live.ts';
import { trueConditionOf } from '../logic/phases.ts';
import { Action } from '../ui/action.tsx';
import { Fates } from '../ui/fates.tsx';
import { PlannedAction } from '../ui/planned-action.tsx';
import { RebootAndKeep } from './reboot-and-keep.tsx';

export function Actions({ worker }: { worker: WorkerResource }) {
  const { pools } = useLive().status;
  const [shrink, setShrink] = useState(false);
  const { id, name, pool, phase } = worker;
  const path = pathOf('workers', name);
  // The name may pass to a successor while a question is open, so each request says which worker it means.
  const headers = { 'if-match': `"${id}"` };
  const leaving = phase === 'Draining' || phase === 'Deleting';
  const subject = `${id}/${worker.protected}/${leaving}`;

  const isProtected = worker.protected && `${name} is protected; unprotect it first`;
  const isDeleting = phase === 'Deleting' && `${name} is already being deleted`;
  const isLeaving = leaving && `${name} is already being removed`;
  const isDue = trueConditionOf(worker, 'ReplacementPending') && `${name} is already waiting to be replaced`;
  const hasNoPool =
    pools.some((each) => each.name === pool && each.image === null) &&
    `${pool} has left the config, so no worker can be made for it`;

  const question = (verb: string, text: ComponentChildren) => ({
    title: `${verb} ${name}?`,
    verb,
    text: <p>{text}</p>,
  });
  const unprotect = question('Unprotect', 'A scale-down, roll or repair may then remove it.');
  const keep = question(
    'Protect',
    `Its drain is called off. If ${pool} had shrunk for it, the pool grows again.`,
  );

  return (
    <div class="buttons end">
      <RebootAndKeep worker={worker} />
      {!worker.standby && (
        <PlannedAction
          label={worker.protected ? 'Unprotect' : 'Protect'}
          subject={subject}
          unavailable={isDeleting}
          path={`${path}/${worker.protected ? 'unprotect' : 'protect'}`}
          headers={headers}
          question={worker.protected ? unprotect : leaving ? keep : undefined}
        />
      )}
      <PlannedAction
        label="Replace"
        subject={subject}
        unavailable={isProtected || isLeaving || hasNoPool || isDue}
        path={`${path}/replace`}
        headers={headers}
        question={question('Replace', "This keeps to the pool's rollout limits.")}
      />
      <Action<ActionPreview>
        label="Delete"
        danger
        subject={subject}
        unavailable={isProtected || isDeleting}
        onAsk={() => setShrink(false)}
        question={{
          title: `Delete ${name}?`,
          verb: 'Delete',
          choices: `${shrink}`,
          preview: (client) => client.call('GET', `${path}/delete/preview?shrink=${shrink}`),
          body: (previewed) => (
            <>
              {!worker.standby && (
                <label class="check">
                  <input type="checkbox" checked={shrink} onChange={() => setShrink(!shrink)} />
                  Shrink {pool} by one, so that nothing takes its place
                </label>
              )}
              <Fates of={previewed} />
            </>
          ),
        }}
        request={(client) => client.call('DELETE', `${path}?shrink=${shrink}`, undefined, headers)}
      />
    </div>
  );
}
