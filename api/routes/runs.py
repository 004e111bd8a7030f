"""Runs, and what happened in them."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from rollscope.api.routes.ingest import NDJSON
from rollscope.api.services import AsOf, Superseded, View, Wired
from rollscope.processors.reads import (
    datasets,
    evals,
    export,
    findings,
    rollouts,
    sampler,
    summary,
    tallies,
    timeline,
)
from rollscope.schemas import replies
from rollscope.schemas.fields import Name

router = APIRouter(tags=["runs"])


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


@router.get("/runs/{run}/findings")
def list_findings(view: View) -> replies.Findings:
    """What Rollscope makes of the run, in the order in which it could be known."""
    return findings.findings(view)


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


@router.get("/runs/{run}/tallies")
def list_tallies(view: View, query: Annotated[tallies.TallyQuery, Query()]) -> replies.Tallies:
    """A step's rollouts, added up by dataset, worker or group."""
    return tallies.tallies(view, query)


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
