import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { useLive } from '../data/live.ts';
import { Action } from '../ui/action.tsx';
import { Refusal } from '../ui/message.tsx';
import { attach, type Progress } from './attach.ts';
import { loadScreen } from './load.ts';
import type { Screen } from './screen.ts';

const NOT_LOADED = {
  type: 'ended',
  reason: 'NotLoaded',
  message: "the terminal's code could not be fetched",
} as const;

function statusOf(progress: Progress, connected: boolean): string {
  if (progress.type === 'ended') return progress.reason === 'LoggedOut' ? 'The shell has ended.' : '';
  if (!connected) return 'drover does not answer, so what you type may not arrive.';
  if (progress.type === 'notLoggedIn')
    return `No root shell: ${progress.message}. This is the plain console. Press Enter for its login prompt.`;
  return {
    connecting: 'Connecting…',
    attached: 'Starting a root shell…',
    loggedIn: 'You have a root shell.',
  }[progress.type];
}

interface Props {
  name: string;
  /** Why it cannot be attached to now, if it cannot. */
  unavailable: string;
  onClose(): void;
}

export function Terminal({ name, unavailable, onClose }: Props) {
  const { client, connected } = useLive();
  const parent = useRef<HTMLDivElement>(null);
  const closer = useRef<HTMLButtonElement>(null);
  const [screen, setScreen] = useState<Screen | null>(null);
  // Each new object is a new try. None is made unasked, since each starts a root shell.
  const [attempt, setAttempt] = useState({ force: false });
  const [progress, setProgress] = useState<Progress>({ type: 'connecting' });
  const [spoken, setSpoken] = useState(false);

  useLayoutEffect(() => closer.current?.focus(), []);
  useEffect(() => {
    setProgress({ type: 'connecting' });
    if (screen) {
      screen.terminal.focus();
      return attach(client, { name, ...attempt }, screen, setProgress);
    }
    let wanted = true;
    loadScreen().then(
      ({ openScreen }) =>
        wanted && parent.current && setScreen(openScreen(parent.current, () => closer.current?.focus())),
      () => wanted && setProgress(NOT_LOADED),
    );
    return () => {
      wanted = false;
    };
  }, [screen, attempt]);
  useEffect(() => screen?.dispose, [screen]);
  useEffect(() => {
    if (screen) screen.terminal.options.screenReaderMode = spoken;
  }, [screen, spoken]);

  const ended = progress.type === 'ended' ? progress : undefined;
  const busy = ended?.reason === 'ConsoleBusy';
  // The daemon's words for a busy console name a flag of the command line.
  const cause = busy ? `somebody else is attached to the console of ${name}` : ended?.message;
  const takeOver = {
    title: `Take over the console of ${name}?`,
    verb: 'Take over',
    body: () => <p>Whoever has it now is disconnected, and their shell is ended.</p>,
  };
  return (
    <>
      {/* biome-ignore lint/a11y/useSemanticElements: it is no form */}
      <div
        class="screen"
        role="group"
        aria-label={`Terminal of ${name}. Control and right bracket leaves it.`}
      >
        <div ref={parent} />
      </div>
      <Refusal text={ended && ended.reason !== 'LoggedOut' ? `Not connected: ${cause}.` : ''} />
      <div class="buttons">
        <button ref={closer} type="button" onClick={onClose}>
          Close terminal
        </button>
        {ended && (
          <Action
            label="Connect again"
            subject={name}
            unavailable={unavailable}
            request={async () => setAttempt({ force: false })}
          />
        )}
        {busy && (
          <Action
            label="Take over"
            subject={name}
            unavailable={unavailable}
            question={takeOver}
            request={async () => setAttempt({ force: true })}
          />
        )}
        <label class="check">
          <input type="checkbox" checked={spoken} onChange={() => setSpoken(!spoken)} />
          Screen reader
        </label>
        <span class="muted end">Ctrl-] or Shift+Tab leaves the terminal.</span>
        <p role="status" class="muted whole">
          {statusOf(progress, connected)}
        </p>
      </div>
    </>
  );
}
