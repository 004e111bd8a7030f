import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/layout.css";
import "./styles/chart.css";
import "./styles/panels.css";
import { render } from "preact";
import { connect, live } from "./data/live";
import { useStore } from "./data/store";
import { useAddress } from "./data/view";
import { RunList } from "./pages/RunList";
import { RunPage } from "./pages/RunPage";
import { Icon } from "./parts/Icon";
import { dark, toggleTheme } from "./theme";

function Page() {
  const { status, runs } = useStore(live);
  const id = /^\/runs\/([^/]+)/.exec(useAddress().pathname)?.[1];
  const summary = runs.get(id ?? "");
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

function App() {
  const { status } = useStore(live);
  const theme = `Switch to the ${useStore(dark) ? "light" : "dark"} theme`;
  return (
    <>
      <header class="top">
        <a class="brand" href="/">
          <img src="/static/icon.svg" alt="" width="20" height="20" />
          Rollscope
        </a>
        <span class={`connection ${status}`} role="status">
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

connect();
render(<App />, document.getElementById("app") as HTMLElement);
