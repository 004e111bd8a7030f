"""Batches over HTTP. The server answers once they are durable."""

import gzip
import time
from collections.abc import Sequence
from email.utils import parsedate_to_datetime

from pydantic import ValidationError

from rollscope.producers.transports.base import Delivered, Unavailable, clock_offset
from rollscope.producers.transports.client import ApiError, Client
from rollscope.schemas.replies import Receipt

_FAULT_OF_THE_BATCH = frozenset({400, 413, 415, 422})
"""Every other status, 401 and 404 included, is about the server or a setting, and may pass."""
_LONGEST_RETRY_AFTER = 300
_COMPRESS_FROM = 1024


def _date(header: str | None) -> float | None:
    try:
        return parsedate_to_datetime(header or "").timestamp()
    except ValueError:
        return None


def _retry_after(header: str) -> float:
    try:
        seconds = float(header)
    except ValueError:
        seconds = (_date(header) or 0) - time.time()
    return min(seconds, _LONGEST_RETRY_AFTER) if seconds > 0 else 0


class HttpTransport:
    def __init__(self, url: str, token: str | None = None) -> None:
        self._client = Client(url, token)

    def send(self, batches: Sequence[bytes]) -> Delivered:
        try:
            return self._post(batches)
        except ApiError as error:
            if error.status not in _FAULT_OF_THE_BATCH:
                raise Unavailable(str(error), _retry_after(error.headers.get("Retry-After", ""))) from None
            if len(batches) == 1:
                return Delivered(refused={0: str(error)})
        half = len(batches) // 2  # Finds the batch at fault, or a size that a proxy lets through.
        first, second = self.send(batches[:half]), self.send(batches[half:])
        refused = first.refused | {half + place: reason for place, reason in second.refused.items()}
        return Delivered(refused, first.rejected + second.rejected, second.clock_offset)

    def _post(self, batches: Sequence[bytes]) -> Delivered:
        body = b"\n".join(batches)
        headers = {"Content-Type": "application/json" if len(batches) == 1 else "application/x-ndjson"}
        if len(body) >= _COMPRESS_FROM and not self._client.is_local:
            body, headers["Content-Encoding"] = gzip.compress(body, compresslevel=1), "gzip"
        sent = time.time()
        with self._client.open("/events", body=body, headers=headers) as reply:
            server_time = _date(reply.headers.get("Date"))
            try:
                receipt = Receipt.model_validate_json(reply.read())
            except ValidationError:  # A login page answers 200 too.
                raise Unavailable(f"{self._client.url} answered, but not as Rollscope does") from None
        delivered = Delivered(clock_offset=server_time and clock_offset(sent, time.time(), server_time))
        for rejection in receipt.rejected:
            if rejection.index is None:
                delivered.refused[rejection.line or 0] = rejection.reason
            else:
                delivered.rejected.append(rejection.reason)
        return delivered
