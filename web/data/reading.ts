import { useRef, useState } from 'preact/hooks';
import type { Request } from './action.ts';
import { errorMessageOf } from './client.ts';
import { useLive } from './live.ts';

interface Result<T> {
  value?: T;
  /** Why the last read failed, or empty. */
  problem: string;
}

export interface Reading<T> extends Result<T> {
  busy: boolean;
  /** The caller need not handle a rejection, since `problem` shows it. */
  read(): Promise<T>;
  forget(): void;
}

/** Like `useQuery`, for what costs the daemon too much to be read again after each snapshot. */
export function useReading<T>(request: Request<T>): Reading<T> {
  const { client } = useLive();
  const [state, setState] = useState<Result<T> & { busy: boolean }>({ problem: '', busy: false });
  const latest = useRef<Promise<T> | null>(null);

  function read(): Promise<T> {
    const asked = request(client);
    latest.current = asked;
    setState((last) => ({ ...last, busy: true }));
    const show = (result: Result<T>): void => {
      if (latest.current === asked) setState({ ...result, busy: false });
    };
    asked.then(
      (value) => show({ value, problem: '' }),
      (error) => show({ problem: errorMessageOf(error) }),
    );
    return asked;
  }

  function forget(): void {
    latest.current = null;
    setState({ problem: '', busy: false });
  }
  return { ...state, read, forget };
}
