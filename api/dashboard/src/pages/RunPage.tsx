import type { ComponentType } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import { DRILL } from "../chart/Chart";
import { live } from "../data/live";
import { useLoad } from "../data/load";
import { loadRun, ScopeContext } from "../data/run";
import { useMay } from "../data/session";
import { useStore } from "../data/store";
import type { Summary } from "../data/types";
import { numberIn, useView, withView } from "../data/view";
import { Problem } from "../parts/layout";
import { MetricDialog } from "../parts/MetricDialog";
import { RunHeader } from "../parts/RunHeader";
import { Toolbar } from "../parts/Toolbar";
import { Cost } from "./Cost";
import { Datasets } from "./Datasets";
import { Guide } from "./Guide";
import { Metrics } from "./Metrics";
import { OffPolicy } from "./OffPolicy";
import { Overview } from "./Overview";
import { Rollouts } from "./Rollouts";

type Tab = [key: string | null, label: string, page: ComponentType];

const OVERVIEW: Tab = [null, "Overview", Overview];
const TABS: Tab[] = [
  OVERVIEW,
  ["off-policy", "Off-policy", OffPolicy],
  ["cost", "Cost", Cost],
  ["datasets", "Datasets", Datasets],
  ["rollouts", "Rollouts", Rollouts],
  ["metrics", "Metrics", Metrics],
  ["guide", "How to read this", Guide],
];

export function RunPage({ summary }: { summary: Summary }) {
  const { runs: known, changes } = useStore(live);
  const view = useView();
  const isPrivate = useMay("read");
  const asOf = numberIn(view, "as_of");
  const others = [...known.values()].filter((other) => other.run !== summary.run);
  const shown = [
    summary,
    ...view.getAll("compare").flatMap((id) => others.filter((other) => other.run === id)),
  ];

  // In a replay, an overlaid run is cut off at the same age as the open one.
  const timeFor = (each: Summary) =>
    asOf === undefined ? undefined : each.started + Math.max(asOf - summary.started, 0);
  const freshness = asOf === undefined ? shown.map((each) => changes.get(each.run)).join() : "";
  const { data, error, pending } = useLoad([shown.map((each) => each.run), asOf], freshness, async () => {
    return { freshness, runs: await Promise.all(shown.map((each) => loadRun(each, timeFor(each)))) };
  });
  const scope = useMemo(() => data?.runs[0] && { ...data, run: data.runs[0] }, [data]);

  useEffect(() => {
    document.title = `${summary.label} · Rollscope`;
  }, [summary.label]);

  const tabs = TABS.filter(
    ([key]) => isPrivate || (key !== "rollouts" && (key !== "cost" || summary.cost.usd !== null)),
  );
  const [tab, , Page] = tabs.find(([key]) => key === view.get("tab")) ?? OVERVIEW;
  const metric = view.get("metric");
  if (!scope) return error ? <Problem error={error} /> : <p aria-busy="true" />;
  return (
    <ScopeContext.Provider value={scope}>
      <RunHeader />
      <div class="deck">
        <nav class="tabs" aria-label="Views">
          {tabs.map(([key, label]) => (
            <a
              key={key}
              href={withView({ ...DRILL, tab: key })}
              aria-current={key === tab ? "page" : undefined}
            >
              {label}
            </a>
          ))}
        </nav>
        <Toolbar summary={summary} others={others} charts={tab !== "rollouts"} />
      </div>
      <Problem error={error} />
      <div aria-busy={pending}>
        <Page />
      </div>
      {metric !== null && <MetricDialog name={metric} />}
    </ScopeContext.Provider>
  );
}
