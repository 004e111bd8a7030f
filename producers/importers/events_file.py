"""`*.events.jsonl`: a batch on each line, as `rollscope export` and the spool write them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rollscope.producers.transports.base import Transport
from rollscope.schemas import limits, wire
from rollscope.schemas.batch import decode, encode_unchecked, parse_batch

_REQUEST_BYTES = 2 * limits.MIB
_REQUEST_LINES = 2000


@dataclass
class Report:
    events: Counter[str] = field(default_factory=Counter)
    """Valid events sent, by run."""
    problems: list[str] = field(default_factory=list)
    """The first few."""
    skipped: int = 0

    def skip(self, problem: str) -> None:
        self.skipped += 1
        if len(self.problems) < 10:
            self.problems.append(problem)


def _batches(lines: Iterable[bytes], run: str | None, report: Report) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(lines, 1):
        if not (line := line.strip()):
            continue
        try:
            batch = parse_batch(line)
        except ValueError as error:
            report.skip(f"line {number}: {error}")
            continue
        parts: Iterable[bytes] = [line]
        if run not in (None, batch.run) or len(line) > limits.BATCH_BYTES:
            events = zip(batch.positions, map(encode_unchecked, batch.events), strict=True)
            parts = wire.seal_parts({**batch.envelope, "run": run or batch.run}, events)
        yield from ((number, part) for part in parts)


def _send(request: list[tuple[int, bytes]], transport: Transport, report: Report) -> None:
    refused = transport.send([batch for _, batch in request]).refused
    for place, (number, batch) in enumerate(request):
        if place in refused:
            report.skip(f"line {number}: {refused[place]}")
            continue
        decoded = decode(batch)  # Kafka gives no receipt, so the count comes from the same check here.
        for rejected in decoded.rejected:
            report.skip(f"line {number}, event {rejected.index}: {rejected.reason}")
        if decoded.batch and decoded.events:
            report.events[decoded.batch.run] += len(decoded.events)


def import_events(lines: Iterable[bytes], transport: Transport, run: str | None = None) -> Report:
    """Sends every batch, under the id `run` if given. Raises Unavailable."""
    report = Report()
    request: list[tuple[int, bytes]] = []
    size = 0
    for number, batch in _batches(lines, run, report):
        request.append((number, batch))
        size += len(batch)
        if size >= _REQUEST_BYTES or len(request) >= _REQUEST_LINES:
            _send(request, transport, report)
            request, size = [], 0
    if request:
        _send(request, transport, report)
    return report
