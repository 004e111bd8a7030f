"""Gives each JSON reply an ETag, and answers 304 where the caller has it already."""

import hashlib

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class ETags:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "GET":
            return await self._app(scope, receive, send)
        held: Message | None = None

        async def tag(message: Message) -> None:
            nonlocal held
            if message["type"] == "http.response.start" and message["status"] == 200:
                if Headers(raw=message["headers"]).get("content-type") == "application/json":
                    held = {**message, "headers": list(message["headers"])}
                    return
            elif held is not None:
                start, held = held, None
                if not message.get("more_body"):
                    headers = MutableHeaders(scope=start)
                    # Weak, since it stands for the compressed form too.
                    headers["ETag"] = etag = f'W/"{hashlib.sha256(message["body"]).hexdigest()[:32]}"'
                    headers["Cache-Control"] = "private, no-cache"
                    if etag[2:] in Headers(scope=scope).get("if-none-match", ""):
                        del headers["Content-Length"]
                        start["status"], message = 304, {**message, "body": b""}
                await send(start)
            await send(message)

        return await self._app(scope, receive, tag)
