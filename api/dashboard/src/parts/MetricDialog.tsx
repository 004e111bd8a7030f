// One metric, large, with its statistics and its meaning.

import { MetricChart } from "../chart/MetricChart";
import { useSettings } from "../chart/settings";
import { get } from "../data/api";
import { useLoad } from "../data/load";
import { useRead, useScope, useScoped } from "../data/run";
import { loadSeries } from "../data/series";
import type { GlossaryEntry, MetricInfo, Series, Slices } from "../data/types";
import { adjust, go, useView, withView } from "../data/view";
import { count, show } from "../format";
import { Dialog } from "./Dialog";
import { type Column, Table } from "./Table";

export function useGlossary(): GlossaryEntry[] {
  return useLoad("glossary", 0, () => get<{ metrics: GlossaryEntry[] }>("/glossary")).data?.metrics ?? [];
}

function statistics(label: string, series: Series) {
  const all = series.values.map(Number);
  const values = all.filter(Number.isFinite).sort((a, b) => a - b);
  const size = values.length;
  const mean = size ? values.reduce((a, b) => a + b, 0) / size : undefined;
  const squares = values.reduce((total, value) => total + (value - (mean ?? 0)) ** 2, 0);
  const middle = size ? ((values[(size - 1) >> 1] ?? 0) + (values[size >> 1] ?? 0)) / 2 : undefined;
  const numbers = { Last: all.at(-1), Min: values[0], Median: middle, Mean: mean, Max: values.at(-1) };
  const spread = size > 1 ? Math.sqrt(squares / (size - 1)) : undefined;
  return { label, numbers: { ...numbers, "Std dev": spread }, points: all.length, odd: all.length - size };
}

type Statistics = ReturnType<typeof statistics>;

function SliceSelect({ metric, by }: { metric: string; by: "dataset" | "cluster" }) {
  const current = useView().get(by) ?? "";
  const names = Object.keys(useRead<{ slices: Slices }>("/breakdown", { metric, by }).data?.slices ?? {});
  if (names.length < 2 && !current) return null;
  return (
    <select
      aria-label={by}
      value={current}
      onChange={(event) => adjust({ [by]: event.currentTarget.value || null })}
    >
      <option value="">Every {by}</option>
      {[...new Set([...names, current])].filter(Boolean).map((name) => (
        <option key={name} value={name}>
          {name}
        </option>
      ))}
    </select>
  );
}

function Meaning({ info }: { info: MetricInfo }) {
  const guidance = useGlossary().find((entry) => entry.guidance.topic === info.topic)?.guidance;
  const parts = [
    ["What it is", info.description],
    ["Formula", info.formula && <code>{info.formula}</code>],
    ["Why it matters", guidance?.why],
    ["Healthy", guidance?.healthy],
    ["What to check", guidance?.check],
  ].filter(([, text]) => text);
  return (
    <dl class="meaning">
      {parts.map(([title, text], index) => (
        <div key={index}>
          <dt>{title}</dt>
          <dd>{text}</dd>
        </div>
      ))}
    </dl>
  );
}

export function MetricDialog({ name }: { name: string }) {
  const view = useView();
  const { range } = useSettings();
  const info = useScope()
    .runs.map((run) => run.metrics.get(name))
    .find(Boolean);
  const [dataset, cluster] = ["dataset", "cluster"].map(
    (by) => (info?.computed && view.get(by)) || undefined,
  );
  const query = { ...range, dataset, cluster };
  const { data, pending } = useScoped([name, query], ({ runs }) =>
    Promise.all(runs.map(async (run) => statistics(run.summary.label, await loadSeries(run, name, query)))),
  );
  const columns: Column<Statistics>[] = [
    { title: "Run", text: true, cell: (row) => row.label },
    ...(["Last", "Min", "Median", "Mean", "Max", "Std dev"] as const).map((title) => ({
      title,
      cell: (row: Statistics) => show(row.numbers[title], info?.unit),
    })),
    { title: "Points", cell: (row) => count(row.points) },
    { title: "Not finite", cell: (row) => count(row.odd) },
  ];
  return (
    <Dialog title={name} onClose={() => go(withView({ metric: null, dataset: null, cluster: null }))}>
      {info ? (
        <>
          <div class="controls">
            {info.computed && <SliceSelect metric={name} by="dataset" />}
            {info.computed && <SliceSelect metric={name} by="cluster" />}
            {(view.has("from") || view.has("to")) && (
              <button type="button" onClick={() => adjust({ from: null, to: null })}>
                Reset zoom
              </button>
            )}
          </div>
          <MetricChart
            metrics={[[name, name]]}
            slice={{ dataset, cluster }}
            pin={name}
            href={undefined}
            size="large"
          />
          <Table label="Statistics" wraps columns={columns} rows={data ?? []} busy={pending} />
          <Meaning info={info} />
        </>
      ) : (
        <p class="hint">This run has no such metric.</p>
      )}
    </Dialog>
  );
}
