"""Everything about runs."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from rollscope.api.routes.ingest import NDJSON
from rollscope.api.services import AsOf, View, Wired
from rollscope.processors.reads import (
    datasets,
    evals,
    export,
    rolling,
    rollouts,
    sampler,
    series,
    summary,
    timeline,
)
from rollscope.processors.reads.errors import BadQuery
from rollscope.schemas import limits, replies
from rollscope.schemas.fields import Count, Name, Time

router = APIRouter(tags=["runs"])

Dataset = Annotated[Name | None, Query(description="Only this dataset. Logged metrics have none.")]
Cluster = Annotated[Name | None, Query(description="Only this cluster. Logged metrics have none.")]
Superseded = Annotated[bool, Query(description="Also give what restarts have superseded.")]


@router.get("/runs")
def list_runs(services: Wired, as_of: AsOf = None) -> replies.Runs:
    """Every run's summary, the most recently begun first."""
    return replies.Runs(runs=[summary.summary(view) for view in services.runs.all(as_of)])


@router.get("/runs/{run}")
def get_summary(view: View) -> replies.Summary:
    return summary.summary(view)


@router.get("/runs/{run}/config")
def get_config(view: View) -> replies.Config:
    return summary.config(view)


@router.get("/runs/{run}/metrics")
def list_metrics(view: View) -> replies.MetricList:
    return series.metric_list(view)


@router.get("/runs/{run}/series", response_model_exclude_unset=True)
def get_series(
    view: View,
    metric: Annotated[list[Name], Query(min_length=1, max_length=limits.METRICS_PER_QUERY)],
    dataset: Dataset = None,
    cluster: Cluster = None,
    superseded: Superseded = False,
    from_step: Count = 0,
    to_step: Count = limits.COUNT,
    points: Annotated[
        int | None, Query(ge=1, le=limits.POINTS_PER_QUERY, description="At most this many buckets a branch.")
    ] = None,
) -> replies.SeriesSet:
    """Metrics by step. A metric without values has empty lists."""
    if from_step > to_step:
        raise BadQuery("from_step is greater than to_step; swap them")
    selection = series.Selection(dataset or "", cluster or "", from_step, to_step, superseded)
    return series.series(view, metric, selection, points)


@router.get("/runs/{run}/rolling")
def get_rolling(
    view: View,
    window: Annotated[int, Query(ge=60, le=86_400, multiple_of=60, description="In seconds.")] = 900,
    since: Annotated[Time | None, Query(description="Give the week from then, not the latest week.")] = None,
    dataset: Dataset = None,
    cluster: Cluster = None,
) -> replies.RollingSet:
    """Staleness, KL, reward, error rate, throughput and spend for each minute, over a trailing window."""
    return rolling.rolling(view, window, since, dataset or "", cluster or "")


@router.get("/runs/{run}/timeline")
def get_timeline(view: View) -> replies.Timeline:
    return timeline.timeline(view)


@router.get("/runs/{run}/evals")
def list_evals(view: View, superseded: Superseded = False) -> replies.Evals:
    return evals.evals(view, superseded)


@router.get("/runs/{run}/datasets")
def list_datasets(view: View) -> replies.Datasets:
    return datasets.datasets(view)


@router.get("/runs/{run}/sampler")
def get_sampler(view: View) -> replies.SamplerState:
    return sampler.sampler(view)


@router.get("/runs/{run}/rollouts")
def list_rollouts(view: View, query: Annotated[rollouts.RolloutQuery, Query()]) -> replies.Rollouts:
    return rollouts.rollouts(view, query)


@router.get(
    "/runs/{run}/export", response_class=StreamingResponse, responses={200: {"content": {NDJSON: {}}}}
)
def export_run(view: View) -> StreamingResponse:
    """The run's events, as the lines of an `*.events.jsonl` file."""
    return StreamingResponse(export.export(view), media_type=NDJSON)


@router.get(
    "/stream", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}}
)
async def stream(services: Wired, run: Name | None = None) -> StreamingResponse:
    """Server-sent events: `run`, a summary, whenever a run changes; `clock`, the time, every ten seconds."""
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(services.live.events(run), media_type="text/event-stream", headers=headers)
