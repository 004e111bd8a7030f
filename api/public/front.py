"""Answers the public from the cache, and keeps that warm while anyone watches the live stream.

A change is announced on the stream only once the popular replies to it are ready. Until then the previous
replies are given out, so a crowd never waits for a query, and never misses a change.
"""

import asyncio
import time

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from rollscope.api.public.cache import Cache, Reply
from rollscope.api.public.stage import PACE_SECONDS, Stage
from rollscope.infra.errors import StoreError

_WARMING_SECONDS = 3
_BUSY = {"detail": "the server cannot answer just now; try again"}


class Front:
    def __init__(self, app: ASGIApp, stage: Stage) -> None:
        self._app, self._stage, self._cache = app, stage, Cache(app)
        self._looking = asyncio.Lock()
        self._streams = 0
        self._warmer: asyncio.Task[None] | None = None

    async def _keep_warm(self) -> None:
        stage = self._stage
        try:
            while self._streams:
                await asyncio.sleep(PACE_SECONDS)
                await asyncio.to_thread(stage.look)
                began = time.monotonic()
                for question in self._cache.popular():
                    if time.monotonic() - began < _WARMING_SECONDS:
                        await self._cache.make(question, stage.latest.mark(question["path"]))
                stage.announced = stage.latest
        except StoreError:
            pass  # The next request looks again, and is told.
        finally:
            stage.announced = self._warmer = None

    async def _look(self) -> None:
        async with self._looking:
            if self._warmer is None and not self._stage.is_fresh:
                await asyncio.to_thread(self._stage.look)

    async def _stream(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._streams += 1
        if self._warmer is None:
            self._stage.announced = self._stage.latest
            self._warmer = asyncio.create_task(self._keep_warm())
        try:
            await self._app(scope, receive, send)
        finally:
            self._streams -= 1

    async def _reply(self, question: Scope) -> Reply | None:
        latest, announced = self._stage.latest, self._stage.announced or self._stage.latest
        mark = latest.mark(question["path"])
        return (
            self._cache.known(question, mark)
            or self._cache.known(question, announced.mark(question["path"]))
            or await self._cache.make(question, mark)
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        busy = JSONResponse(_BUSY, 503, {"Retry-After": "2"})
        try:
            await self._look()
        except StoreError:
            return await busy(scope, receive, send)
        if scope["method"] != "GET":
            return await self._app(scope, receive, send)
        if scope["path"].endswith("/v1/stream"):
            return await self._stream(scope, receive, send)
        if (reply := await self._reply(scope)) is None:
            return await busy(scope, receive, send)
        for message in reply:  # Copies, since later middleware changes what it is given.
            await send(
                {**message, "headers": list(message["headers"])} if "headers" in message else dict(message)
            )
        return None
