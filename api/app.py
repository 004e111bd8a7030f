"""The FastAPI app."""

import logging
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from rollscope.api.routes import dashboard, dead_letters, ingest, operations, runs, series
from rollscope.api.services import Services
from rollscope.infra.errors import StoreError
from rollscope.processors.reads.errors import BadQuery, NotFound
from rollscope.schemas.replies import Problem

log = logging.getLogger(__name__)

_PROBLEMS = {
    404: "There is no such run, or there was none yet at `as_of`.",
    422: "A parameter is wrong, or the question is over a limit.",
    503: "ClickHouse or Kafka is out of reach. Try again.",
}


async def _bad_parameter(_: Request, error: RequestValidationError) -> JSONResponse:
    problems = [
        f"{'.'.join(map(str, problem['loc'][1:])) or problem['loc'][0]}: "
        + problem["msg"].removeprefix("Value error, ")
        for problem in error.errors()[:5]
    ]
    return JSONResponse({"detail": f"{'; '.join(problems)}. /openapi.json lists every parameter"}, 422)


async def _no_answer(_: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 404 if isinstance(error, NotFound) else 422)


async def _store_down(_: Request, error: Exception) -> JSONResponse:
    log.warning("A read failed: %s", error)
    detail = "ClickHouse failed or is out of reach; the server's log has the cause. Try again"
    return JSONResponse({"detail": detail}, 503, {"Retry-After": "1"})


def create_app(services: Services, *, only_operations: bool = False) -> FastAPI:
    """A processor serves `only_operations`: its health and its Prometheus metrics."""
    app = FastAPI(
        title="Rollscope",
        version=version("rollscope"),
        docs_url=None,  # FastAPI's own pages load scripts from other hosts.
        redoc_url=None,
        responses={status: {"model": Problem, "description": text} for status, text in _PROBLEMS.items()},
        exception_handlers={
            RequestValidationError: _bad_parameter,
            NotFound: _no_answer,
            BadQuery: _no_answer,
            StoreError: _store_down,
        },
    )
    app.state.services = services
    app.include_router(operations.router)
    if not only_operations:
        for module in (ingest, runs, series, dead_letters):
            app.include_router(module.router, prefix="/api/v1")
        app.include_router(dashboard.router)
    return app
