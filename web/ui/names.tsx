/** The workers that a question is about. All are there, and a long list scrolls. */
export function Names({ label, names }: { label: string; names: readonly string[] }) {
  return (
    <ul class="names" aria-label={label} tabIndex={names.length > 6 ? 0 : undefined}>
      {names.map((name) => (
        <li key={name}>{name}</li>
      ))}
    </ul>
  );
}
