import type { PlanResource } from '../../src/model/formats/plan-resource.ts';
import { effectOf, fateOf } from '../../src/model/formats/plan-text.ts';
import { useLive } from '../data/live.ts';
import { Card } from '../ui/card.tsx';
import { Message } from '../ui/message.tsx';
import { useShowMore } from '../ui/show-more.tsx';

export function Settings({ changes }: Pick<PlanResource, 'changes'>) {
  const plane = useLive().status.controlPlane;
  return (
    <Card title="Settings">
      {changes.length === 0 && <p class="empty">No setting has changed.</p>}
      <ul class="rows">
        {changes.map((change) => (
          <li key={change.key}>
            <div class="line">
              <b>{change.key}</b>
              <span class="muted end">{effectOf(change, plane)}</span>
            </div>
            {change.contents && <p>The file that it names has changed.</p>}
            {(change.from ?? change.to) !== undefined && (
              <p>
                From <Value text={change.from} tone="bad" /> to <Value text={change.to} tone="good" />
              </p>
            )}
          </li>
        ))}
      </ul>
    </Card>
  );
}

function Value({ text, tone }: { text: string | undefined; tone: 'bad' | 'good' }) {
  return text === undefined ? <i>not set</i> : <code class={`value ${tone}`}>{text}</code>;
}

export function Sizes({ sizes = [] }: Pick<PlanResource, 'sizes'>) {
  const lines = sizes.map((size) => ({
    name: size.pool,
    message: `${size.live} now, ${size.file} in the file; ${fateOf(size)}`,
  }));
  return <Lines title="Sizes that differ from the file" lines={lines} />;
}

export function Lines({
  title,
  lines,
}: {
  title: string;
  lines: readonly { name: string; message: string }[];
}) {
  const [shown, more] = useShowMore(lines, 12);
  if (lines.length === 0) return null;
  return (
    <Card title={title}>
      <ol class="rows">
        {shown.map(({ name, message }) => (
          <li key={`${name}/${message}`}>
            <b>{name}:</b> <Message text={message} />
          </li>
        ))}
      </ol>
      {more}
    </Card>
  );
}
