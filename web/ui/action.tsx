import { useEffect, useId, useLayoutEffect, useState } from 'preact/hooks';
import { type Request, useAction } from '../data/action.ts';
import { useLive } from '../data/live.ts';
import { Notice, Refusal } from './message.tsx';
import { type Asking, type Outcome, Question } from './question.tsx';
import { IGNORE_REPEATS } from './repeats.ts';

export const OFFLINE = 'drover cannot be reached, so nothing can be changed';

interface Props<T> {
  label: string;
  /** For a screen reader, where the label alone does not say what it acts on. It must contain the label. */
  name?: string;
  /** Stands for what it acts on, such as an id and a state. A change closes its question and drops its refusal. */
  subject: string;
  /** Why it cannot be used now, if it cannot. */
  unavailable?: string | false | null;
  danger?: boolean;
  question?: Asking<T>;
  /** Called before the question opens, to reset the choices in it. */
  onAsk?(): void;
  request: Request;
}

/**
 * A button that changes something. It asks first if it has a question, and says why when it cannot be used. Its
 * messages follow it, so put it in an element of the class `buttons`, which gives them a line of their own.
 */
export function Action<T>({ label, name, subject, unavailable, danger, question, onAsk, request }: Props<T>) {
  const { connected } = useLive();
  const why = connected ? unavailable || '' : OFFLINE;
  const state = `${subject}/${unavailable || ''}`;
  const { refusal, busy, send } = useAction(state);
  const [asking, setAsking] = useState<Asking<T> | null>(null);
  const [notice, setNotice] = useState('');
  useLayoutEffect(() => setNotice(''), [state, connected]);
  useEffect(() => {
    // The next click dismisses it. A blur would be too early: what is being clicked would move away.
    const dismiss = (): void => setNotice('');
    document.addEventListener('click', dismiss, true);
    return () => document.removeEventListener('click', dismiss, true);
  }, []);
  const id = useId();

  function press(): void {
    setNotice(why);
    if (why || busy) return;
    if (!question) return void send(request);
    onAsk?.();
    setAsking(question);
  }

  function close(outcome: Outcome): void {
    setAsking(null);
    if (outcome === 'yes') void send(request);
    if (outcome === 'changed')
      setNotice(`Nothing was done: ${why || 'it changed while the question was open'}`);
  }

  return (
    <>
      {/* Not `disabled`, which would drop the focus and hide the reason from a keyboard or a finger. */}
      <button
        type="button"
        class={danger ? 'danger' : ''}
        aria-label={name}
        aria-disabled={Boolean(why) || busy}
        aria-describedby={why ? id : undefined}
        title={why.replaceAll('`', '') || undefined}
        onClick={press}
        {...IGNORE_REPEATS}
      >
        {label}
      </button>
      {why && (
        <span id={id} hidden>
          {why}
        </span>
      )}
      <Notice text={notice} />
      <Refusal text={refusal} />
      {asking && <Question {...(question ?? asking)} subject={state} onClose={close} />}
    </>
  );
}
