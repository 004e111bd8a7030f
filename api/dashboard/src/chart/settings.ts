// The view's settings that every chart follows.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { go, numberIn, useView, withView } from "../data/view";
import { type Axis, type Line, nearest } from "./lines";

export interface Settings {
  axis: Axis;
  log: boolean;
  smoothing: number;
  /** The zoom, as the API takes it. */
  range: { from_step?: number; to_step?: number };
}

export function useSettings(): Settings {
  const view = useView();
  const [from, to] = ["from", "to"].map((name) => numberIn(view, name));
  return {
    axis: view.get("x") === "time" ? "elapsed" : "step",
    log: view.has("log"),
    smoothing: Math.min(numberIn(view, "smooth") ?? 0, 0.99),
    range: { from_step: from && Math.floor(from), to_step: to && Math.ceil(to) },
  };
}

/** The zoom is a range of steps on either axis, so that it survives a change of axis. */
export function zoomTo(lines: Line[], axis: Axis, left: number, right: number): void {
  const points = lines.flatMap((line) => line.points);
  const [from = 0, to = 0] =
    axis === "step"
      ? [Math.floor(left), Math.ceil(right)]
      : [left, right].map((x) => nearest(points, x)?.step);
  if (from < to) go(withView({ from: Math.max(from, 0), to }));
}

/** Whether an element is on the screen or near it. A chart loads and draws only then. */
export function useNearScreen<T extends Element>() {
  const element = useRef<T>(null);
  const [near, setNear] = useState(false);
  useLayoutEffect(() => {
    const observer = new IntersectionObserver((entries) => setNear(Boolean(entries.at(-1)?.isIntersecting)), {
      rootMargin: "200px",
    });
    if (element.current) observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return [element, near] as const;
}
