"""A small HTTP client for Rollscope's API, on the standard library alone."""

import encodings.idna  # noqa: F401  (else first imported on a background thread, where a fork can strand its lock)
import ipaddress
import json
import os
import re
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.message import Message
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.parse import urlencode, urlsplit

_TIMEOUT = 60


class ApiError(Exception):
    """A request failed. `status` is None where no answer came."""

    def __init__(self, message: str, status: int | None = None, headers: Message | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or Message()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _detail(error: urllib.error.HTTPError) -> str:
    try:
        with error:
            body = error.read(65536).decode(errors="replace")
        return body.strip() if body.startswith("Code: ") else str(json.loads(body)["detail"])
    except (ValueError, LookupError, TypeError, OSError, HTTPException):
        return f"{error.url.partition('?')[0]} answered {error.code} {error.reason}"


class Client:
    def __init__(self, url: str, token: str | None = None) -> None:
        self._token = (token or os.environ.get("ROLLSCOPE_TOKEN", "")).strip()
        if not re.fullmatch(r"[!-~]*", self._token):
            raise ValueError("the token has a space, or a character that is not ASCII")
        try:
            parts = urlsplit(url)
            if parts.port == 0 or not parts.hostname or not re.fullmatch(r"https?://[!-~]+", url):
                raise ValueError
        except ValueError:
            raise ValueError(
                f"{url!r} is not an address; write http://HOST:PORT or kafka://HOST:PORT"
            ) from None
        if parts.username or parts.query or parts.fragment:
            raise ValueError("Rollscope's address takes no user name, password, query or fragment")
        self.url = url.rstrip("/")
        self.is_local = _is_loopback(parts.hostname)
        # Clusters often set http_proxy, and forget no_proxy.
        proxies = urllib.request.ProxyHandler({} if self.is_local else None)
        self._opener = urllib.request.build_opener(proxies)

    @contextmanager
    def open(
        self,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        method: str | None = None,
        prefix: str = "/api/v1",
    ) -> Iterator[HTTPResponse]:
        """A GET, or with a body a POST, under /api/v1. Raises ApiError, also if reading the reply fails."""
        given = urlencode(
            {name: value for name, value in (query or {}).items() if value is not None}, doseq=True
        )
        request = urllib.request.Request(
            f"{self.url}{prefix}{path}{'?' if given else ''}{given}",
            body,
            {"Content-Type": "application/json", **(headers or {})},
            method=method,
        )
        if self._token:  # A redirect must not carry it elsewhere.
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with self._opener.open(request, timeout=_TIMEOUT) as reply:
                yield reply
        except urllib.error.HTTPError as error:
            raise ApiError(_detail(error), error.code, error.headers) from None
        except (OSError, HTTPException) as error:
            raise ApiError(f"cannot reach {self.url}: {getattr(error, 'reason', error)}") from None

    def download(self, path: str, query: Mapping[str, Any] | None = None) -> Iterator[bytes]:
        with self.open(path, query) as reply:
            while chunk := reply.read(1 << 20):
                yield chunk

    def json(
        self,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: bytes | None = None,
        method: str | None = None,
    ) -> Any:
        with self.open(path, query, body, method=method) as reply:
            try:
                return json.load(reply)
            except ValueError:
                raise ApiError(f"{self.url} answered, but not as Rollscope does", reply.status) from None
