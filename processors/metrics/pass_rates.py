"""Pass rates over groups: the rollouts with one step, dataset and prompt, before any filter."""

import math
from collections import defaultdict
from functools import lru_cache

from rollscope.processors.metrics.sums import RolloutSums, Values, ratios


@lru_cache(maxsize=4096)
def pass_at(k: int, passed: int, failed: int) -> float:
    """1 − C(n − c, k) / C(n, k): the chance that k attempts drawn from the group hold a pass."""
    if failed < k:
        return 1.0
    return 1 - math.prod((failed - drawn) / (passed + failed - drawn) for drawn in range(k))


def _bin(passed: int, attempts: int) -> int:
    return 0 if passed == 0 else 8 if passed == attempts else 7 * passed // attempts + 1


def pass_rates(sums: RolloutSums) -> Values:
    outcomes = [(*outcome, count) for outcome, count in zip(*sums.outcomes, strict=True) if any(outcome)]
    if not outcomes:
        return {}
    groups = measurable = 0
    rate_sum = clean_rate_sum = 0.0
    bins = [0] * 9
    at_k: defaultdict[int, list[float]] = defaultdict(lambda: [0, 0])
    for passed, failed, errored, count in outcomes:
        clean = passed + failed
        groups += count
        rate_sum += count * passed / (clean + errored)
        bins[_bin(passed, clean + errored)] += count
        if clean:
            measurable += count
            clean_rate_sum += count * passed / clean
        for power in range(clean.bit_length()):
            at_k[2**power][0] += count * pass_at(2**power, passed, failed)
            at_k[2**power][1] += count
    return {"dynsam/num_measurable": measurable} | ratios(
        {
            "dynsam/avg@n": (rate_sum, groups),
            "dynsam/avg@n_no_infra": (clean_rate_sum, measurable),
            "dynsam/passrate/zero": (bins[0], groups),
            "dynsam/passrate/one": (bins[8], groups),
            "dynsam/passrate/mid": (sum(bins[1:8]), groups),
            **{f"dynsam/passrate/hist9_ratio/{b}": (count, groups) for b, count in enumerate(bins)},
            **{f"dynsam/pass@{k}": (total, count) for k, (total, count) in at_k.items()},
        }
    )
