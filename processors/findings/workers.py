"""A worker whose errors or mismatch stand apart from its peers' for two steps running."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from rollscope.processors.findings.facts import Facts, Outlier
from rollscope.processors.findings.words import listed, number, percent
from rollscope.schemas.replies import Finding

_PEERS = 3
_RATIO = 2.2
_SIGMAS = 4
_LEAST_TOKENS = 200
_GAP = 3
"""Steps without a sign after which the next one is a new episode."""


class WorkerSums(NamedTuple):
    """Errors among rollouts, or k3 KL over the tokens at one lag."""

    cluster: str
    worker: str
    lag: int
    size: int
    total: float


def outliers(measure: str, step: int, time: float, sums: Sequence[WorkerSums]) -> list[Outlier]:
    """A worker is expected to be like the median one, lag for lag, so that staler weights are no fault."""
    by_lag: defaultdict[int, list[WorkerSums]] = defaultdict(list)
    for row in sums:
        if row.size and math.isfinite(row.total):
            by_lag[row.lag].append(row)
    totals: defaultdict[tuple[str, str], list[float]] = defaultdict(lambda: [0, 0, 0])
    for rows in (rows for rows in by_lag.values() if len(rows) >= _PEERS):
        usual = sorted(row.total / row.size for row in rows)[(len(rows) - 1) // 2]
        for row in rows:
            own = totals[row.cluster, row.worker]
            own[:] = own[0] + row.size, own[1] + row.total, own[2] + usual * row.size
    found = []
    if measure == "errors":
        found = [
            key
            for key, (_, seen, due) in totals.items()
            if seen > _RATIO * due + _SIGMAS * math.sqrt(due + 1)
        ]
    elif ratios := {
        k: math.log(a / b) for k, (n, a, b) in totals.items() if n >= _LEAST_TOKENS and a > 0 < b
    }:
        noise = 1.4826 * float(np.median(np.abs(list(ratios.values()))))
        found = [key for key, ratio in ratios.items() if ratio > max(math.log(_RATIO), _SIGMAS * noise)]
    return [
        Outlier(step, time, measure, *key, *(x / totals[key][0] for x in totals[key][1:])) for key in found
    ]


def _episodes(signs: Sequence[Outlier]) -> Iterator[tuple[Outlier, Outlier]]:
    """The first and the second sign of each."""
    told = False
    for place, sign in enumerate(signs[1:]):
        gap = sign.step - signs[place].step
        told = told and gap <= _GAP
        if gap == 1 and not told:
            told = True
            yield signs[place], sign


def bad_worker(facts: Facts) -> Iterator[Finding]:
    """Workers that go wrong together are one finding."""
    together: defaultdict[tuple[int, str], list[Outlier]] = defaultdict(list)
    for _, signs in groupby(sorted(facts.outliers, key=lambda o: (o[2:5], o.step)), lambda o: o[2:5]):
        for first, second in _episodes(list(signs)):
            together[first.step, first.measure].append(second)
    for (step, measure), signs_of_all in together.items():
        worst = max(signs_of_all, key=lambda sign: sign.value)
        names, clusters = [s.worker for s in signs_of_all], sorted({s.cluster for s in signs_of_all})
        plural, most = ("s", "up to ") if len(names) > 1 else ("", "")
        text = f"Worker{plural} {listed(names)} in {listed(clusters)} stood apart from step {step}: "
        if measure == "errors":
            text += f"{most}{percent(worst.value)} of rollouts errored, against {percent(worst.peers)}"
        else:
            text += f"a KL of {most}{number(worst.value)}, against {number(worst.peers)} at the same lags"
        yield facts.finding(
            "bad_worker",
            "warning",
            text + " elsewhere.",
            step=step,
            time=worst.time,
            subject=measure,
            chart={"tab": "rollouts", "step": worst.step, "by": "worker"},
            workers=names,
            clusters=clusters,
            value=worst.value,
            peers=worst.peers,
        )
