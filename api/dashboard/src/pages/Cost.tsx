import { MetricChart } from "../chart/MetricChart";
import { namesLike, useScope } from "../data/run";
import { sum, useWhole } from "../data/series";
import type { CostItem, Moment } from "../data/types";
import { count, dated, duration, NONE, show, usd } from "../format";
import { Reason } from "../parts/Feed";
import { Gauge, Grid, Hint, Section } from "../parts/layout";
import { type Column, Table } from "../parts/Table";
import { category } from "../theme";
import { MarksKey } from "./Overview";

function Accounts() {
  const { cost } = useScope().run.summary;
  if (!cost.items.length) return null;
  const columns: Column<CostItem>[] = [
    { title: "Cluster", text: true, cell: (item) => item.cluster },
    {
      title: "Pool",
      text: true,
      cell: (item) => (item.kind === "spend" ? `${item.name} (one-off)` : item.name),
    },
    { title: "GPUs", cell: (item) => count(item.gpus) },
    { title: "An hour, now", cell: (item) => usd(item.usd_per_hour || null) },
    { title: "So far", cell: (item) => usd(item.usd) },
    { title: "Share", cell: (item) => <Gauge share={item.usd / (cost.usd ?? 0)} /> },
  ];
  return (
    <section class="card panel">
      <h3>By cluster and pool</h3>
      <Table label="Cost by cluster and pool" wraps columns={columns} rows={cost.items} />
    </section>
  );
}

function Funnel() {
  const { run } = useScope();
  const dropped = namesLike(run, /^funnel\/dropped\/(.+)\/rollouts$/s).map(
    ([, reason]) => `dropped/${reason}`,
  );
  const stages = ["generated", "errored", ...dropped, "trained"].filter((s) =>
    run.metrics.has(`funnel/${s}/rollouts`),
  );
  const series = useWhole(stages.flatMap((stage) => [`funnel/${stage}/rollouts`, `funnel/${stage}/tokens`]));
  if (!stages.length) return <Hint call="run.rollout(…), run.dropped(…) and run.trained(…)">The funnel</Hint>;
  const total = (stage: string, unit: string) => sum(series?.(`funnel/${stage}/${unit}`));
  const kept = (stage: string) => stage === "generated" || stage === "trained";
  const columns: Column<string>[] = [
    { title: "Stage", text: true, cell: (stage) => stage.replace(/^dropped\//, "dropped: ") },
    { title: "Rollouts", cell: (stage) => count(total(stage, "rollouts")) },
    { title: "Tokens", cell: (stage) => show(total(stage, "tokens")) },
    {
      title: "Of rollouts generated",
      cell: (stage) => (
        <Gauge
          share={Number(total(stage, "rollouts")) / Number(total("generated", "rollouts"))}
          colour={category(kept(stage) ? 0 : 1)}
        />
      ),
    },
  ];
  return (
    <section class="card panel">
      <h3>
        From generated to trained<small> over kept steps</small>
      </h3>
      <Table label="Funnel" columns={columns} rows={stages} />
    </section>
  );
}

function When({ time }: { time: number }) {
  return <span class="nowrap">{dated(useScope().run.summary, time)}</span>;
}

const RESTARTS: Column<Moment>[] = [
  { title: "When", text: true, cell: (m) => <When time={m.time} /> },
  { title: "From step", cell: (m) => (m.resume_step === null ? NONE : count(m.step)) },
  { title: "Time lost", cell: (m) => duration(m.lost_seconds ?? 0) },
  { title: "Money lost", cell: (m) => usd(m.lost_usd) },
  { title: "Reason", text: true, cell: (m) => <Reason key={m.time} restart={m} /> },
];

export function Cost() {
  const { summary, timeline } = useScope().run;
  const { usd: total, lost_usd: lost } = summary.cost;
  const restarts = timeline.filter((moment) => moment.kind === "restart");
  return (
    <>
      <Section title="Where it goes">
        <Grid wide>
          {total === null ? <Hint call="run.rate(usd_per_hour=…)">Cost</Hint> : <Accounts />}
          <Funnel />
        </Grid>
      </Section>
      <Section title="By step" note={<MarksKey />}>
        <Grid>
          <MetricChart
            title="Cost so far"
            metrics={[
              ["cost/total_usd", "total"],
              ["cost/lost_usd", "lost"],
            ]}
          />
          <MetricChart title="Cost per step" metrics={[["cost/step_usd", "cost"]]} />
          <MetricChart title="Per million trained tokens" metrics={[["cost/usd_per_mtok", "cost"]]} />
          <MetricChart
            title={`Time per step${summary.estimated_times ? ", estimated" : ""}`}
            metrics={[["timing_s/wall", "time"]]}
          />
        </Grid>
      </Section>
      {restarts.length > 0 && (
        <Section
          title="Lost to restarts"
          note={lost && total ? `${usd(lost)}, or ${show(lost / total, "share")} of the cost` : ""}
        >
          <div class="card panel">
            <Table label="Restarts" wraps columns={RESTARTS} rows={restarts} />
          </div>
        </Section>
      )}
    </>
  );
}
