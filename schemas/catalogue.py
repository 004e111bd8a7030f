"""The name, unit and meaning of every metric that Rollscope computes."""

import re
from dataclasses import dataclass

MISMATCH = "train_infer_diff/new_infer/"


@dataclass(frozen=True)
class Metric:
    name: str
    """`<k>`, `<b>` and `<t>` stand for a number, and any other `<word>` for a name."""
    unit: str
    description: str

    @property
    def pattern(self) -> str:
        return re.sub(r"<\w\w+>", "(?s:.+)", re.sub(r"<\w>", "[0-9.]+", re.escape(self.name)))


STALENESS = (
    Metric("partial/<k>/n_tokens", "tokens", "Trained tokens at this lag."),
    Metric("partial/<k>/frac", "share", "Share of trained tokens at this lag."),
    Metric("partial/avg_staleness", "steps", "Mean lag over trained tokens."),
    Metric("partial/oldest_staleness", "steps", "Mean over rollouts of the largest lag in each."),
    Metric("partial/newest_staleness", "steps", "Mean over rollouts of the smallest lag in each."),
    Metric("partial/max_staleness", "steps", "The largest lag of any trained token."),
)
_PER_TOKEN = (
    ("kl", "nats", "KL between inference engine and trainer, mean(−d). Can be negative on few tokens."),
    ("k3_kl", "nats", "The same KL by a steadier estimator that is never negative, mean(eᵈ − d − 1)."),
    ("chi2_token", "ratio", "Chi-squared divergence, mean(e^(2d)) − 1, with d clamped to ±20."),
    ("diff_abs_mean", "nats", "Mean of abs(d)."),
    ("diff_abs_std", "nats", "Population standard deviation of abs(d)."),
    ("diff_abs_max", "nats", "The largest abs(d)."),
    ("F(tau=<t>)", "share", "Share of tokens whose two probabilities differ by more than this factor."),
)
TRAINER_AGAINST_ENGINE = (
    *(Metric(MISMATCH + name, unit, text) for name, unit, text in _PER_TOKEN),
    Metric("train_infer_diff/drift_kl", "nats", "Overall KL minus KL at lag 0: what staleness adds."),
    Metric("train_infer_diff/invalid_tokens", "tokens", "Tokens with a missing or non-finite log-prob."),
)
BY_LAG = tuple(
    Metric(f"partial/<k>/{MISMATCH}{name}", unit, f"{text} Only tokens at this lag.")
    for name, unit, text in _PER_TOKEN
)
SAMPLER = (
    Metric("dynsam/avg@n", "share", "Mean over groups of the pass rate. An errored attempt has failed."),
    Metric("dynsam/avg@n_no_infra", "share", "Mean over groups of the pass rate, without errored attempts."),
    Metric("dynsam/num_measurable", "groups", "Groups with a judged attempt that did not error."),
    Metric("dynsam/pass@<k>", "share", "Chance that one of k attempts passes, over groups with k or more."),
    Metric("dynsam/passrate/zero", "share", "Share of groups in which no attempt passed."),
    Metric("dynsam/passrate/one", "share", "Share of groups in which every attempt passed."),
    Metric("dynsam/passrate/mid", "share", "Share of groups in which only some attempts passed."),
    Metric(
        "dynsam/passrate/hist9_ratio/<b>",
        "share",
        "Share of groups by pass rate p: bin 0 is p = 0, bin 8 is p = 1, and otherwise floor(7p) + 1.",
    ),
    Metric(
        "dynsam/zero_variance",
        "share",
        "Among groups with two or more rewards, the share whose rewards span at most 1e-9.",
    ),
    Metric("dynsam/infra_error/seq_rate", "share", "Share of rollouts with an infrastructure error."),
    Metric("dynsam/rewards/mean", "reward", "Mean reward over generated rollouts."),
    Metric("dynsam/agg_turn/mean", "turns", "Mean turns in a rollout."),
    *(
        Metric(f"ctx_{part}_length/{statistic}", "tokens", f"{word} {what}.")
        for part, what in (
            ("prompt", "prompt length"),
            ("response", "response length"),
            ("total", "prompt plus response length, over rollouts that give both"),
        )
        for statistic, word in (("mean", "Mean"), ("max", "Greatest"))
    ),
    Metric("critic/rewards/mean", "reward", "Mean reward over trained rollouts."),
    Metric("harness/<name>/rollouts", "rollouts", "Rollouts generated with this harness."),
)
FUNNEL = (
    Metric("funnel/generated/rollouts", "rollouts", "Rollouts generated."),
    Metric("funnel/generated/tokens", "tokens", "Response tokens generated."),
    Metric("funnel/errored/rollouts", "rollouts", "Rollouts with an infrastructure error."),
    Metric("funnel/errored/tokens", "tokens", "Response tokens in errored rollouts."),
    Metric("funnel/dropped/<reason>/rollouts", "rollouts", "Rollouts dropped for this reason."),
    Metric("funnel/dropped/<reason>/tokens", "tokens", "Tokens dropped for this reason."),
    Metric("funnel/trained/rollouts", "rollouts", "Rollouts trained on."),
    Metric("funnel/trained/tokens", "tokens", "Tokens trained on: those with mask 1."),
)
COST = (
    Metric("timing_s/wall", "seconds", "Time since the previous kept step, restarts included."),
    Metric("cost/step_usd", "USD", "Cost since the previous kept step, restarts included."),
    Metric("cost/total_usd", "USD", "Cost of the run up to this step."),
    Metric("cost/lost_usd", "USD", "Cost of the time lost to restarts, up to this step."),
    Metric("cost/usd_per_mtok", "USD", "The step's cost for each million tokens that it trained on."),
)
ROLLING_ONLY = (
    Metric("throughput/generated_tokens_per_s", "tokens/s", "Response tokens generated a second."),
    Metric("throughput/trained_tokens_per_s", "tokens/s", "Tokens trained on a second."),
    Metric("cost/window_usd", "USD", "Rates and one-off spending within the window."),
    Metric("cost/usd_per_hour", "USD/h", "The window's cost, as an hourly rate."),
)

CATALOGUE = (*STALENESS, *TRAINER_AGAINST_ENGINE, *BY_LAG, *SAMPLER, *FUNNEL, *COST, *ROLLING_ONLY)
_ANY = re.compile("|".join(f"({metric.pattern})" for metric in CATALOGUE))


def describe(name: str) -> Metric | None:
    found = _ANY.fullmatch(name)
    return CATALOGUE[found.lastindex - 1] if found and found.lastindex else None
