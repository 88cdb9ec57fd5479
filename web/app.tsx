import { render } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { rememberPlace } from './data/route.ts';
import { storedToken, storeToken, takeTokenFromAddress } from './data/token.ts';
import { Dashboard } from './shell/dashboard.tsx';
import { SignIn } from './shell/sign-in.tsx';

function App() {
  const [token, setToken] = useState(() => takeTokenFromAddress() ?? storedToken());
  const [notice, setNotice] = useState('');
  useEffect(() => storeToken(token), [token]);
  useEffect(() => {
    // Pasting the address into a tab that has the page already loads nothing.
    const take = (): void => {
      const given = takeTokenFromAddress();
      if (given) setToken(given);
    };
    addEventListener('hashchange', take);
    return () => removeEventListener('hashchange', take);
  }, []);

  function signOut(why: string): void {
    storeToken(null);
    setNotice(why);
    setToken(null);
  }

  if (token === null) return <SignIn notice={notice} onToken={setToken} />;
  return <Dashboard key={token} token={token} onSignOut={signOut} />;
}

addEventListener(
  'click',
  ({ target }) => target instanceof Element && target.closest('a') && rememberPlace(),
);

const root = document.getElementById('app');
if (root) render(<App />, root);
