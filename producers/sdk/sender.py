"""From the spool to the transport, oldest first, until each batch is acknowledged or refused for good."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path

from rollscope.producers.sdk import segments
from rollscope.producers.sdk.spool import Segment, Spool
from rollscope.producers.sdk.troubles import Troubles
from rollscope.producers.transports.base import Backoff, Transport, Unavailable

_CLOCK_TOLERANCE = 10
_HURRIED_PAUSE = 0.5
_WARN_AFTER_FAILURES = 3


def deliver(transport: Transport, batches: Sequence[bytes], directory: Path, troubles: Troubles) -> None:
    """Raises Unavailable. A batch that is refused for good is set aside under `directory`."""
    if not batches:
        return
    delivered = transport.send(batches)
    for place, reason in delivered.refused.items():
        try:
            fate = f"It is kept in {segments.set_aside(directory, batches[place]).parent}"
        except OSError as error:
            fate = f"It could not be kept: {error}"
        troubles.count("refused", 1, f"a batch was refused: {reason}. {fate}")
    if delivered.rejected and not troubles.counts()["invalid"]:
        troubles.warn("rejected", f"the server rejected an event: {delivered.rejected[0]}")
    offset = delivered.clock_offset
    if offset is not None and abs(offset - troubles.clock_offset) >= _CLOCK_TOLERANCE:
        troubles.clock_offset = round(offset) if abs(offset) >= _CLOCK_TOLERANCE else 0
        troubles.warn("clock", f"this machine's clock is {offset:+.0f} s off the server's; check NTP")


class Sender:
    def __init__(self, transport: Transport, spool: Spool, troubles: Troubles) -> None:
        self.transport = transport
        self._spool = spool
        self._troubles = troubles
        self.wake = threading.Event()
        self.stopped = False
        self.hurry_until = 0.0
        """Someone is waiting until then, so pauses are kept short."""

    def run(self) -> None:
        backoff, failures = Backoff(), 0
        while not self.stopped:
            self.wake.clear()
            segment = self._spool.oldest()
            if segment is None:
                self.wake.wait(1)
                continue
            try:
                self._send(segment)
            except Exception as error:
                failures += 1
                if failures == _WARN_AFTER_FAILURES:
                    self._troubles.warn(
                        "unavailable", f"{error}. Events are kept, and will be sent when it works"
                    )
                self._rest(backoff.pause(), error.retry_after if isinstance(error, Unavailable) else 0)
            else:
                self._spool.settle_oldest()
                backoff, failures = Backoff(), 0

    def _send(self, segment: Segment) -> None:
        directory = self._spool.directory
        if segment.path is None:
            deliver(self.transport, [batch for batch, *_ in segment.held], directory, self._troubles)
            return
        try:
            with segments.sending(segment.path, own=segment.own) as batches:
                deliver(self.transport, batches, directory, self._troubles)
        except OSError as error:  # It stays for a later try, and holds up nothing behind it.
            self._troubles.warn("unreadable", f"cannot read {segment.path}: {error}")

    def _rest(self, pause: float, asked: float) -> None:
        began = time.monotonic()
        while not self.stopped:
            now = time.monotonic()
            if now - began >= asked + (min(pause, _HURRIED_PAUSE) if now < self.hurry_until else pause):
                return
            time.sleep(0.05)
