import type { ComponentChildren } from 'preact';

/** Leaves out those that have no value. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }) {
  return (
    <dl>
      {Object.entries(of).map(([label, value]) =>
        value ? (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ) : null,
      )}
    </dl>
  );
}
