"""Rewards, errors, turns and lengths."""

from collections.abc import Sequence

from rollscope.processors.metrics.sums import LagSums, RolloutSums, Values, present, ratios

FLAT_SPAN = 1e-9
"""A group whose rewards span at most this has zero variance."""


def generated(sums: RolloutSums) -> Values:
    means = ratios(
        {
            "dynsam/zero_variance": (sums.flat_groups, sums.comparable_groups),
            "dynsam/infra_error/seq_rate": (sums.errors, sums.rollouts),
            "dynsam/rewards/mean": (sums.reward_sum, sums.rewards),
            "dynsam/agg_turn/mean": (sums.turn_sum, sums.with_turns),
            "ctx_prompt_length/mean": (sums.prompt_sum, sums.with_prompt),
            "ctx_response_length/mean": (sums.response_sum, sums.with_response),
            "ctx_total_length/mean": (sums.total_sum, sums.with_total),
        }
    )
    return means | present(
        {
            "ctx_prompt_length/max": sums.prompt_max,
            "ctx_response_length/max": sums.response_max,
            "ctx_total_length/max": sums.total_max,
            **{f"harness/{name}/rollouts": count for name, count in zip(*sums.harnesses, strict=True)},
        }
    )


def trained_reward(lags: Sequence[LagSums]) -> Values:
    total = sum(at.reward_sum for at in lags if at.reward_sum is not None)
    return ratios({"critic/rewards/mean": (total, sum(at.rewards for at in lags))})
