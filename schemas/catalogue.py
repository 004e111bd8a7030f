"""The metric catalogue: the one source of names, units, formulas and meanings for the API, charts and docs.

In formulas, d = trainer log-prob − rollout log-prob, for one token.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from rollscope.schemas import guidance
from rollscope.schemas.guidance import Guidance

MISMATCH = "train_infer_diff/new_infer/"


@dataclass(frozen=True)
class Metric:
    name: str
    """`<k>`, `<b>` and `<t>` stand for a number, and any other `<word>` for a name."""
    unit: str
    formula: str
    description: str
    guidance: Guidance

    @property
    def pattern(self) -> str:
        return re.sub(r"<\w\w+>", "(?s:.+)", re.sub(r"<\w>", "[0-9.]+", re.escape(self.name)))


def _family(advice: Guidance, table: str, prefix: str = "", suffix: str = "") -> tuple[Metric, ...]:
    """Each entry is `name | unit | formula` on one line, and its description on the next."""
    lines = [line.strip() for line in table.strip().splitlines()]
    entries = [(*heading.split(" | "), text) for heading, text in zip(lines[::2], lines[1::2], strict=True)]
    return tuple(
        Metric(prefix + name, unit, formula, text + suffix, advice) for name, unit, formula, text in entries
    )


_STALENESS = """
partial/avg_staleness | steps | Σ lag / tokens
    How many steps old the weights were that generated the trained tokens, on average.
partial/oldest_staleness | steps | mean over rollouts of max(lag)
    Staleness where each rollout counts as old as its oldest token.
partial/newest_staleness | steps | mean over rollouts of min(lag)
    Staleness where each rollout counts as new as its newest token.
partial/max_staleness | steps | max(lag)
    The largest lag of any trained token.
partial/<k>/n_tokens | tokens | count(lag = k)
    Trained tokens at this lag.
partial/<k>/frac | share | count(lag = k) / tokens
    The share of trained tokens at this lag.
"""
_PER_TOKEN = """
kl | nats | mean(−d)
    KL divergence from inference engine to trainer. On few tokens it is noisy, and can be negative.
k3_kl | nats | mean(eᵈ − d − 1)
    The same KL, by a steadier estimator that is never negative.
chi2_token | ratio | mean(e^(2d)) − 1, with d clamped to ±20
    Chi-squared divergence: the variance of the importance weights.
diff_abs_mean | nats | mean(abs(d))
    The typical gap between the two log-probs.
diff_abs_std | nats | population standard deviation of abs(d)
    The spread of the gap between the two log-probs.
diff_abs_max | nats | max(abs(d))
    The largest gap between the two log-probs.
F(tau=<t>) | share | count(abs(d) > ln t) / tokens, for t = 1.5, 2, 3, 5, 10
    The share of tokens whose two probabilities differ by more than this factor.
"""
_DRIFT = """
train_infer_diff/drift_kl | nats | kl − kl at lag 0
    The part of the KL that staleness adds.
train_infer_diff/invalid_tokens | tokens | count(d is missing or not finite)
    Tokens that are left out of the KL. They still count for staleness.
"""
_PASS_RATES = """
dynsam/avg@n | share | mean over groups of passed / attempts
    The pass rate, with each prompt counting equally. An errored attempt has failed.
dynsam/avg@n_no_infra | share | mean over groups of passed / (attempts − errored)
    The pass rate without errored attempts.
dynsam/num_measurable | groups | count(attempts > errored)
    Groups with a judged attempt that did not error.
dynsam/pass@<k> | share | mean of 1 − C(n − c, k) / C(n, k) over groups with n ≥ k, for k = 1, 2, 4, …
    The chance that one of k attempts passes, where c of a group's n attempts without errors did.
"""
_SIGNAL = """
dynsam/passrate/zero | share | count(p = 0) / groups
    The share of groups in which no attempt passed.
dynsam/passrate/one | share | count(p = 1) / groups
    The share of groups in which every attempt passed.
dynsam/passrate/mid | share | count(0 < p < 1) / groups
    The share of groups in which only some attempts passed.
dynsam/passrate/hist9_ratio/<b> | share | bin 0 is p = 0, bin 8 is p = 1, and otherwise floor(7p) + 1
    The share of groups whose pass rate p falls in this bin.
dynsam/zero_variance | share | count(max − min of rewards ≤ 1e-9) / groups with two or more rewards
    The share of groups whose attempts all got the same reward.
"""
_ERRORS = """
dynsam/infra_error/seq_rate | share | errored / rollouts
    The share of rollouts that a sandbox, a grader or the network failed.
"""
_REWARDS = """
dynsam/rewards/mean | reward | mean over generated rollouts
    The mean reward before any filter.
critic/rewards/mean | reward | mean over trained rollouts
    The mean reward of what was trained on.
"""
_LENGTHS = """
dynsam/agg_turn/mean | turns | mean(turns)
    Turns in a rollout, on average.
ctx_prompt_length/mean | tokens | mean(prompt_tokens)
    The mean prompt length.
ctx_prompt_length/max | tokens | max(prompt_tokens)
    The longest prompt.
ctx_response_length/mean | tokens | mean(response_tokens)
    The mean response length.
ctx_response_length/max | tokens | max(response_tokens)
    The longest response.
ctx_total_length/mean | tokens | mean(prompt_tokens + response_tokens)
    The mean length of prompt and response together, over rollouts that give both.
ctx_total_length/max | tokens | max(prompt_tokens + response_tokens)
    The longest prompt and response together.
"""
_FUNNEL = """
funnel/generated/rollouts | rollouts | count
    Rollouts generated.
funnel/generated/tokens | tokens | Σ response_tokens
    Response tokens generated.
funnel/errored/rollouts | rollouts | count(error)
    Rollouts with an infrastructure error.
funnel/errored/tokens | tokens | Σ response_tokens of errored rollouts
    Response tokens lost to infrastructure errors.
funnel/dropped/<reason>/rollouts | rollouts | Σ rollouts of dropped events
    Rollouts dropped for this reason.
funnel/dropped/<reason>/tokens | tokens | Σ tokens of dropped events
    Tokens dropped for this reason.
funnel/trained/rollouts | rollouts | count
    Rollouts trained on.
funnel/trained/tokens | tokens | count(mask = 1)
    Tokens trained on.
harness/<name>/rollouts | rollouts | count(harness = name)
    Rollouts generated with this harness.
throughput/generated_tokens_per_s | tokens/s | Σ response_tokens / window
    Response tokens generated a second. Only as a rolling value.
throughput/trained_tokens_per_s | tokens/s | Σ trained tokens / window
    Tokens trained on a second. Only as a rolling value.
"""
_COST = """
timing_s/wall | seconds | this step's end − the previous kept step's end
    The time that the step took by the clock, restarts included.
cost/step_usd | USD | total at this step − total at the previous kept step
    What the step cost, restarts included.
cost/total_usd | USD | ∫ rates dt + Σ spend
    What the run had cost by this step.
cost/lost_usd | USD | ∫ rates dt over lost time
    What restarts had thrown away by this step.
cost/usd_per_mtok | USD | step_usd / (trained tokens / 10⁶)
    The step's cost for each million tokens that it trained on.
"""
_ROLLING_COST = """
cost/window_usd | USD | total now − total a window ago
    What the window cost. Only as a rolling value.
cost/usd_per_hour | USD/h | window_usd / window
    The window's cost as an hourly rate. Only as a rolling value.
"""
_LOGGED_OPTIMISER = """
actor/pg_loss | loss | −mean(min(r·A, clip(r)·A)), for the ratio r and advantage A
    The policy-gradient loss. It hovers near 0, and its level says nothing about progress.
actor/pg_clipfrac | share | clipped tokens / tokens
    The share of tokens whose update the clip range cut off.
actor/grad_norm | norm | ‖gradient‖₂, usually before clipping
    The size of the step's gradient.
actor/lr | rate | as scheduled
    The learning rate.
"""
_LOGGED_ENTROPY = """
actor/entropy_loss | nats | mean(−Σ p ln p)
    The policy's uncertainty about each token.
"""
_LOGGED_TIMES = """
timing_s/step | seconds | the trainer's own timer
    The time that the step took, without restarts.
timing_s/outer_gen | seconds | the trainer's own timer
    The part of the step spent waiting for rollouts.
timing_s/trainer_ops | seconds | the trainer's own timer
    The part of the step spent computing the update.
"""
_LOGGED_VOLUME = """
perf/total_num_tokens | tokens | Σ prompt and response tokens in the batch
    Every token that the trainer processed.
env/active | sandboxes | count
    Sandboxes in use.
"""

COST = _family(guidance.COST, _COST)
COMPUTED = (
    *_family(guidance.STALENESS, _STALENESS),
    *_family(guidance.MISMATCH, _PER_TOKEN, MISMATCH),
    *_family(guidance.MISMATCH, _DRIFT),
    *_family(guidance.BY_LAG, _PER_TOKEN, f"partial/<k>/{MISMATCH}", " Only tokens at this lag."),
    *_family(guidance.PASS_RATE, _PASS_RATES),
    *_family(guidance.SIGNAL, _SIGNAL),
    *_family(guidance.ERRORS, _ERRORS),
    *_family(guidance.REWARD, _REWARDS),
    *_family(guidance.LENGTH, _LENGTHS),
    *_family(guidance.VOLUME, _FUNNEL),
    *COST,
    *_family(guidance.COST, _ROLLING_COST),
)
LOGGED = (
    *_family(guidance.OPTIMISER, _LOGGED_OPTIMISER),
    *_family(guidance.ENTROPY, _LOGGED_ENTROPY),
    *_family(guidance.COST, _LOGGED_TIMES),
    *_family(guidance.VOLUME, _LOGGED_VOLUME),
)
CATALOGUE = (*COMPUTED, *LOGGED)

NAME_OF_ROLE = {
    "reward": "critic/rewards/mean",
    "entropy": "actor/entropy_loss",
    "policy_loss": "actor/pg_loss",
    "grad_norm": "actor/grad_norm",
    "staleness": "partial/avg_staleness",
    "mismatch": MISMATCH + "kl",
    "step_time": "timing_s/step",
    "response_length": "ctx_response_length/mean",
}
"""The entry whose unit and guidance hold for a framework's own metric in that role."""

_ANY = re.compile("|".join(f"({metric.pattern})" for metric in CATALOGUE))


@lru_cache(maxsize=100_000)
def describe(name: str) -> Metric | None:
    found = _ANY.fullmatch(name)
    return CATALOGUE[found.lastindex - 1] if found and found.lastindex else None
