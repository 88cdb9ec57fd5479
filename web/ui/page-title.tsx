import type { ComponentChildren } from 'preact';
import { useLive } from '../data/live.ts';
import { overviewLink } from '../data/route.ts';
import { Heading } from './heading.tsx';
import { Icon } from './icon.tsx';

/** The way back to the overview, and the heading with whatever stands beside it. */
export function PageTitle({ text, children }: { text: string; children?: ComponentChildren }) {
  return (
    <>
      <a class="back" href={overviewLink()}>
        <Icon name="back" />
        {useLive().status.name}
      </a>
      <div class="title">
        <Heading text={text} />
        {children}
      </div>
    </>
  );
}
