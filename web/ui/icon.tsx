const RING = 'M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5';

/** Each tone has a shape of its own, so that none is told by colour alone. */
const PATHS = {
  good: `${RING}M5.4 8.2l1.8 1.8l3.4-3.8`,
  bad: `${RING}M5.9 5.9l4.2 4.2m0-4.2l-4.2 4.2`,
  warn: 'M8 2l6.5 11.5h-13zM8 6.6v3M8 11.6v.01',
  busy: `${RING}M8 4.8V8l2.2 1.4`,
  idle: `${RING}M6.5 6v4M9.5 6v4`,
  none: RING,
  lock: 'M3.5 7.5h9v6h-9zM5.5 7.5V5a2.5 2.5 0 0 1 5 0v2.5',
  back: 'M9.5 3.5L5 8l4.5 4.5',
  minus: 'M3.5 8h9',
  plus: 'M3.5 8h9M8 3.5v9',
};

export function Icon({ name }: { name: keyof typeof PATHS }) {
  return (
    <svg class={`icon ${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
