/** What each colour of a chart means, by its class. A screen reader has the chart's text instead. */
export function Key({ of }: { of: Record<string, string> }) {
  return (
    <p class="chart-key" aria-hidden="true">
      {Object.entries(of).map(([kind, label]) => (
        <span key={kind} class={`chart-${kind}`} data-label={label} />
      ))}
    </p>
  );
}
