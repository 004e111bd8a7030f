"""Sending what is left in a spool."""

from dataclasses import dataclass
from pathlib import Path

from rollscope.producers.sdk import segments
from rollscope.producers.sdk.sender import deliver
from rollscope.producers.sdk.troubles import Troubles
from rollscope.producers.transports.base import Transport


@dataclass
class Synced:
    batches: int = 0
    refused: int = 0
    files_left: int = 0
    """Files that a process may still be writing."""


def sync(directory: Path, transport: Transport) -> Synced:
    """Raises Unavailable, and then what was not sent is still there."""
    result, troubles = Synced(), Troubles()
    for path in segments.waiting(directory):
        with segments.sending(path, own=False) as batches:
            deliver(transport, batches, directory, troubles)
        result.batches += len(batches)
        result.files_left += path.exists()
    result.refused = troubles.counts()["refused"]
    return result
