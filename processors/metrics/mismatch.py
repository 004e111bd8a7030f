"""How far trainer and inference engine disagree.

Per token, d = trainer log-prob − rollout log-prob. Means run over tokens, never over means.
"""

import math
from collections.abc import Sequence

from rollscope.processors.metrics.sums import LagSums, Values
from rollscope.schemas.catalogue import MISMATCH
from rollscope.schemas.events import TAUS


def _per_token(prefix: str, lags: Sequence[LagSums]) -> Values:
    tokens = sum(at.compared for at in lags)
    if not tokens:
        return {}
    abs_mean = sum(at.abs_sum for at in lags) / tokens
    variance = sum(at.squares_sum for at in lags) / tokens - abs_mean * abs_mean
    values = {
        prefix + "kl": 0.0 - sum(at.d_sum for at in lags) / tokens,
        prefix + "k3_kl": sum(at.k3_sum for at in lags) / tokens,
        prefix + "chi2_token": sum(at.chi2_sum for at in lags) / tokens,
        prefix + "diff_abs_mean": abs_mean,
        prefix + "diff_abs_std": 0.0 if variance < 0 else math.sqrt(variance),  # Rounding can go below 0.
        prefix + "diff_abs_max": max(at.abs_max for at in lags),
    }
    for place, tau in enumerate(TAUS):
        values[f"{prefix}F(tau={tau})"] = sum(at.over[place] for at in lags) / tokens
    return values


def mismatch(lags: Sequence[LagSums]) -> Values:
    lags = [at for at in lags if at.measured]
    if not lags:
        return {}
    values = _per_token(MISMATCH, lags)
    values["train_infer_diff/invalid_tokens"] = sum(at.measured - at.compared for at in lags)
    for at in lags:
        values |= _per_token(f"partial/{at.lag}/{MISMATCH}", [at])
    if (fresh := values.get(f"partial/0/{MISMATCH}kl")) is not None:
        values["train_infer_diff/drift_kl"] = values[MISMATCH + "kl"] - fresh
    return values
