// Charts of metrics by step: as lines, with other runs overlaid, or stacked.

import { type Ref, read, resolve, useScope } from "../data/run";
import { EMPTY, loadSeries } from "../data/series";
import type { Slices } from "../data/types";
import { withView } from "../data/view";
import { PinButton } from "../parts/pins";
import { category, ramp } from "../theme";
import { Chart, type Frame } from "./Chart";
import { linesOf, stacked } from "./lines";

const BUCKETS = 600;
const UNITLESS = ["reward", "loss", "norm", "rate", "ratio"];

export type Named = [ref: Ref, label: string];

interface Props extends Partial<Frame> {
  metrics: Named[];
  slice?: { dataset?: string; cluster?: string };
  /** The metrics have an order, as lags do, so only the open run is drawn, in graded colours. */
  ordered?: boolean;
  pin?: string;
}

export function MetricChart({ metrics, slice, ordered, pin, ...frame }: Props) {
  const { runs } = useScope();
  const infoOf = (ref: Ref) => runs.map((run) => resolve(run, ref)).find(Boolean);
  const present = metrics.filter(([ref]) => infoOf(ref));
  const info = present[0] && infoOf(present[0][0]);
  if (!info) return null;
  const unit = UNITLESS.includes(info.unit ?? "") ? null : info.unit;
  return (
    <Chart
      title={info.name}
      note={[present.length === 1 && frame.title && info.name, unit].filter(Boolean).join(" · ")}
      unit={info.unit}
      href={withView({ metric: info.name })}
      actions={pin && <PinButton pin={pin} />}
      dataset={slice?.dataset}
      {...frame}
      question={[present, slice]}
      load={async (scope, { axis, smoothing, range }, whole) => {
        const drawn = ordered ? [scope.run] : scope.runs;
        const short = drawn.every((run) => (run.summary.step ?? Infinity) <= BUCKETS);
        const points = whole || ordered || short ? null : BUCKETS;
        const query = { ...range, ...slice, superseded: !ordered, points };
        const pairs = drawn.flatMap((run) => present.map(([ref, name]) => ({ run, ref, name })));
        const loading = pairs.map(async ({ run, ref, name }, index) => {
          const label = [
            drawn.length > 1 && run.summary.label,
            (present.length > 1 || drawn.length < 2) && name,
          ];
          return linesOf(run, await loadSeries(run, ref, query), {
            label: label.filter(Boolean).join(": "),
            colour: ordered ? ramp(index, pairs.length) : category(index),
            sign: (ref[0] === "@" && run.roles[ref.slice(1)]?.sign) || 1,
            axis,
            smoothing,
          });
        });
        return (await Promise.all(loading)).flat().map((line) => ({ ...line, gaps: ordered }));
      }}
    />
  );
}

interface StackProps extends Frame {
  shares: boolean;
}

export function StackedMetrics({
  metrics,
  ordered,
  shares,
  ...frame
}: StackProps & Pick<Props, "metrics" | "ordered">) {
  if (!metrics.length) return null;
  return (
    <Chart
      {...frame}
      unit={shares ? "share" : frame.unit}
      question={[metrics, shares]}
      load={async ({ run }, { axis, range }) => {
        const layers = metrics.map(async ([ref, label], index) => ({
          label,
          colour: ordered ? ramp(index, metrics.length) : category(index),
          series: await loadSeries(run, ref, range),
        }));
        return stacked(run, await Promise.all(layers), axis, shares).filter((line) => line.points.length);
      }}
    />
  );
}

interface SlicedProps extends Frame {
  metric: string;
  by: "dataset" | "cluster";
  /** Stacked as counts or as shares; lines if neither. */
  stack?: "counts" | "shares";
}

export function SlicedChart({ metric, by, stack, ...frame }: SlicedProps) {
  const info = useScope().run.metrics.get(metric);
  if (!info?.computed) return null;
  return (
    <Chart
      note={`${metric} · ${stack === "shares" ? "share" : info.unit}`}
      {...frame}
      unit={stack === "shares" ? "share" : info.unit}
      question={[metric, by, stack]}
      load={async ({ run }, { axis, range, smoothing }) => {
        const { slices } = await read<{ slices: Slices }>(run, "/breakdown", {
          metric,
          by,
          finished: true,
          ...range,
        });
        const layers = Object.entries(slices).map(([label, found], index) => {
          return { label, colour: category(index), series: found[metric] ?? EMPTY };
        });
        if (stack) return stacked(run, layers, axis, stack === "shares");
        return layers.flatMap(({ series, ...look }) =>
          linesOf(run, series, { ...look, axis, smoothing, sign: 1 }),
        );
      }}
    />
  );
}
