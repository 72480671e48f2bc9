// Calls to the director, with the pass that this browser got for its link.

export async function call(name, request = {}, pass = localStorage.pass) {
  const response = await fetch(`api/${name}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${pass}` },
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(30000),
  });
  if (response.ok) return response.json();
  if (response.status === 401 && pass === localStorage.pass) signOut();
  throw new Error((await response.text()).trim());
}

export async function signIn() {
  const link = location.hash.match(/^#pass=([\w.]+)$/);
  if (!link) return;
  history.replaceState(null, "", location.pathname);
  // A link that has run out leaves things as they were.
  await call("sign-in", {}, link[1]).then(({ pass }) => { localStorage.pass = pass; }, () => {});
}

export const isSignedIn = () => "pass" in localStorage;
export const signOut = () => localStorage.removeItem("pass");
