import type { ComponentChildren } from 'preact';
import { useEffect, useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { SECOND } from '../../src/common/units.ts';
import type { Request } from '../data/action.ts';
import { useLive } from '../data/live.ts';
import { useQuery } from '../data/query.ts';
import { Refusal } from './message.tsx';
import { IGNORE_REPEATS } from './repeats.ts';

/** Longer than a double click or a double tap. */
const READING_TIME = 0.6 * SECOND;

export interface Asking<T> {
  title: string;
  /** On the button that confirms. */
  verb: string;
  /** Asks the daemon what would happen. Until it has answered, and while it refuses, nothing can be confirmed. */
  preview?: Request<T>;
  /** Stands for the choices inside the question that the preview depends on. */
  choices?: string;
  body(previewed: T): ComponentChildren;
}

/** `changed` and `offline` say why the question withdrew itself. */
export type Outcome = 'yes' | 'no' | 'changed' | 'offline';

interface Props<T> extends Asking<T> {
  /** Stands for what is asked about. The question closes when it changes. */
  subject: string;
  onClose(outcome: Outcome): void;
}

/** The browser keeps the focus inside, closes it on Escape, and gives the focus back. */
export function Question<T>({ title, verb, preview, choices = '', body, subject, onClose }: Props<T>) {
  const { connected } = useLive();
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  const close = (outcome: Outcome): void => dialog.current?.close(outcome);
  const asked = useRef(subject).current;
  useLayoutEffect(() => dialog.current?.showModal(), []);
  useLayoutEffect(() => {
    if (!connected) close('offline');
    else if (subject !== asked) close('changed');
  }, [connected, subject]);

  const { value, problem } = useQuery(choices, preview);
  // The last text stays while a new choice is previewed, so that the choice keeps the focus.
  const shown = useRef(value);
  shown.current = value ?? shown.current;
  const opened = useHasLasted('');
  const read = useHasLasted(JSON.stringify([choices, value, problem]));
  const armed = read && !problem && (!preview || value !== undefined);

  return (
    <dialog
      ref={dialog}
      class={opened ? '' : 'opening'}
      aria-labelledby={id}
      aria-describedby={`${id}-text`}
      onClose={({ currentTarget }) => onClose((currentTarget.returnValue || 'no') as Outcome)}
      onMouseDown={(event) => opened || event.preventDefault()}
      {...IGNORE_REPEATS}
    >
      <h2 id={id}>{title}</h2>
      <div id={`${id}-text`} aria-live="polite">
        {!preview || shown.current !== undefined
          ? body(shown.current as T)
          : !problem && <p class="muted">Asking drover what this would do…</p>}
      </div>
      <Refusal text={problem} />
      <div class="buttons">
        <button type="button" autofocus onClick={() => close('no')}>
          Cancel
        </button>
        <button
          type="button"
          class="danger solid"
          aria-disabled={!armed}
          onClick={() => armed && close('yes')}
        >
          {verb}
        </button>
      </div>
    </dialog>
  );
}

/** Whether `text` has stayed the same for long enough that a click can be an answer to it. */
function useHasLasted(text: string): boolean {
  const [lasted, setLasted] = useState<string | null>(null);
  useEffect(() => {
    const timer = setTimeout(() => setLasted(text), READING_TIME);
    return () => clearTimeout(timer);
  }, [text]);
  return lasted === text;
}
