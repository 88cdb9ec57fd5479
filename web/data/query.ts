import { useEffect, useRef, useState } from 'preact/hooks';
import type { Request } from './action.ts';
import { errorMessageOf } from './client.ts';
import { useLive } from './live.ts';

export interface Answer<T> {
  /** The last answer for this key, if one has come. */
  value?: T;
  /** Why the last request failed, or empty. */
  problem: string;
}

/** Reads what the snapshot does not hold: at once, when `key` changes, and again after each snapshot. */
export function useQuery<T>(key: string, request: Request<T> | undefined): Answer<T> {
  const { client, takenAt } = useLive();
  const [answer, setAnswer] = useState<Answer<T> & { key: string }>({ key, problem: '' });
  const turns = useRef({ asked: 0, shown: 0 }).current;
  useEffect(() => {
    const turn = ++turns.asked;
    const show = (next: Answer<T>): void => {
      // A slow answer must not replace a newer one.
      if (turn < turns.shown) return;
      turns.shown = turn;
      setAnswer((last) => ({ ...(last.key === key && last), ...next, key }));
    };
    request?.(client).then(
      (value) => show({ value, problem: '' }),
      (error) => show({ problem: errorMessageOf(error) }),
    );
  }, [key, takenAt]);
  return answer.key === key ? answer : { problem: '' };
}
