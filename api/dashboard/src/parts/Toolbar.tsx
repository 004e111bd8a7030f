// The settings that every chart follows, and the time slider.

import { useRef } from "preact/hooks";
import { useSettings } from "../chart/settings";
import type { Query } from "../data/api";
import type { Summary } from "../data/types";
import { adjust, numberIn, useView } from "../data/view";
import { dated } from "../format";
import { Choice } from "./layout";

/** Browsers limit how often the address may change, and a slider can change it at every frame. */
function useThrottledAdjust(): (changes: Query) => void {
  const pending = useRef<Query | null>(null);
  return (changes) => {
    if (!pending.current) {
      setTimeout(() => {
        adjust(pending.current ?? {});
        pending.current = null;
      }, 120);
    }
    pending.current = changes;
  };
}

function Replay({ summary }: { summary: Summary }) {
  const asOf = numberIn(useView(), "as_of");
  const slide = useThrottledAdjust();
  const [first, latest] = [Math.ceil(summary.started), Math.ceil(summary.last_heard)];
  const stops = 500;
  const span = Math.max(latest - first, 1);
  return (
    <div class="replay">
      <label>
        Replay
        <input
          type="range"
          min={0}
          max={stops}
          value={asOf === undefined ? stops : Math.round(((asOf - first) / span) * stops)}
          aria-valuetext={asOf === undefined ? "latest" : dated(summary, asOf)}
          onInput={({ currentTarget: { valueAsNumber: stop } }) =>
            slide({ as_of: stop === stops ? null : Number((first + (span * stop) / stops).toFixed(3)) })
          }
        />
      </label>
      {asOf !== undefined && (
        <button
          type="button"
          class="active"
          onClick={() => adjust({ as_of: null })}
          title="Back to the latest"
        >
          As of {dated(summary, asOf)} ×
        </button>
      )}
    </div>
  );
}

function Compare({ others }: { others: Summary[] }) {
  const chosen = useView().getAll("compare");
  const rest = others.filter(({ run }) => !chosen.includes(run));
  return (
    <>
      {chosen.map((run) => (
        <button
          key={run}
          type="button"
          class="active"
          onClick={() => adjust({ compare: chosen.filter((id) => id !== run) })}
        >
          {others.find((other) => other.run === run)?.label ?? run} ×
        </button>
      ))}
      {rest.length > 0 && (
        <select
          aria-label="Overlay another run"
          value=""
          onChange={(event) => adjust({ compare: [...chosen, event.currentTarget.value] })}
        >
          <option value="">Overlay a run…</option>
          {rest.map(({ run, label }) => (
            <option key={run} value={run}>
              {label}
            </option>
          ))}
        </select>
      )}
    </>
  );
}

export function Toolbar({
  summary,
  others,
  charts,
}: {
  summary: Summary;
  others: Summary[];
  charts: boolean;
}) {
  const { log, smoothing, range } = useSettings();
  const slide = useThrottledAdjust();
  return (
    <div class="controls toolbar">
      {charts && (
        <>
          <Choice
            label="Horizontal axis"
            name="x"
            options={[
              ["step", "Step"],
              ["time", "Time"],
            ]}
          />
          <button type="button" aria-pressed={log} onClick={() => adjust({ log: log ? null : 1 })}>
            Log scale
          </button>
          <label>
            Smooth
            <input
              type="range"
              min={0}
              max={0.95}
              step={0.05}
              value={smoothing}
              onInput={(event) => slide({ smooth: event.currentTarget.valueAsNumber || null })}
            />
          </label>
          <Compare others={others} />
          {(range.from_step !== undefined || range.to_step !== undefined) && (
            <button
              type="button"
              class="active"
              onClick={() => adjust({ from: null, to: null })}
              title="Reset the zoom"
            >
              Steps {range.from_step ?? 0}–{range.to_step} ×
            </button>
          )}
        </>
      )}
      <Replay summary={summary} />
    </div>
  );
}
