"""From generated to trained: where rollouts and their response tokens went."""

from collections.abc import Sequence

from rollscope.processors.metrics.sums import DropSums, LagSums, RolloutSums, Values, present

TRAINED_TOKENS = "funnel/trained/tokens"


def _stage(name: str, rollouts: int, tokens: int | None) -> Values:
    return present({f"funnel/{name}/rollouts": rollouts, f"funnel/{name}/tokens": tokens})


def generated(sums: RolloutSums) -> Values:
    error_tokens = 0 if sums.with_response and not sums.errors else sums.error_tokens
    return _stage("generated", sums.rollouts, sums.response_sum) | _stage(
        "errored", sums.errors, error_tokens
    )


def dropped(sums: DropSums) -> Values:
    return _stage(f"dropped/{sums.reason}", sums.rollouts, sums.tokens)


def trained(lags: Sequence[LagSums]) -> Values:
    return _stage("trained", sum(at.rollouts for at in lags), sum(at.tokens for at in lags))
