"""Metrics by step. Logged and computed ones share a namespace; where a step has both, the computed wins."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollscope.processors.metrics import cost
from rollscope.processors.metrics.funnel import TRAINED_TOKENS
from rollscope.processors.metrics.restarts import attempts, superseded
from rollscope.processors.reads.errors import BadQuery
from rollscope.processors.reads.families import compute
from rollscope.processors.reads.history import SCOPE, History
from rollscope.processors.reads.points import Points, downsample, overlay
from rollscope.schemas import catalogue, limits
from rollscope.schemas.frameworks import roles
from rollscope.schemas.replies import MetricInfo, MetricList, Series, SeriesSet

_PER_MTOK = "cost/usd_per_mtok"
_COST = frozenset(metric.name for metric in catalogue.COST)

_LOGGED = f"""
SELECT metric, step, max(time) AS last, argMax(value, (time, batch, idx)), $BRANCH AS branch
FROM raw_points
WHERE {SCOPE} AND metric IN {{names:Array(String)}} AND step BETWEEN {{first:Int64}} AND {{last:Int64}}
    AND (branch = 0 OR {{superseded:Bool}})
GROUP BY metric, step, branch ORDER BY metric LIMIT {limits.POINTS_PER_QUERY + 1}
"""
_SLICE = """
run = {run:String} AND dataset = {dataset:String} AND cluster = {cluster:String}
    AND step BETWEEN {first:Int64} AND {last:Int64} AND first_time <= {as_of:Float64}
"""
# A stored row is the answer for `as_of` unless some of its input came later, or it depends on a restart
# whose resume step may not have been known by then.
_OUTDATED = """(isFinite({as_of:Float64}) AND (last_time > {as_of:Float64}
    OR arrayExists(t -> first_time < t AND t <= last_time, {restarts:Array(Float64)})))"""


@dataclass(frozen=True)
class Selection:
    dataset: str = ""
    cluster: str = ""
    first: int = 0
    last: int = limits.COUNT
    superseded: bool = False


def _parameters(history: History, selection: Selection) -> dict[str, Any]:
    return {**history.scope, **vars(selection), "restarts": [restart.time for restart in history.restarts]}


def _check_size(points: int) -> None:
    if points > limits.POINTS_PER_QUERY:
        raise BadQuery(
            f"that is over the limit of {limits.POINTS_PER_QUERY} points a query; "
            "ask for fewer metrics, or narrow from_step and to_step"
        )


def _logged(history: History, names: Sequence[str], selection: Selection) -> dict[str, Points]:
    if selection.dataset or selection.cluster:
        return {}
    sql = _LOGGED.replace("$BRANCH", history.branch_sql)
    found = history.store.columns(5, sql, names=list(names), **_parameters(history, selection))
    metrics, steps, times, values, branches = found
    _check_size(len(metrics))
    points = Points(np.array(steps), np.array(times), np.array(values), np.array(branches))
    labels = np.array(metrics, dtype=object)
    groups = np.split(np.arange(len(labels)), np.flatnonzero(labels[1:] != labels[:-1]) + 1)
    return {metrics[group[0]]: points.take(group) for group in groups if len(group)}


def _recomputed(history: History, selection: Selection) -> Iterator[tuple[str, int, float, float]]:
    """(name, step, time, value) from raw rows, where the stored row is not the answer for `as_of`."""
    if history.as_of is None:
        return
    sql = f"SELECT family, groupArray(step) AS steps FROM derived_series FINAL WHERE {_SLICE} AND {_OUTDATED}"
    for row in history.store.rows(f"{sql} GROUP BY family", **_parameters(history, selection)):
        for results in compute(history, row["family"], row["steps"]):
            for result in results:
                if (result.dataset, result.cluster) == (selection.dataset, selection.cluster):
                    for name, time, value in zip(result.names, result.times, result.numbers, strict=True):
                        yield name, result.step, time, value


def _computed(history: History, names: Sequence[str], selection: Selection) -> dict[str, Points]:
    wanted = {name for name in names if name not in _COST and catalogue.describe(name)}
    if not wanted:
        return {}
    stored = history.store.columns(
        4,
        "SELECT name, step, time, number FROM derived_series FINAL"
        " ARRAY JOIN names AS name, times AS time, numbers AS number"
        f" WHERE {_SLICE} AND NOT {_OUTDATED} AND name IN {{names:Array(String)}}"
        f" LIMIT {limits.POINTS_PER_QUERY + 1}",
        names=sorted(wanted),
        **_parameters(history, selection),
    )
    _check_size(len(stored[0]))
    # Recomputed rows come last, and so win if a write changed a row between the two queries.
    found: defaultdict[str, list[tuple[int, float, float]]] = defaultdict(list)
    for name, step, time, value in (*zip(*stored, strict=True), *_recomputed(history, selection)):
        if name in wanted:
            found[name].append((step, time, value))
    series = {}
    for name, rows in found.items():
        steps, times, values = (np.array(column) for column in zip(*rows, strict=True))
        branches = np.where(superseded(history.restarts, steps, times), attempts(history.restarts, times), 0)
        points = Points(steps, times, values.astype(np.float64), branches)
        series[name] = points if selection.superseded else points.take(branches == 0)
    return series


def _costs(history: History, names: Sequence[str], selection: Selection) -> dict[str, Points]:
    """Money belongs to clusters and to kept steps, so it has no dataset and no superseded points."""
    if selection.dataset or _COST.isdisjoint(names):
        return {}
    steps, times = history.kept
    columns = history.step_costs(selection.cluster)
    if _PER_MTOK in names:
        trained = _computed(history, [TRAINED_TOKENS], Selection()).get(TRAINED_TOKENS, Points.none())
        tokens = dict(zip(trained.steps.tolist(), trained.values.tolist(), strict=True))
        by_step = np.array([tokens.get(step, math.nan) for step in steps.tolist()])
        columns[_PER_MTOK] = cost.per_million_tokens(columns["cost/step_usd"], by_step)
    in_range = (steps >= selection.first) & (steps <= selection.last)
    return {
        name: Points(steps, times, values, np.zeros_like(steps)).take(in_range & ~np.isnan(values))
        for name, values in columns.items()
    }


def read_points(history: History, names: Sequence[str], selection: Selection) -> dict[str, Points]:
    logged = _logged(history, names, selection)
    computed = _computed(history, names, selection) | _costs(history, names, selection)
    return {
        name: overlay(logged.get(name, Points.none()), computed.get(name, Points.none())) for name in names
    }


def series(history: History, names: Sequence[str], selection: Selection, buckets: int | None) -> SeriesSet:
    replies = {}
    for name, points in read_points(history, names, selection).items():
        extra: dict[str, Any] = {}
        if buckets:
            points, low, high = downsample(points, buckets)
            extra |= {"min": low.tolist(), "max": high.tolist()}
        if selection.superseded:
            extra["superseded"] = (points.branches != 0).tolist()
            extra["attempts"] = attempts(history.restarts, points.times).tolist()
        replies[name] = Series.model_construct(
            steps=points.steps.tolist(), times=points.times.tolist(), values=points.values.tolist(), **extra
        )
    return SeriesSet(series=replies)


def metric_list(history: History) -> MetricList:
    everything = Selection()
    (logged,) = history.store.columns(
        1, f"SELECT DISTINCT metric FROM raw_points WHERE {SCOPE}", **history.scope
    )
    (stored,) = history.store.columns(
        1,
        f"SELECT DISTINCT arrayJoin(names) FROM derived_series FINAL WHERE {_SLICE} AND NOT {_OUTDATED}",
        **_parameters(history, everything),
    )
    computed = {*stored, *(name for name, *_ in _recomputed(history, everything))}
    computed |= {
        name for name, points in _costs(history, sorted(_COST), everything).items() if len(points.steps)
    }
    metrics = []
    for name in sorted(computed.union(logged)):
        known = catalogue.describe(name)
        unit, description = (known.unit, known.description) if known else (None, None)
        metrics.append(MetricInfo(name=name, unit=unit, description=description, computed=name in computed))
    return MetricList(metrics=metrics, roles=roles(metric.name for metric in metrics))
