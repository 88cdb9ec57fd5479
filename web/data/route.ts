import { useEffect, useState } from 'preact/hooks';

// The address is `#/path?view`. The path says which page is shown, and the view how it is filtered and paged.

export interface Route {
  /** `#/workers/general-1` gives `['workers', 'general-1']`, and the overview an empty list. */
  path: string[];
  view: URLSearchParams;
}

/** Null or an empty text takes the key out of the address. */
export type ViewChanges = Record<string, string | null>;

const VIEW_CHANGED = 'viewchange';

let lastOverview = '#/';

export function linkTo(path: readonly string[], view: ViewChanges = {}): string {
  const query = new URLSearchParams(
    Object.entries(view).flatMap(([key, value]) => (value ? [[key, value]] : [])),
  );
  return `#/${path.map(encodeURIComponent).join('/')}${`${query}` && `?${query}`}`;
}

export function workerLink(name: string): string {
  return linkTo(['workers', name]);
}

/** The overview, filtered and paged as the user last left it. */
export function overviewLink(): string {
  return lastOverview;
}

/** Call it before a link is followed, so that Back returns to the same place on the page. */
export function rememberPlace(): void {
  history.replaceState({ scrollY }, '');
  if (routeOf(location.hash).path.length === 0) lastOverview = location.hash || '#/';
}

/** Scrolls to where the page was left, or to the top on a first visit. Gives the function that ends the attempt. */
export function returnToPlace(): () => void {
  const place: number = history.state?.scrollY ?? 0;
  scrollTo(0, place);
  let reached = scrollY;
  // The page may be too short until its charts have come. A user who has scrolled meanwhile is left alone.
  const growth = new ResizeObserver(() => {
    if (scrollY !== reached || reached >= place) return growth.disconnect();
    scrollTo(0, place);
    reached = scrollY;
  });
  growth.observe(document.body);
  return () => growth.disconnect();
}

function decoded(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function routeOf(hash: string): Route {
  const [, path = '', query = ''] = /^#\/([^?]*)\??(.*)$/.exec(hash) ?? [];
  return { path: path.split('/').filter(Boolean).map(decoded), view: new URLSearchParams(query) };
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    follow();
    for (const type of ['hashchange', VIEW_CHANGED]) addEventListener(type, follow);
    return () => {
      for (const type of ['hashchange', VIEW_CHANGED]) removeEventListener(type, follow);
    };
  }, []);
  return routeOf(hash);
}

/** Changes the view in place, so that Back leaves the page instead of undoing each keystroke. */
export function changeView(changes: ViewChanges): void {
  const { path, view } = routeOf(location.hash);
  history.replaceState(history.state, '', linkTo(path, { ...Object.fromEntries(view), ...changes }));
  dispatchEvent(new Event(VIEW_CHANGED));
}
