// What has happened, newest first, and the forms with which operators add to it.

import { useState } from "preact/hooks";
import { GLYPHS } from "../chart/overlay";
import { postEvent } from "../data/api";
import { now } from "../data/live";
import { useScope } from "../data/run";
import { useWhole } from "../data/series";
import { useMay } from "../data/session";
import type { Moment } from "../data/types";
import { dated, duration, headline, show, usd, when } from "../format";
import { Problem } from "./layout";

const RECENT_STEPS = 3;

function useMayPost(): boolean {
  const replaying = useScope().run.asOf !== undefined;
  return useMay("ingest") && !replaying;
}

interface FormProps {
  label: string;
  action: string;
  event: (text: string) => object;
  onDone?: () => void;
}

function OperatorForm({ label, action, event, onDone }: FormProps) {
  const { run } = useScope();
  const [text, setText] = useState("");
  const [state, setState] = useState<{ busy?: boolean; error?: string }>({});
  async function submit(submitted: Event) {
    submitted.preventDefault();
    setState({ busy: true });
    try {
      await postEvent(run.id, { ...event(text.trim()), time: now() });
      setText("");
      setState({});
      onDone?.();
    } catch (error) {
      setState({ error: (error as Error).message });
    }
  }
  return (
    <form class="inline" onSubmit={submit}>
      <input
        type="text"
        aria-label={label}
        placeholder={label}
        value={text}
        onInput={(e) => setText(e.currentTarget.value)}
      />
      <button type="submit" disabled={state.busy || !text.trim()}>
        {action}
      </button>
      <Problem error={state.error} />
    </form>
  );
}

export function Reason({ restart }: { restart: Moment }) {
  const [editing, setEditing] = useState(false);
  const mayPost = useMayPost();
  if (editing) {
    const event = (reason: string) => ({ type: "restart_reason", at: restart.time, reason });
    return (
      <OperatorForm
        label="Why did it restart?"
        action="Save"
        event={event}
        onDone={() => setEditing(false)}
      />
    );
  }
  return (
    <>
      {restart.text ?? <span class="muted">No reason given.</span>}{" "}
      {mayPost && (
        <button type="button" class="link" onClick={() => setEditing(true)}>
          {restart.text ? "Edit" : "Give one"}
        </button>
      )}
    </>
  );
}

export function MomentItem({ moment }: { moment: Moment }) {
  const { summary } = useScope().run;
  const { kind, time, step, lost_seconds, lost_usd } = moment;
  const lost = lost_seconds ? ` · lost ${duration(lost_seconds)}${lost_usd ? `, ${usd(lost_usd)}` : ""}` : "";
  return (
    <li>
      <span class={`glyph ${kind}`}>
        {GLYPHS[kind as keyof typeof GLYPHS] ?? (kind === "crash" ? "×" : "○")}
      </span>
      <div>
        <strong>{headline(moment)}</strong>
        <small>{` ${dated(summary, time)}${step === null || kind === "restart" ? "" : ` · step ${step}`}${lost}`}</small>
        <p>{kind === "restart" ? <Reason restart={moment} /> : moment.text}</p>
      </div>
    </li>
  );
}

export function Feed() {
  const mayPost = useMayPost();
  const { run } = useScope();
  const wall = useWhole(["timing_s/wall"])?.("timing_s/wall");
  const steps = (wall?.steps ?? []).slice(-RECENT_STEPS).map((step, index, recent) => {
    const time = wall?.times.at(index - recent.length) ?? 0;
    const item = (
      <li key={`step ${step}`}>
        <span class="glyph">○</span>
        <div>
          Step {step} finished
          <small>
            {run.summary.estimated_times
              ? dated(run.summary, time)
              : `${when(time)} · ${show(wall?.values.at(index - recent.length), "seconds")}`}
          </small>
        </div>
      </li>
    );
    return { time, item };
  });
  const moments = run.timeline.map((moment) => {
    const key = [moment.kind, moment.time, moment.dataset].join();
    return { time: moment.time, item: <MomentItem key={key} moment={moment} /> };
  });
  return (
    <section class="card panel" aria-label="Events">
      <h3>Events and notices</h3>
      {mayPost && (
        <OperatorForm label="Write a notice" action="Post" event={(text) => ({ type: "notice", text })} />
      )}
      <ol class="feed">
        {[...steps, ...moments]
          .sort((a, b) => a.time - b.time)
          .reverse()
          .map(({ item }) => item)}
      </ol>
    </section>
  );
}
