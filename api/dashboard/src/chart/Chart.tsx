// A titled card around a plot. It loads its lines once it is near the screen.

import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { downloadCsv } from "../csv";
import { type Scope, useScope, useScoped } from "../data/run";
import { useMay } from "../data/session";
import { useStore } from "../data/store";
import { go, withView } from "../data/view";
import { show } from "../format";
import { Icon } from "../parts/Icon";
import { dark } from "../theme";
import { type Axis, isMain, type Line, marksOf } from "./lines";
import { Plot } from "./Plot";
import { type Settings, useNearScreen, useSettings, zoomTo } from "./settings";

export interface Frame {
  title: string;
  note?: string | null;
  unit?: string | null;
  /** Where the title leads. */
  href?: string;
  actions?: ComponentChildren;
  size?: "large";
  /** A link has led here, so it comes into view and stands out. */
  sought?: boolean;
}

interface Props extends Frame {
  /** Identifies what `load` gives. */
  question: unknown;
  /** With `whole`, it gives every point and not buckets. */
  load: (scope: Scope, settings: Settings, whole: boolean) => Promise<Line[]>;
  axis?: Axis;
  /** The dataset that the lines are about, for the drill-down. */
  dataset?: string;
}

function Legend({ lines, unit }: { lines: Line[]; unit: Frame["unit"] }) {
  return (
    <ul class="legend">
      {lines.map((line, index) => (
        <li key={index}>
          <i class="swatch" style={{ background: line.colour }} />
          <span>{line.label}</span>
          {lines.length <= 4 && <b>{show(line.points.at(-1)?.value, unit)}</b>}
        </li>
      ))}
    </ul>
  );
}

export function Chart({
  title,
  note,
  unit,
  href,
  actions,
  size,
  sought,
  question,
  load,
  dataset,
  ...props
}: Props) {
  const scope = useScope();
  const chosen = useSettings();
  const settings = { ...chosen, axis: props.axis ?? chosen.axis };
  const [element, near] = useNearScreen<HTMLElement>();
  const asked = [question, { ...settings, log: null }, useStore(dark)];
  const { data, error, pending } = useScoped(near ? asked : null, async (latest) => {
    return { lines: await load(latest, settings, false), axis: settings.axis };
  });
  const { lines = [], axis = settings.axis } = data ?? {};
  const main = lines.filter(isMain);
  const latest = main.length === 1 ? main[0]?.points.at(-1) : undefined;
  const byStep = axis !== "clock";
  const drillable = useMay("read") && byStep && scope.run.metrics.has("funnel/generated/rollouts");

  useEffect(() => {
    if (sought) element.current?.scrollIntoView({ block: "center" });
  }, [sought]);

  async function save() {
    const all = await load(scope, { ...settings, smoothing: 0 }, true);
    const rows = all.flatMap((line) =>
      line.points
        .filter((p) => !p.anchor)
        .map((p) => [line.label, p.step, ...(axis === "step" ? [] : [p.x]), p.value]),
    );
    const time = { step: [], elapsed: ["elapsed_seconds"], clock: ["unix_time"] }[axis];
    downloadCsv(`${scope.run.id}-${title}`, [["series", "step", ...time, "value"], ...rows]);
  }

  return (
    <figure
      class={`card chart ${size ?? ""}${sought ? " sought" : ""}`}
      ref={element}
      aria-busy={near && pending}
      aria-label={title}
    >
      <figcaption>
        <div class="heading">
          <h3 title={title}>{href ? <a href={href}>{title}</a> : title}</h3>
          <span class="actions">
            {actions}
            <button
              type="button"
              class="icon"
              onClick={save}
              title="Download as CSV"
              aria-label={`Download ${title} as CSV`}
            >
              <Icon name="download" />
            </button>
          </span>
          {latest && (
            <b class="latest" title={`${latest.value}${byStep ? ` at step ${latest.step}` : ""}`}>
              {show(latest.value, unit)}
            </b>
          )}
        </div>
        <p class="note" title={note ?? undefined}>
          {note}
        </p>
      </figcaption>
      {lines.length ? (
        <Plot
          label={title}
          lines={lines}
          marks={marksOf(scope.run, axis)}
          axis={axis}
          unit={unit}
          log={settings.log && lines[0]?.style !== "area"}
          onZoom={byStep ? (from, to) => zoomTo(lines, axis, from, to) : undefined}
          onPick={
            drillable ? ({ step }) => go(withView({ ...DRILL, tab: "rollouts", step, dataset })) : undefined
          }
        />
      ) : (
        <div class="plot blank">{error ?? (data && "No values here.")}</div>
      )}
      {main.length > 1 && <Legend lines={main} unit={unit} />}
    </figure>
  );
}

/** Clears what an earlier drill-down left in the address. */
export const DRILL = Object.fromEntries(
  "benchmark metric step dataset cluster worker group rollout by sort desc page only reward max_reward lag kl old"
    .split(" ")
    .map((name) => [name, null]),
);
