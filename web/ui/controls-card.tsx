import type { ComponentChildren } from 'preact';
import { useLive } from '../data/live.ts';
import { Card } from './card.tsx';
import { Icon } from './icon.tsx';
import { Message } from './message.tsx';
import { type Planned, PlannedAction } from './planned-action.tsx';

/** Shows its controls to the full token, and tells any other why there are none. `to` completes "It takes the full token to". */
export function FullTokenOnly({ to, children }: { to: string; children: ComponentChildren }) {
  const { readOnly, scales } = useLive();
  if (!readOnly) return <>{children}</>;
  const rights = scales.length > 0 ? `only reads, and scales ${scales.join(', ')}` : 'only reads';
  return (
    <p class="locked muted">
      <Icon name="lock" />
      <span>
        This token {rights}. It takes the full token to {to}.
      </span>
    </p>
  );
}

export interface Control extends Planned {
  /** Shown beside the button, unless it is unavailable: then the reason is. */
  about: string;
}

/** By a key that stays when a control turns into its opposite, so that the focus stays too. */
export function ControlsCard({ to, controls }: { to: string; controls: Record<string, Control> }) {
  return (
    <Card title="Actions">
      <FullTokenOnly to={to}>
        <ul class="rows">
          {Object.entries(controls).map(([key, { about, ...control }]) => (
            <li key={key} class="buttons control">
              <p class="muted">
                <Message text={control.unavailable || about} />
              </p>
              <PlannedAction {...control} />
            </li>
          ))}
        </ul>
      </FullTokenOnly>
    </Card>
  );
}
