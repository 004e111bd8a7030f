// The overview's charts: a standard set that can be unpinned, and any metric that a user pins.

import type { Named } from "../chart/MetricChart";
import { adjust, useView } from "../data/view";
import { Icon } from "./Icon";

export const KL = "train_infer_diff/new_infer/kl";

/** Each is a title and its lines. Its first metric names it in the address. */
const STANDARD: [string, ...Named[]][] = [
  ["Pass rate", ["dynsam/avg@n", "avg@n"]],
  ["Reward", ["@reward", "reward"]],
  ["Entropy", ["@entropy", "entropy"]],
  ["Policy loss", ["@policy_loss", "loss"]],
  ["Gradient norm", ["@grad_norm", "norm"]],
  ["Trainer against engine", ["@mismatch", "all tokens"], [`partial/0/${KL}`, "lag 0"]],
  ["Staleness", ["@staleness", "mean lag"]],
  ["Length", ["@response_length", "response"], ["ctx_total_length/mean", "with prompt"]],
  ["Turns", ["dynsam/agg_turn/mean", "turns"]],
  [
    "Tokens",
    ["funnel/generated/tokens", "generated"],
    ["funnel/trained/tokens", "trained"],
    ["perf/total_num_tokens", "processed"],
  ],
  [
    "Step time",
    ["@step_time", "step"],
    ["timing_s/outer_gen", "generating"],
    ["timing_s/trainer_ops", "training"],
  ],
  ["All-fail and all-pass", ["dynsam/passrate/zero", "all fail"], ["dynsam/passrate/one", "all pass"]],
  ["Infrastructure errors", ["dynsam/infra_error/seq_rate", "errored"]],
  ["Sandboxes", ["env/active", "in use"]],
];

export interface Pin {
  key: string;
  title?: string;
  metrics: Named[];
}

const standard: Pin[] = STANDARD.map(([title, ...metrics]) => ({
  key: metrics[0]?.[0] ?? "",
  title,
  metrics,
}));

export function usePins(): Pin[] {
  const view = useView();
  const own = view.getAll("pin").map((name): Pin => ({ key: name, metrics: [[name, name]] }));
  return [...own, ...standard.filter((pin) => !view.getAll("unpin").includes(pin.key))];
}

export function PinButton({ pin }: { pin: string }) {
  const view = useView();
  const pinned = usePins().some(({ key }) => key === pin);
  const list = standard.some(({ key }) => key === pin) ? "unpin" : "pin";
  const listed = view.getAll(list);
  const label = pinned ? "Unpin from the overview" : "Pin to the overview";
  const toggle = () =>
    adjust({ [list]: listed.includes(pin) ? listed.filter((key) => key !== pin) : [...listed, pin] });
  return (
    <button
      type="button"
      class="icon"
      aria-pressed={pinned}
      title={label}
      aria-label={label}
      onClick={toggle}
    >
      <Icon name="pin" />
    </button>
  );
}
