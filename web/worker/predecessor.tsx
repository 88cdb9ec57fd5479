import { useEffect, useState } from 'preact/hooks';
import type { EventResource } from '../../src/model/formats/api-resources.ts';
import { ApiError, errorMessageOf, pathOf } from '../data/client.ts';
import { useLive } from '../data/live.ts';
import { ConsoleTail } from '../logic/console-tail.ts';
import { formatReason } from '../logic/format.ts';
import type { Predecessor } from '../logic/predecessor.ts';
import { Age } from '../ui/age.tsx';
import { Card } from '../ui/card.tsx';
import { Message } from '../ui/message.tsx';
import { Time } from '../ui/time.tsx';

export function Gone({ predecessor: { removed, cause } }: { predecessor: Predecessor }) {
  return (
    <p class="card empty" role="status">
      <b>This worker is gone</b>
      drover removed it <Age of={removed.time} suffix=" ago" /> (<Time of={removed.time} />)
      {cause ? <Message text={`, because ${cause}.`} /> : '.'}
    </p>
  );
}

interface Props {
  title: string;
  failure: EventResource;
  /** Only the last failure of a name has its log kept. */
  isLast: boolean;
}

export function PastFailure({ title, failure: { id, name, reason, message, time }, isLast }: Props) {
  const { readOnly } = useLive();
  return (
    <Card
      title={title}
      class="console past"
      aside={
        <span class="muted end">
          <Time of={time} />
        </span>
      }
    >
      <p class="note">
        <b>{formatReason(reason)}:</b>{' '}
        {/* That advice would now lead to another worker's console, or to none. */}
        <Message text={message.replace(/; see `drover console \S+`$/, '')} />
      </p>
      {isLast && !readOnly && <KeptConsole key={id} name={name} />}
    </Card>
  );
}

function KeptConsole({ name }: { name: string }) {
  const { client, connected } = useLive();
  const [open, setOpen] = useState(false);
  const [text, setText] = useState('Loading…');
  useEffect(() => {
    if (!open || !connected) return;
    const [stop, tail] = [new AbortController(), new ConsoleTail()];
    client
      .stream(`${pathOf('workers', name)}/console?previous=true`, 'text/plain', stop.signal, (piece) =>
        tail.add(piece),
      )
      .then(
        () => setText(tail.read().text || 'It wrote nothing to its console.'),
        (error) => error instanceof ApiError && setText(errorMessageOf(error)),
      );
    return () => stop.abort();
  }, [open, connected]);
  return (
    <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary class="note">Its console</summary>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it has to scroll by keyboard */}
      <pre role="log" aria-live="off" aria-label="Serial log of the worker that failed" tabIndex={0}>
        {text}
      </pre>
    </details>
  );
}
