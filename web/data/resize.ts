import { useLayoutEffect, useState } from 'preact/hooks';
import type { PoolResource } from '../../src/model/formats/api-resources.ts';
import { sizeIn } from '../logic/size.ts';
import { useAction } from './action.ts';
import { ApiError, pathOf } from './client.ts';

/** `generation` is the pool's at the last keystroke, so that a change made since is noticed. */
interface Draft {
  text: string;
  generation: number;
}

export interface Resize {
  /** As the daemon last described it. */
  pool: PoolResource;
  /** What the field holds. */
  text: string;
  /** The size that is being saved, if one is. */
  saving: number | null;
  /** Something else has set the size since the last keystroke. */
  conflict: boolean;
  refusal: string;
  /** Null gives the field back to the pool's own size. */
  edit(text: string | null): void;
  save(size: number): Promise<void>;
}

/** A pool's size while the user edits it and the daemon, or somebody else, changes it. */
export function useResize(listed: PoolResource): Resize {
  const [draft, setDraft] = useState<Draft | null>(null);
  const [saving, setSaving] = useState<number | null>(null);
  // The answer to a change comes before the snapshot that shows it.
  const [answer, setAnswer] = useState<PoolResource | null>(null);
  const pool = answer && answer.generation > listed.generation ? answer : listed;
  const text = draft?.text ?? `${pool.replicas}`;
  const { refusal, send } = useAction(`${text}/${pool.generation}`);

  const isSettled = saving === null && sizeIn(text) === pool.replicas;
  useLayoutEffect(() => {
    if (isSettled && text === `${pool.replicas}`) setDraft(null);
    if (pool === listed) setAnswer(null);
  });

  async function save(replicas: number): Promise<void> {
    const [path, headers] = [`${pathOf('pools', pool.name)}/scale`, { 'if-match': `"${pool.generation}"` }];
    setSaving(replicas);
    await send(async (client) => {
      try {
        const saved = await client.call<PoolResource>('PUT', path, { replicas }, headers);
        setAnswer(saved);
        setDraft((last) =>
          last && sizeIn(last.text) !== replicas ? { ...last, generation: saved.generation } : null,
        );
      } catch (error) {
        // The next snapshot shows this as a conflict.
        if (!(error instanceof ApiError && error.status === 412)) throw error;
      }
    });
    setSaving(null);
  }

  return {
    pool,
    text,
    saving,
    conflict: draft !== null && saving === null && !isSettled && draft.generation !== pool.generation,
    refusal,
    edit: (next) => setDraft(next === null ? null : { text: next, generation: pool.generation }),
    save,
  };
}
