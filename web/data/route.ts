import { useEffect, useState } from 'preact/hooks';

export function workerLink(name: string): string {
  return `#/workers/${name}`;
}

function routed(): string | undefined {
  return /^#\/workers\/([^/]+)\/?$/.exec(location.hash)?.[1];
}

/** The worker that the address names. With none, the page is the overview. */
export function useRoutedWorker(): string | undefined {
  const [name, setName] = useState(routed);
  useEffect(() => {
    const follow = (): void => setName(routed());
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  return name;
}
