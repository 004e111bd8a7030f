import { read, useScope } from "../data/run";
import type { Value } from "../data/types";
import { category } from "../theme";
import { Chart, type Frame } from "./Chart";
import type { Named } from "./MetricChart";

type Rolling = { series: Record<string, { times: number[]; values: Value[] }> };

const AT_LEAST_SECONDS = 3600;

/** Values by the minute, through the step under way and the last finished one, or at least an hour. */
export function RollingChart({ metrics, window, ...frame }: Frame & { metrics: Named[]; window: number }) {
  const { summary } = useScope().run;
  const stepBegan = summary.step_time ?? summary.started;
  const usualStep = (stepBegan - summary.started) / Math.max(summary.step ?? 1, 1);
  const since = Math.max(Math.min(stepBegan - usualStep, summary.last_heard - AT_LEAST_SECONDS), 0);
  return (
    <Chart
      {...frame}
      axis="clock"
      question={[metrics, window]}
      load={async ({ run }) => {
        const { series } = await read<Rolling>(run, "/rolling", { window, since });
        const lines = metrics.map(([name, label], index) => {
          const { times = [], values = [] } = series[name] ?? {};
          const points = times.map((x, at) => ({ x, y: Number(values[at]), value: Number(values[at]) }));
          return { label, colour: category(index), points };
        });
        return lines.filter((line) => line.points.length);
      }}
    />
  );
}
