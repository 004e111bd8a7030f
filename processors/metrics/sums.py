"""The sums that ClickHouse hands to the metric definitions, for one step and one slice."""

from collections.abc import Mapping
from dataclasses import dataclass

Values = dict[str, float]


def ratios(fractions: Mapping[str, tuple[float | None, float]]) -> Values:
    """Each numerator over its denominator, leaving out those with nothing to divide."""
    return {name: top / bottom for name, (top, bottom) in fractions.items() if top is not None and bottom}


def present(values: Mapping[str, float | None]) -> Values:
    return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True, slots=True)
class LagSums:
    """Trained tokens at one lag. A rollout is counted at the lag of its first span."""

    lag: int
    tokens: int
    rollouts: int
    rollouts_with_tokens: int
    oldest_sum: float
    newest_sum: float
    rewards: int
    reward_sum: float | None
    measured: int
    """Tokens that came with log-probs, finite or not."""
    compared: int
    """Those whose two log-probs are finite. The sums below cover these."""
    d_sum: float
    k3_sum: float
    chi2_sum: float
    abs_sum: float
    squares_sum: float
    abs_max: float
    over: list[int]


@dataclass(frozen=True, slots=True)
class RolloutSums:
    """Generated rollouts. A sum or a maximum is None where no rollout gave the field."""

    rollouts: int
    errors: int
    error_tokens: int | None
    rewards: int
    reward_sum: float | None
    with_turns: int
    turn_sum: int | None
    with_prompt: int
    prompt_sum: int | None
    prompt_max: int | None
    with_response: int
    response_sum: int | None
    response_max: int | None
    with_total: int
    total_sum: int | None
    total_max: int | None
    comparable_groups: int
    """Groups with two or more rewards."""
    flat_groups: int
    outcomes: tuple[list[tuple[int, int, int]], list[int]]
    """Each (passed, failed, errored) that occurs, and the number of groups with it."""
    harnesses: tuple[list[str], list[int]]


@dataclass(frozen=True, slots=True)
class DropSums:
    reason: str
    rollouts: int
    tokens: int | None
