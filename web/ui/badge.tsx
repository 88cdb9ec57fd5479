import type { ComponentChildren } from 'preact';
import type { Tone } from '../logic/phases.ts';
import { Icon } from './icon.tsx';

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return (
    <span class={`badge ${tone}`}>
      <Icon name={tone} />
      {children}
    </span>
  );
}
