import { useLayoutEffect, useRef } from 'preact/hooks';
import { returnToPlace } from '../data/route.ts';

let arrived = false;

/** Names the page. On a move to another page it takes the focus, as a load would. */
export function Heading({ text }: { text: string }) {
  const heading = useRef<HTMLHeadingElement>(null);
  useLayoutEffect(() => {
    document.title = `${text} · drover`;
    const moved = arrived;
    arrived = true;
    if (!moved) return undefined;
    heading.current?.focus({ preventScroll: true });
    return returnToPlace();
  }, [text]);
  return (
    <h1 ref={heading} tabIndex={-1}>
      {text}
    </h1>
  );
}
