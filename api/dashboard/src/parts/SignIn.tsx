import { useState } from "preact/hooks";
import { signIn } from "../data/session";
import { Problem } from "./layout";

export function SignIn() {
  const [token, setToken] = useState("");
  const [error, setError] = useState<string>();
  function submit(event: Event) {
    event.preventDefault();
    signIn(token.trim()).catch((problem) => setError(problem.message));
  }
  return (
    <>
      <p class="muted">
        Paste a token with the read scope. An operator makes one with <code>rollscope token create NAME</code>
        .
      </p>
      <form class="inline" onSubmit={submit}>
        <input
          type="password"
          aria-label="Token"
          placeholder="Token"
          value={token}
          onInput={(e) => setToken(e.currentTarget.value)}
        />
        <button type="submit" disabled={!token.trim()}>
          Sign in
        </button>
        <Problem error={error} />
      </form>
    </>
  );
}
