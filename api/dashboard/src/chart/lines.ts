// From the API's series to what a plot draws.

import type { Run } from "../data/run";
import type { Moment, Series } from "../data/types";
import { headline } from "../format";

export type Axis = "step" | "elapsed" | "clock";

export interface Point {
  x: number;
  /** Where it is drawn. */
  y: number;
  /** What it is. Smoothing and stacking change only `y`. */
  value: number;
  step?: number;
  low?: number;
  high?: number;
  /** The kept point that a superseded branch grows from. It is drawn, but is no value of that branch. */
  anchor?: boolean;
}

export interface Line {
  label: string;
  colour: string;
  points: Point[];
  /** `raw` lies behind a smoothed line; `dots` has error bars. */
  style?: "raw" | "superseded" | "area" | "dots";
  /** It breaks at a step without a value, where it would otherwise join up across it. */
  gaps?: boolean;
}

export interface Mark {
  x: number;
  kind: "restart" | "dataset" | "notice";
  text: string;
}

export function place(run: Run, axis: Axis, step: number, time: number): number {
  return axis === "step" ? step : axis === "clock" ? time : time - run.summary.started;
}

/** An exponential moving average, corrected for its start. It passes over non-finite values. */
function smoothed(points: Point[], weight: number): Point[] {
  let total = 0;
  let mass = 0;
  return points.map(({ x, y, value, step }) => {
    if (!Number.isFinite(y)) return { x, y, value, step };
    total = total * weight + y;
    mass = mass * weight + 1;
    return { x, y: total / mass, value, step };
  });
}

export interface Look {
  label: string;
  colour: string;
  axis: Axis;
  smoothing: number;
  sign: number;
}

/** The kept line, and a faint branch for each superseded attempt. */
export function linesOf(run: Run, series: Series, { label, colour, axis, smoothing, sign }: Look): Line[] {
  const branches = new Map<number, Point[]>([[0, []]]);
  series.steps.forEach((step, index) => {
    const branch = series.superseded?.[index] ? (series.attempts?.[index] ?? 1) : 0;
    const value = sign * Number(series.values[index]);
    const ends = [series.min?.[index], series.max?.[index]].map((end) => sign * Number(end));
    const point = { x: place(run, axis, step, series.times[index] ?? 0), y: value, value, step };
    if (!branches.has(branch)) branches.set(branch, []);
    branches.get(branch)?.push({ ...point, low: Math.min(...ends), high: Math.max(...ends) });
  });
  const lines: Line[] = [];
  for (const [attempt, points] of branches) {
    points.sort((a, b) => a.x - b.x);
    const { x = 0, step = 0 } = points[0] ?? {};
    const fork = attempt && branches.get(0)?.findLast((point) => point.x < x && (point.step ?? 0) < step);
    if (fork) points.unshift({ ...fork, anchor: true });
    if (attempt) lines.unshift({ label: `${label}, superseded`, colour, points, style: "superseded" });
    else if (!smoothing) lines.push({ label, colour, points });
    else
      lines.push(
        { label, colour, points, style: "raw" },
        { label, colour, points: smoothed(points, smoothing) },
      );
  }
  return lines.filter((line) => line.points.length);
}

export interface Layer {
  label: string;
  colour: string;
  series: Series;
}

/** Parts of a whole, each on top of the last. At a step where others have a value, a part without one is 0. */
export function stacked(run: Run, layers: Layer[], axis: Axis, shares: boolean): Line[] {
  const columns = new Map<number, { time: number; values: number[] }>();
  layers.forEach(({ series }, layer) => {
    series.steps.forEach((step, index) => {
      const column = columns.get(step) ?? { time: 0, values: layers.map(() => 0) };
      column.time = Math.max(column.time, series.times[index] ?? 0);
      column.values[layer] = Number(series.values[index]);
      columns.set(step, column);
    });
  });
  const lines: Line[] = layers.map(({ label, colour }) => ({ label, colour, points: [], style: "area" }));
  for (const [step, { time, values }] of columns) {
    const scale = shares ? values.reduce((a, b) => a + b, 0) || 1 : 1;
    let top = 0;
    values.forEach((value, layer) => {
      top += value / scale;
      lines[layer]?.points.push({ x: place(run, axis, step, time), y: top, value: value / scale, step });
    });
  }
  for (const line of lines) line.points.sort((a, b) => a.x - b.x);
  return lines;
}

export function marksOf(run: Run, axis: Axis): Mark[] {
  return run.timeline.flatMap((m: Moment) => {
    if (m.kind !== "restart" && m.kind !== "dataset" && m.kind !== "notice") return [];
    const text = [headline(m), m.text].filter(Boolean).join(": ");
    // On the step axis it happened between two steps.
    return [{ x: place(run, axis, (m.step ?? 0) + 0.5, m.time), kind: m.kind, text }];
  });
}

export function isMain(line: Line): boolean {
  return line.style !== "raw" && line.style !== "superseded";
}

export function nearest(points: Point[], x: number): Point | undefined {
  let best: Point | undefined;
  for (const point of points)
    if (!point.anchor && (!best || Math.abs(point.x - x) < Math.abs(best.x - x))) best = point;
  return best;
}
