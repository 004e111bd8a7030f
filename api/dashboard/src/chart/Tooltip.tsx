import { duration, show, when } from "../format";
import { type Line, nearest, type Point } from "./lines";
import type { Drawing } from "./options";
import { GLYPHS } from "./overlay";

const MOST_ROWS = 12;

export interface Hover {
  x: number;
  /** How far on the x axis counts as under the cursor. */
  reach: number;
  left: number;
  flipped: boolean;
}

export function pointsNear({ lines, axis }: Drawing, { x, reach }: Hover): [Line, Point][] {
  const found = lines.flatMap((line) => {
    const point = line.style === "raw" ? undefined : nearest(line.points, x);
    return point ? [[line, point] as [Line, Point]] : [];
  });
  found.sort((a, b) => Math.abs(a[1].x - x) - Math.abs(b[1].x - x));
  const centre = found[0]?.[1].x ?? x;
  return found.filter(([, point]) => Math.abs(point.x - centre) <= (axis === "elapsed" ? reach : 0));
}

function range({ low, high }: Point, unit: Drawing["unit"]): string {
  return low !== undefined && high !== undefined && low < high
    ? `${show(low, unit)} to ${show(high, unit)}`
    : "";
}

export function Tooltip({ drawing, hover }: { drawing: Drawing; hover: Hover }) {
  const { axis, unit } = drawing;
  const found = pointsNear(drawing, hover);
  const first = found[0]?.[1];
  if (!first) return null;
  const rows = found
    .filter(([line, point]) => line.style !== "area" || point.value)
    .sort((a, b) => b[1].y - a[1].y);
  const reach = Math.max(hover.reach, axis === "step" ? 0.5 : 0);
  const marks = drawing.marks.filter((mark) => Math.abs(mark.x - hover.x) <= reach);
  const title =
    axis === "clock" ? when(first.x) : `Step ${first.step}${axis === "step" ? "" : `, ${duration(first.x)}`}`;
  return (
    <div
      class={`tooltip${hover.flipped ? " flipped" : ""}`}
      style={{ left: `${hover.left}px` }}
      role="status"
    >
      <strong>{title}</strong>
      {rows.slice(0, MOST_ROWS).map(([line, point], index) => (
        <div class="reading" key={index}>
          <i class="swatch" style={{ background: line.colour }} />
          <span>{line.label}</span>
          <small>{range(point, unit)}</small>
          <b>{show(point.value, unit)}</b>
        </div>
      ))}
      {rows.length > MOST_ROWS && <small>and {rows.length - MOST_ROWS} more</small>}
      {marks.slice(0, 4).map((mark, index) => (
        <p key={index}>
          <span class={`glyph ${mark.kind}`}>{GLYPHS[mark.kind]}</span> {mark.text}
        </p>
      ))}
    </div>
  );
}
