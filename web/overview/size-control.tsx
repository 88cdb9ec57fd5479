import { useState } from 'preact/hooks';
import type { PoolResource } from '../../src/model/formats/api-resources.ts';
import { useAction } from '../data/action.ts';
import { pathOf } from '../data/client.ts';
import { useLive } from '../data/live.ts';
import { counted } from '../logic/format.ts';
import { Icon } from '../ui/icon.tsx';
import { Refusal } from '../ui/message.tsx';
import { Question } from '../ui/question.tsx';

/** `from` is the pool as the user saw it on starting, so that a change made since is not overwritten. */
interface Draft {
  text: string;
  from: PoolResource;
}

export function SizeControl({ pool: listed }: { pool: PoolResource }) {
  const { connected } = useLive();
  const { refusal, send } = useAction(`${listed.generation}`);
  const [draft, setDraft] = useState<Draft | null>(null);
  const [asking, setAsking] = useState(false);
  // The answer to a change comes before the snapshot that shows it.
  const [answer, setAnswer] = useState<{ over: PoolResource; pool: PoolResource } | null>(null);
  const pool = answer?.over.generation === listed.generation ? answer.pool : listed;

  const { text, from } = draft ?? { text: `${pool.replicas}`, from: pool };
  const wanted = Number(text);
  const changed = text !== '' && wanted !== from.replicas;
  const edit = (next: string): void => setDraft(next === `${pool.replicas}` ? null : { text: next, from });
  const step = (by: number): void => edit(`${Math.max(0, Math.round(wanted) + by)}`);

  async function scale(): Promise<void> {
    const [path, headers] = [`${pathOf('pools', pool.name)}/scale`, { 'if-match': `"${from.generation}"` }];
    await send(async (client) =>
      setAnswer({ over: listed, pool: await client.call('PUT', path, { replicas: wanted }, headers) }),
    );
    setDraft(null);
  }

  function submit(event: Event): void {
    event.preventDefault();
    if (!changed) return;
    if (wanted < from.replicas) setAsking(true);
    else void scale();
  }

  function answered(confirmed: boolean): void {
    setAsking(false);
    if (confirmed) void scale();
    else setDraft(null);
  }

  return (
    <>
      <form onSubmit={submit}>
        <fieldset class="size" disabled={!connected}>
          <div class="stepper">
            <button type="button" aria-label={`One fewer in ${pool.name}`} onClick={() => step(-1)}>
              <Icon name="minus" />
            </button>
            <input
              type="number"
              min={0}
              required
              aria-label={`Size of ${pool.name}`}
              value={text}
              onInput={({ currentTarget }) => edit(currentTarget.value)}
            />
            <button type="button" aria-label={`One more in ${pool.name}`} onClick={() => step(1)}>
              <Icon name="plus" />
            </button>
          </div>
          {/* Not disabled, which would drop the focus once it has been pressed. */}
          <button type="submit" class={changed ? 'solid' : ''} aria-disabled={!changed}>
            {changed ? `Scale to ${wanted}` : 'Scale'}
          </button>
        </fieldset>
      </form>
      <Refusal text={refusal} />
      {asking && (
        <Question
          title={`Scale ${pool.name} down to ${wanted}?`}
          verb="Scale down"
          subject={`${pool.generation}`}
          onClose={(outcome) => answered(outcome === 'yes')}
          body={() => (
            <p>
              This drains and deletes {counted(from.replicas - wanted, 'worker')}. Disks that are not retained
              are lost for good.
            </p>
          )}
        />
      )}
    </>
  );
}
