import { Icon } from './icon.tsx';

/** A message of the daemon's, which puts commands in backquotes. */
export function Message({ text }: { text: string }) {
  return <>{text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? <code>{part}</code> : part))}</>;
}

export function Refusal({ text }: { text: string }) {
  if (!text) return null;
  return (
    <p class="refusal" role="alert">
      <Icon name="bad" />
      <span>
        <Message text={text} />
      </span>
    </p>
  );
}

/** Says why a control did nothing, where nothing has failed. */
export function Notice({ text }: { text: string }) {
  if (!text) return null;
  return (
    <p class="notice" role="alert">
      <Message text={text} />
    </p>
  );
}
