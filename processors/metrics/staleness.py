"""How old the trained data is.

Version v is the weights after v steps, and step s trains version s − 1.
A token's lag is the trainer's version minus the version that generated it.
"""

from collections.abc import Sequence

from rollscope.processors.metrics.sums import LagSums, Values


def staleness(lags: Sequence[LagSums]) -> Values:
    lags = [at for at in lags if at.tokens]
    if not lags:
        return {}
    tokens = sum(at.tokens for at in lags)
    rollouts = sum(at.rollouts_with_tokens for at in lags)
    values: Values = {
        "partial/avg_staleness": sum(at.lag * at.tokens for at in lags) / tokens,
        "partial/oldest_staleness": sum(at.oldest_sum for at in lags) / rollouts,
        "partial/newest_staleness": sum(at.newest_sum for at in lags) / rollouts,
        "partial/max_staleness": max(at.lag for at in lags),
    }
    for at in lags:
        values[f"partial/{at.lag}/n_tokens"] = at.tokens
        values[f"partial/{at.lag}/frac"] = at.tokens / tokens
    return values
