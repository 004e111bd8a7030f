import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/layout.css";
import "./styles/chart.css";
import "./styles/panels.css";
import { render } from "preact";
import { useState } from "preact/hooks";
import { begin, live } from "./data/live";
import { session, signOut, useMay } from "./data/session";
import { useStore } from "./data/store";
import { useAddress } from "./data/view";
import { RunList } from "./pages/RunList";
import { RunPage } from "./pages/RunPage";
import { Sql } from "./pages/Sql";
import { Dialog } from "./parts/Dialog";
import { Icon } from "./parts/Icon";
import { SignIn } from "./parts/SignIn";
import { dark, toggleTheme } from "./theme";

function Page() {
  const { status, runs } = useStore(live);
  const who = useStore(session);
  const path = useAddress().pathname;
  const id = /^\/runs\/([^/]+)/.exec(path)?.[1];
  const summary = runs.get(id ?? "");
  if (who && !who.public && !who.scopes.includes("read")) {
    return (
      <div class="welcome">
        <h1>Sign in</h1>
        <SignIn />
      </div>
    );
  }
  if (path === "/query") return <Sql />;
  if (status !== "live" && !runs.size) return <p aria-busy={status === "connecting"} />;
  if (id === undefined) return <RunList runs={[...runs.values()]} />;
  if (summary) return <RunPage key={id} summary={summary} />;
  return (
    <div class="welcome">
      <h1>No such run yet</h1>
      <p>
        If <code>{id}</code> sends an event, it will appear here. <a href="/">See all runs</a>.
      </p>
    </div>
  );
}

function Account() {
  const who = useStore(session);
  const [asking, setAsking] = useState(false);
  return (
    <>
      {useMay("sql") && <a href="/query">SQL</a>}
      {(who?.signed_in || who?.public) && (
        <button type="button" class="link" onClick={() => (who.signed_in ? signOut() : setAsking(true))}>
          {who.signed_in ? "Sign out" : "Sign in"}
        </button>
      )}
      {asking && (
        <Dialog title="Sign in" onClose={() => setAsking(false)}>
          <SignIn />
        </Dialog>
      )}
    </>
  );
}

function App() {
  const locked = useStore(session)?.scopes.length === 0 && !session.value?.public;
  const { status } = useStore(live);
  const theme = `Switch to the ${useStore(dark) ? "light" : "dark"} theme`;
  return (
    <>
      <header class="top">
        <a class="brand" href="/">
          <img src="/static/icon.svg" alt="" width="20" height="20" />
          Rollscope
        </a>
        <Account />
        <span hidden={locked} class={`connection ${status}`} role="status">
          {{ connecting: "Connecting", live: "Live", disconnected: "Disconnected" }[status]}
        </span>
        <button type="button" class="icon" onClick={toggleTheme} title={theme} aria-label={theme}>
          <Icon name="theme" />
        </button>
      </header>
      {status === "disconnected" && (
        <p class="banner critical offline" role="alert">
          The server cannot be reached, so these numbers are not updating. Trying again…
        </p>
      )}
      <main>
        <Page />
      </main>
    </>
  );
}

begin();
render(<App />, document.getElementById("app") as HTMLElement);
