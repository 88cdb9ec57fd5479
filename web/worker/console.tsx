import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { useConsole } from '../data/console.ts';
import { type Live, useLive } from '../data/live.ts';
import { conditionOf } from '../logic/phases.ts';
import { Terminal } from '../terminal/terminal.tsx';
import { Action } from '../ui/action.tsx';
import { Card } from '../ui/card.tsx';
import { Refusal } from '../ui/message.tsx';

/** A worker's serial log, or a terminal in its place. */
export function Console({ name }: { name: string }) {
  const unavailable = whyNoTerminal(useLive(), name);
  const [showing, setShowing] = useState<'log' | 'terminal' | 'logAgain'>('log');
  const buttons = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (showing === 'logAgain') buttons.current?.querySelector('button')?.focus();
  }, [showing]);

  if (showing === 'terminal') {
    return (
      <Card title="Console" class="console">
        <Terminal name={name} unavailable={unavailable} onClose={() => setShowing('logAgain')} />
      </Card>
    );
  }
  return (
    <Log name={name}>
      <div class="buttons" ref={buttons}>
        <Action
          label="Open terminal"
          subject={name}
          unavailable={unavailable}
          request={async () => setShowing('terminal')}
        />
      </div>
    </Log>
  );
}

function whyNoTerminal({ workers, hosts }: Live, name: string): string {
  const worker = workers.find((each) => each.name === name);
  if (!worker) return '';
  if (hosts.some((host) => host.name === worker.host && host.kind === 'machine'))
    return `${name} is a physical machine; use \`drover ssh ${name}\`, or its own console`;
  const running = conditionOf(worker, 'Running')?.status;
  if (running === 'Unknown') return `${name} is on ${worker.host}, which cannot be reached`;
  return running === 'False' ? `${name} is not running` : '';
}

function Log({ name, children }: { name: string; children: ComponentChildren }) {
  const { log, problem } = useConsole(name);
  const screen = useRef<HTMLPreElement>(null);
  const [following, setFollowing] = useState(true);
  // New lines push the oldest out, which would move the text under a reader.
  const held = useRef(log);
  if (following || !held.current?.text) held.current = log;
  const shown = held.current;
  useLayoutEffect(() => {
    if (following) screen.current?.scrollTo(0, screen.current.scrollHeight);
  }, [shown, following]);

  const follow = (
    <label class="end check">
      <input type="checkbox" checked={following} onChange={() => setFollowing(!following)} />
      Follow
    </label>
  );
  const placeholder = problem
    ? ''
    : shown
      ? 'Nothing has been written to the console yet.'
      : 'Reading the log…';
  return (
    <Card title="Console" class="console" aside={follow}>
      <pre
        ref={screen}
        role="log"
        aria-live="off"
        aria-label="Serial log"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it has to scroll by keyboard
        tabIndex={0}
        onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) =>
          setFollowing(scrollHeight - scrollTop - clientHeight < 8)
        }
      >
        {shown?.text || placeholder}
      </pre>
      <Refusal text={problem && `The log cannot be read: ${problem}. Trying again.`} />
      {shown?.text !== log?.text && (
        <p class="muted note">More has been written. Turn on Follow to see it.</p>
      )}
      {shown?.cut && (
        <p class="muted note">
          This is the end of the log. <code>drover console {name}</code> gives all of it.
        </p>
      )}
      {children}
    </Card>
  );
}
