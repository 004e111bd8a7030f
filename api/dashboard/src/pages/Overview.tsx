import { Benchmarks } from "../chart/Benchmarks";
import { MetricChart, SlicedChart, StackedMetrics } from "../chart/MetricChart";
import { GLYPHS } from "../chart/overlay";
import { namesLike, resolve, useRead, useScope } from "../data/run";
import type { SamplerState } from "../data/types";
import { adjust, useView, withView } from "../data/view";
import { Feed } from "../parts/Feed";
import { Findings } from "../parts/Findings";
import { Choice, Grid, Hint, Section } from "../parts/layout";
import { usePins } from "../parts/pins";
import { Sampler } from "../parts/Sampler";

const FIRST_FEW = 8;

export function MarksKey() {
  const { timeline } = useScope().run;
  const names = { restart: "restart", dataset: "dataset change", notice: "notice" };
  const kinds = (["restart", "dataset", "notice"] as const).filter((kind) =>
    timeline.some((m) => m.kind === kind),
  );
  return (
    <>
      {kinds.map((kind) => (
        <span class="key" key={kind}>
          <span class={`glyph ${kind}`}>{GLYPHS[kind]}</span> {names[kind]}
        </span>
      ))}
      <span class="key pointer-only">Drag to zoom</span>
    </>
  );
}

function Pinned() {
  const { run, runs } = useScope();
  const hidden = useView().has("unpin");
  const pins = usePins().filter(({ metrics }) =>
    metrics.some(([ref]) => runs.some((each) => resolve(each, ref))),
  );
  // A run that uses none of the usual names still opens on some of its own.
  const own = pins.length || hidden ? [] : [...run.metrics.keys()].slice(0, FIRST_FEW);
  const restore = hidden && (
    <button type="button" class="link" onClick={() => adjust({ unpin: null })}>
      Restore the standard charts
    </button>
  );
  return (
    <Section
      title="Pinned"
      note={<MarksKey />}
      actions={restore || <a href={withView({ tab: "metrics" })}>Pin more</a>}
    >
      <Grid>
        {pins.map(({ key, title, metrics }) => (
          <MetricChart key={key} pin={key} metrics={metrics} {...(title && { title })} />
        ))}
        {own.map((name) => (
          <MetricChart key={name} pin={name} metrics={[[name, name]]} />
        ))}
      </Grid>
      {!run.metrics.size && <Hint call="run.log({name: value}, step)">Charts</Hint>}
    </Section>
  );
}

function Composition() {
  const { run } = useScope();
  const shares = useView().get("mix") === "shares";
  const metric = ["funnel/trained/rollouts", "funnel/generated/rollouts"].find(
    (name) => run.metrics.get(name)?.computed,
  );
  if (!metric) return <Hint call="run.rollout(step, group, dataset=…, passed=…)">Batch composition</Hint>;
  const choice = (
    <Choice
      label="Composition as"
      name="mix"
      options={[
        ["counts", "Counts"],
        ["shares", "Shares"],
      ]}
    />
  );
  return (
    <Section title="Batch composition" actions={choice}>
      <Grid wide>
        <SlicedChart
          title="By dataset"
          note={`Rollouts ${metric.split("/")[1]}`}
          metric={metric}
          by="dataset"
          stack={shares ? "shares" : "counts"}
        />
        <StackedMetrics
          title="By harness"
          note="Rollouts generated"
          metrics={namesLike(run, /^harness\/(.+)\/rollouts$/s)}
          shares={shares}
        />
      </Grid>
    </Section>
  );
}

export function Overview() {
  const sampler = useRead<SamplerState>("/sampler").data;
  return (
    <>
      <Findings />
      <div class="with-rail">
        <div>
          <Benchmarks />
          <Pinned />
          <Composition />
        </div>
        <aside>
          <Section title="Activity">
            {sampler?.step === null && <Hint call="run.sampler(step, datasets)">Progress inside a step</Hint>}
            {sampler && sampler.step !== null && <Sampler state={sampler} />}
            <Feed />
          </Section>
        </aside>
      </div>
    </>
  );
}
