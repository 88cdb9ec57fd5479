import { useRef } from 'preact/hooks';
import { LiveContext, useSnapshots } from '../data/live.ts';
import { Badge } from '../ui/badge.tsx';
import { Icon } from '../ui/icon.tsx';
import { Page } from './pages.tsx';

export function Dashboard({ token, onSignOut }: { token: string; onSignOut(why: string): void }) {
  const { live, lost } = useSnapshots(token, () =>
    onSignOut('drover does not accept that token now; sign in again'),
  );
  const main = useRef<HTMLElement>(null);

  function skip(event: Event): void {
    // The fragment is the route, so it must stay.
    event.preventDefault();
    main.current?.focus();
  }

  return (
    <LiveContext.Provider value={live}>
      <header class="top">
        {/* biome-ignore lint/a11y/useValidAnchor: it is a link, to a place on the page */}
        <a class="skip" href="#main" onClick={skip}>
          Skip to content
        </a>
        <div class="bar">
          <a class="brand" href="#/">
            <img src="icon.svg" alt="" />
            drover
          </a>
          {live?.readOnly && (
            <span class="badge idle">
              <Icon name="lock" />
              {live.scales.length > 0 ? 'Scale only' : 'Read-only'}
            </span>
          )}
          <span role="status">
            {lost ? <Badge tone="bad">Offline</Badge> : live && <Badge tone="good">Live</Badge>}
          </span>
          <button type="button" onClick={() => onSignOut('')}>
            Sign out
          </button>
        </div>
        {lost && (
          <p class="lost" role="alert">
            <b>Connection lost:</b> {lost}. Trying again.{' '}
            {live && `What you see is stale, from ${new Date(live.takenAt).toLocaleTimeString()}.`}
          </p>
        )}
      </header>
      <main id="main" ref={main} tabIndex={-1} class={lost ? 'stale' : ''}>
        {!live && <h1 class="empty">Connecting to drover…</h1>}
        {live && <Page />}
      </main>
    </LiveContext.Provider>
  );
}
