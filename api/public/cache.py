"""Remembers public replies until a public run changes, so that a crowd costs about what one viewer does."""

import asyncio
import time
from collections import OrderedDict

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rollscope.api.public.stage import Stage
from rollscope.infra.errors import StoreError
from rollscope.schemas.limits import MIB

_BYTES = 64 * MIB
_ENTRY_BYTES = 2000
_AT_ONCE = 2
_WAITING = 200
_LIFE_SECONDS = 10
"""Costs and stalls move with the clock, though nothing is written."""

_Key = tuple[object, ...]


class Cache:
    def __init__(self, app: ASGIApp, stage: Stage) -> None:
        self._app, self._stage = app, stage
        self._replies: OrderedDict[_Key, tuple[list[Message], int]] = OrderedDict()
        self._making: dict[_Key, asyncio.Task[list[Message]]] = {}
        self._bytes = 0
        self._slots = asyncio.Semaphore(
            _AT_ONCE
        )  # So questions that no one has asked before cannot starve ingest.
        self._looking = asyncio.Lock()

    async def _make(self, key: _Key, scope: Scope) -> list[Message]:
        messages: list[Message] = []

        async def no_body() -> Message:
            return {"type": "http.request", "body": b""}

        async def keep(message: Message) -> None:
            messages.append(message)

        try:
            async with self._slots:
                await self._app(scope, no_body, keep)
        finally:
            del self._making[key]
        if messages[0]["status"] < 500:
            size = _ENTRY_BYTES + len(scope["query_string"]) + sum(len(m.get("body", b"")) for m in messages)
            self._replies[key] = messages, size
            self._bytes += size
            while self._bytes > _BYTES:
                self._bytes -= self._replies.popitem(last=False)[1][1]
        return messages

    def _key(self, scope: Scope) -> _Key:
        named = self._stage.latest.get([*scope["path"].split("/"), "", "", "", ""][4])
        revisions = named.revision if named else tuple(view.revision for view in self._stage.latest.values())
        return scope["path"], scope["query_string"], revisions, time.monotonic() // _LIFE_SECONDS

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        busy = JSONResponse(
            {"detail": "the server cannot answer just now; try again"}, 503, {"Retry-After": "2"}
        )
        try:
            async with self._looking:
                if not self._stage.is_fresh:
                    await asyncio.to_thread(self._stage.views)
        except StoreError:
            return await busy(scope, receive, send)
        if scope["method"] != "GET" or scope["path"].endswith("/v1/stream"):
            return await self._app(scope, receive, send)
        if (key := self._key(scope)) in self._replies:
            messages = self._replies[key][0]
        elif key in self._making or len(self._making) < _WAITING:
            if key not in self._making:
                self._making[key] = asyncio.create_task(self._make(key, scope))
            messages = await asyncio.shield(self._making[key])
        else:
            return await busy(scope, receive, send)
        for message in messages:  # Copies, since later middleware changes what it is given.
            await send(
                {**message, "headers": list(message["headers"])} if "headers" in message else dict(message)
            )
        return None
