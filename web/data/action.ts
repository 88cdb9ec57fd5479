import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { type ApiClient, ApiError } from './client.ts';
import { useLive } from './live.ts';

export type Request<T = unknown> = (client: ApiClient) => Promise<T>;

export interface Sender {
  /** Why the last request failed, for as long as that may be true. Otherwise empty. */
  refusal: string;
  busy: boolean;
  /** Returns whether it was accepted. A request that is made while another is in flight follows it. */
  send(request: Request): Promise<boolean>;
}

interface Failure {
  text: string;
  /** It reports a change of the subject that no snapshot has shown yet, so it must outlast that change. */
  ahead: boolean;
}

function failureOf(error: unknown): Failure {
  if (error instanceof ApiError) return { text: error.message, ahead: error.status === 412 };
  return { text: 'drover did not answer, so this may or may not have been done', ahead: false };
}

/**
 * Sends a control's requests. `subject` stands for all that a refusal could depend on. A refusal is dropped when
 * that changes, and when a lost connection returns.
 */
export function useAction(subject: string): Sender {
  const { client, connected, refresh } = useLive();
  const [failure, setFailure] = useState<Failure | null>(null);
  const [waiting, setWaiting] = useState(0);
  const queue = useRef<Promise<unknown>>(Promise.resolve());
  useLayoutEffect(() => setFailure((last) => (last?.ahead ? { ...last, ahead: false } : null)), [subject]);
  useLayoutEffect(() => {
    if (connected) setFailure(null);
  }, [connected]);

  async function attempt(request: Request): Promise<boolean> {
    setFailure(null);
    try {
      await request(client);
      return true;
    } catch (error) {
      setFailure(failureOf(error));
      return false;
    } finally {
      setWaiting((count) => count - 1);
      refresh();
    }
  }

  function send(request: Request): Promise<boolean> {
    setWaiting((count) => count + 1);
    const sent = queue.current.then(() => attempt(request));
    queue.current = sent;
    return sent;
  }
  return { refusal: failure?.text ?? '', busy: waiting > 0, send };
}
