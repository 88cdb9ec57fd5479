import { useState } from 'preact/hooks';
import type { WorkerResource } from '../../src/model/formats/api-resources.ts';
import type { Request } from '../data/action.ts';
import { pathOf } from '../data/client.ts';
import { Action } from '../ui/action.tsx';
import { RebootAndKeep } from './reboot-and-keep.tsx';

export function Actions({ worker }: { worker: WorkerResource }) {
  const [shrink, setShrink] = useState(false);
  const { id, name, pool, phase } = worker;
  // The name may pass to a successor while a question is open, so each request says which worker it means.
  const request =
    (method: string, rest: string): Request =>
    (client) =>
      client.call(method, pathOf('workers', name) + rest, undefined, { 'if-match': `"${id}"` });
  const leaving = phase === 'Draining' || phase === 'Deleting';
  const subject = `${id}/${worker.protected}/${leaving}`;
  const isProtected = worker.protected && `${name} is protected; unprotect it first`;
  const isDeleting = phase === 'Deleting' && `${name} is already being deleted`;

  const keep = {
    title: `Keep ${name}?`,
    verb: 'Protect',
    body: () => (
      <p>
        Its drain is called off. {pool} grows again if it had shrunk, or else loses a successor that it has
        made.
      </p>
    ),
  };
  const unprotect = {
    title: `Unprotect ${name}?`,
    verb: 'Unprotect',
    body: () => (
      <p>A scale-down, roll or repair that its protection holds back may then remove it at once.</p>
    ),
  };

  return (
    <div class="buttons end">
      <RebootAndKeep worker={worker} />
      {!worker.standby && (
        <Action
          label={worker.protected ? 'Unprotect' : 'Protect'}
          subject={subject}
          unavailable={isDeleting}
          question={worker.protected ? unprotect : leaving ? keep : undefined}
          request={request('POST', worker.protected ? '/unprotect' : '/protect')}
        />
      )}
      <Action
        label="Replace"
        subject={subject}
        unavailable={isProtected || (leaving && `${name} is already being removed`)}
        question={{
          title: `Replace ${name}?`,
          verb: 'Replace',
          body: () => (
            <p>
              A new worker takes its place, within the pool's rollout limits. Disks that are not retained are
              lost for good.
            </p>
          ),
        }}
        request={request('POST', '/replace')}
      />
      <Action
        label="Delete"
        danger
        subject={subject}
        unavailable={isProtected || isDeleting}
        onAsk={() => setShrink(false)}
        question={{
          title: `Delete ${name}?`,
          verb: 'Delete',
          body: () => (
            <>
              <p>It is drained and deleted. Disks that are not retained are lost for good.</p>
              {!worker.standby && (
                <label class="check">
                  <input type="checkbox" checked={shrink} onChange={() => setShrink(!shrink)} />
                  Shrink {pool} by one, so that nothing takes its place
                </label>
              )}
            </>
          ),
        }}
        request={request('DELETE', `?shrink=${shrink}`)}
      />
    </div>
  );
}
