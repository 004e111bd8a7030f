import { Chart } from "../chart/Chart";
import { linesOf } from "../chart/lines";
import { MetricChart, type Named, SlicedChart, StackedMetrics } from "../chart/MetricChart";
import { RollingChart } from "../chart/RollingChart";
import { namesLike, type Run, resolve, useScope } from "../data/run";
import { loadSeries, useWhole } from "../data/series";
import { useMay } from "../data/session";
import type { Series } from "../data/types";
import { useView } from "../data/view";
import { show } from "../format";
import { Choice, Gauge, Grid, Hint, Section } from "../parts/layout";
import { KL } from "../parts/pins";
import { type Column, Table } from "../parts/Table";
import { category, ramp } from "../theme";
import { MarksKey } from "./Overview";

const K3_KL = KL.replace(/kl$/, "k3_kl");
const ESTIMATORS: [string, string][] = [
  ["k3", "k3, steadier"],
  ["k1", "mean(−d)"],
];
const WINDOWS: [string, string][] = [
  ["300", "5 min"],
  ["900", "15 min"],
  ["3600", "1 h"],
];

function byLag(run: Run, suffix: string): Named[] {
  const found = namesLike(run, new RegExp(`^partial/(\\d+)/${suffix}$`));
  return found.sort((a, b) => Number(a[1]) - Number(b[1])).map(([name, lag]) => [name, `lag ${lag}`]);
}

function difference(whole: Series, part: Series): Series {
  const parts = new Map(part.steps.map((step, index) => [step, Number(part.values[index])]));
  const shared = whole.steps.flatMap((step, index) => (parts.has(step) ? [{ step, index }] : []));
  return {
    steps: shared.map(({ step }) => step),
    times: shared.map(({ index }) => whole.times[index] ?? 0),
    values: shared.map(({ step, index }) => Number(whole.values[index]) - (parts.get(step) ?? 0)),
  };
}

/** Drift is worked out here, so that a run which logged only the two KLs has it too. */
function Split({ kl }: { kl: string }) {
  return (
    <Chart
      title="KL, split into its causes"
      note="Engine mismatch is KL at lag 0; drift is the rest · nats"
      question={["split", kl]}
      load={async ({ run }, { axis, smoothing, range }) => {
        const [all, fresh] = await Promise.all([
          loadSeries(run, kl, range),
          loadSeries(run, `partial/0/${kl}`, range),
        ]);
        const parts = { overall: all, "engine mismatch": fresh, drift: difference(all, fresh) };
        return Object.entries(parts).flatMap(([label, series], index) =>
          linesOf(run, series, { label, colour: category(index), axis, smoothing, sign: 1 }),
        );
      }}
    />
  );
}

function LatestLags({ lags, kl }: { lags: Named[]; kl: string }) {
  const klOf = (name: string) => name.replace(/frac$/, kl);
  const series = useWhole(lags.flatMap(([name]) => [name, klOf(name)]));
  if (!series) return null;
  const step = Math.max(...lags.map(([name]) => series(name).steps.at(-1) ?? -1));
  const at = (name: string) => (series(name).steps.at(-1) === step ? series(name).values.at(-1) : undefined);
  const rows = lags.map(([name, label], index) => ({ name, label, colour: ramp(index, lags.length) }));
  const columns: Column<(typeof rows)[number]>[] = [
    { title: "Lag", text: true, cell: ({ label }) => label },
    {
      title: "Share of tokens",
      cell: ({ name, colour }) => <Gauge share={Number(at(name))} colour={colour} />,
    },
    { title: "KL", cell: ({ name }) => show(at(klOf(name))) },
  ];
  return step < 0 ? null : (
    <section class="card panel">
      <h3>Step {step}, by lag</h3>
      <Table
        label="Lags at the last step"
        columns={columns}
        rows={rows.filter(({ name }) => at(name) !== undefined)}
      />
    </section>
  );
}

function Rolling() {
  const given = useView().get("window");
  const window = Number((WINDOWS.find(([seconds]) => seconds === given) ?? WINDOWS[0])?.[0]);
  const charts: [string, string, ...Named[]][] = [
    ["Staleness", "steps", ["partial/avg_staleness", "mean lag"]],
    ["KL", "nats", [KL, "all tokens"], [`partial/0/${KL}`, "lag 0"]],
    ["Reward", "reward", ["dynsam/rewards/mean", "reward"]],
    ["Infrastructure errors", "share", ["dynsam/infra_error/seq_rate", "errored"]],
    [
      "Throughput",
      "tokens/s",
      ["throughput/generated_tokens_per_s", "generated"],
      ["throughput/trained_tokens_per_s", "trained"],
    ],
    ["Spend", "USD/h", ["cost/usd_per_hour", "an hour"]],
  ];
  return (
    <Section
      title="Inside the step"
      note="Each minute, over a trailing window"
      actions={<Choice label="Window" name="window" options={WINDOWS} />}
    >
      <Grid>
        {charts.map(([title, unit, ...metrics]) => (
          <RollingChart
            key={title}
            title={`${title}, rolling`}
            note={unit}
            unit={unit}
            metrics={metrics}
            window={window}
          />
        ))}
      </Grid>
    </Section>
  );
}

export function OffPolicy() {
  const { run } = useScope();
  const isPrivate = useMay("read");
  const hasK3 = run.metrics.has(`partial/0/${K3_KL}`);
  const kl = useView().get("estimator") !== "k1" && hasK3 ? K3_KL : KL;
  const [shares, kls] = [byLag(run, "frac"), byLag(run, kl)];
  const split = run.metrics.has(kl) && run.metrics.has(`partial/0/${kl}`);
  const fromEvents = ["funnel/trained/rollouts", "funnel/generated/rollouts"].some(
    (n) => run.metrics.get(n)?.computed,
  );
  const definition = (role: string) =>
    run.roles[role] && { note: `${run.roles[role].metric}: ${run.roles[role].definition}` };
  const staleness: Named[] = [
    ["@staleness", "mean"],
    ["partial/oldest_staleness", "oldest"],
    ["partial/newest_staleness", "newest"],
    ["partial/max_staleness", "largest"],
  ];
  return (
    <>
      {(resolve(run, "@staleness") || resolve(run, "@mismatch")) && (
        <Section
          title="How stale, and how far apart"
          note={<MarksKey />}
          actions={hasK3 && <Choice label="KL estimator" name="estimator" options={ESTIMATORS} />}
        >
          <Grid wide>
            <StackedMetrics
              title="Tokens by lag"
              note="Share of trained tokens"
              metrics={shares}
              ordered
              shares
            />
            {split ? (
              <Split kl={kl} />
            ) : (
              <MetricChart
                title="Trainer against engine"
                metrics={[["@mismatch", "mismatch"]]}
                {...definition("mismatch")}
              />
            )}
            <MetricChart title="KL by lag" metrics={kls} ordered />
            {shares.length > 0 && <LatestLags lags={shares} kl={kl} />}
            <MetricChart title="Staleness" metrics={staleness} {...definition("staleness")} />
            {isPrivate && (
              <SlicedChart title="Staleness by cluster" metric="partial/avg_staleness" by="cluster" />
            )}
          </Grid>
        </Section>
      )}
      {!shares.length && (
        <Hint call="run.trained(step, versions, mask, rollout_logprobs, trainer_logprobs)">
          Staleness and KL by lag
        </Hint>
      )}
      {fromEvents && <Rolling />}
    </>
  );
}
