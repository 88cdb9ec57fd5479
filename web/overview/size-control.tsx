import { useId, useLayoutEffect, useState } from 'preact/hooks';
import type { ActionPreview } from '../../src/model/formats/action-preview.ts';
import type { PoolResource } from '../../src/model/formats/api-resources.ts';
import { pathOf } from '../data/client.ts';
import { useLive } from '../data/live.ts';
import { useResize } from '../data/resize.ts';
import { problemWithSize, sizeIn } from '../logic/size.ts';
import { OFFLINE } from '../ui/action.tsx';
import { Fates } from '../ui/fates.tsx';
import { Icon } from '../ui/icon.tsx';
import { Notice, Refusal } from '../ui/message.tsx';
import { type Outcome, Question } from '../ui/question.tsx';
import { IGNORE_REPEATS } from '../ui/repeats.ts';

export function SizeControl({ pool: listed }: { pool: PoolResource }) {
  const { connected } = useLive();
  const { pool, text, saving, conflict, refusal, edit, save } = useResize(listed);
  // A size that is entered during a save waits for it, since only then is it known whether the pool would shrink.
  const [entered, setEntered] = useState<number | null>(null);
  const [asked, setAsked] = useState<number | null>(null);
  const [triedOffline, setTriedOffline] = useState(false);
  useLayoutEffect(() => setTriedOffline(false), [connected]);
  useLayoutEffect(() => {
    if (entered === null || saving !== null) return;
    setEntered(null);
    if (entered < pool.replicas) setAsked(entered);
    if (entered > pool.replicas) void save(entered);
  }, [entered, saving]);

  const { name } = pool;
  const id = useId();
  const wanted = sizeIn(text);
  const problem = problemWithSize(text, pool);
  const changed = !problem && wanted !== (saving ?? pool.replicas);
  const step = (by: number): void => edit(`${Math.max(0, (problem ? pool.replicas : Number(wanted)) + by)}`);

  function submit(event: Event): void {
    event.preventDefault();
    setTriedOffline(!connected);
    if (connected && changed) setEntered(wanted ?? null);
  }

  function close(outcome: Outcome): void {
    if (outcome === 'yes' && asked !== null) void save(asked);
    if (outcome === 'no') edit(null);
    setAsked(null);
  }

  return (
    <>
      <form class="size" onSubmit={submit} onKeyDown={IGNORE_REPEATS.onKeyDown}>
        <div class="stepper">
          <button type="button" aria-label={`One fewer in ${name}`} onClick={() => step(-1)}>
            <Icon name="minus" />
          </button>
          {/* Not of the type number, which drops a comma unseen, and so turns 2,5 into 25. */}
          <input
            type="text"
            inputMode="numeric"
            autocomplete="off"
            aria-label={`Size of ${name}`}
            aria-invalid={Boolean(problem)}
            aria-describedby={id}
            value={text}
            onInput={({ currentTarget }) => edit(currentTarget.value)}
          />
          <button type="button" aria-label={`One more in ${name}`} onClick={() => step(1)}>
            <Icon name="plus" />
          </button>
        </div>
        {/* Not disabled, which would drop the focus once it has been pressed. */}
        <button
          type="submit"
          class={changed ? 'solid' : ''}
          aria-disabled={!changed || !connected}
          aria-describedby={id}
          title={connected ? undefined : OFFLINE}
          {...IGNORE_REPEATS}
        >
          {changed ? `Scale to ${wanted}` : saving === null ? 'Scale' : 'Saving…'}
        </button>
      </form>
      <div id={id} class="messages">
        <Notice text={triedOffline ? OFFLINE : ''} />
        <Notice text={conflict ? `The size was changed to ${pool.replicas} while you were editing it` : ''} />
        {/* The field is empty for a moment whenever a number is typed over. */}
        <Refusal text={(text && problem) || refusal} />
      </div>
      {asked !== null && <ScaleDown pool={pool} size={asked} onClose={close} />}
    </>
  );
}

function ScaleDown({
  pool,
  size,
  onClose,
}: {
  pool: PoolResource;
  size: number;
  onClose(outcome: Outcome): void;
}) {
  const path = `${pathOf('pools', pool.name)}/scale/preview?replicas=${size}`;
  return (
    <Question
      title={`Scale ${pool.name} down to ${size}?`}
      verb="Scale down"
      subject={`${pool.generation}`}
      preview={(client) => client.call<ActionPreview>('GET', path)}
      onClose={onClose}
      body={(preview) => (
        <>
          <Fates of={preview} />
          {pool.autoscale && <p>Its autoscaler may change the size again.</p>}
        </>
      )}
    />
  );
}
