"""From a file's bytes to its records. The content tells the format."""

from collections.abc import Iterable, Iterator

from rollscope.producers.importers.decoding import GZIP, Gunzip, Lines
from rollscope.producers.importers.formats import FORMATS
from rollscope.producers.importers.records import Line, Reader, Record, Sealed, Unreadable
from rollscope.producers.importers.report import Report
from rollscope.producers.importers.tensorboard import HEADER_BYTES, TensorBoard
from rollscope.schemas import limits

_HEAD_LINES = 1000
_HEAD_CHARS = 2 * limits.MIB

Items = Iterator[Record | Sealed]


class Parser:
    """Every method raises Unreadable."""

    def __init__(self, report: Report) -> None:
        self.reader: Reader | TensorBoard | None = None
        self._report = report
        self._start = b""
        self._gunzip: Gunzip | None = None
        self._lines: Lines | None = None
        self._head: list[Line] = []
        self._head_chars = 0
        self._formats = FORMATS

    def feed(self, data: bytes) -> Items:
        if not (self._gunzip or self._lines or self.reader) and (self._start + data).startswith(GZIP):
            self._gunzip, data, self._start = Gunzip(), self._start + data, b""
        for piece in self._gunzip.feed(data) if self._gunzip else [data]:
            yield from self._unpacked(piece)

    def _unpacked(self, data: bytes, *, last: bool = False) -> Items:
        if self._lines is None and self.reader is None:
            data = self._start = self._start + data
            if len(data) < HEADER_BYTES and not last:
                return
            if TensorBoard.claims(data):
                self.reader, self._report.format = TensorBoard(self._report), TensorBoard.name
            else:
                self._lines = Lines(data, self._report)
        if isinstance(self.reader, TensorBoard):
            yield from self.reader.feed(data)
        elif self._lines:
            yield from self._take(self._lines.feed(data))

    def _take(self, lines: Iterable[Line]) -> Items:
        for line in lines:
            if isinstance(self.reader, Reader):
                try:
                    yield from self.reader.read(line)
                except Unreadable as error:
                    raise Unreadable(f"line {line.number}: {error}") from None
                continue
            self._head.append(line)
            self._head_chars += len(line.text)
            if len(self._head) >= _HEAD_LINES or self._head_chars >= _HEAD_CHARS:
                yield from self.pause()
                if self.reader is None:
                    self._head, self._head_chars = [], 0
                    self._formats = tuple(kind for kind in FORMATS if kind.anywhere)

    def pause(self) -> Items:
        """No more has come for now, so the format is chosen from what there is, if that is enough."""
        if self.reader is None and (kind := next((k for k in self._formats if k.claims(self._head)), None)):
            self._report.format = kind.name
            self.reader = kind(self._head, self._report)
            head, self._head = self._head, []
            yield from self._take(head)

    def finish(self) -> Items:
        if self._lines is None and self.reader is None:
            if not self._start:
                raise Unreadable("it is empty")
            yield from self._unpacked(b"", last=True)
        if self._gunzip and not self._gunzip.complete:
            yield from self.pause()
            raise Unreadable("it is cut short; only its first part was read")
        if self._lines:
            yield from self._take(self._lines.finish())
            yield from self.pause()
        if self.reader is None:
            raise Unreadable(
                "it has no metrics in a known format. A table needs a `step` column with rows below it, "
                "and JSON needs a `step` key"
            )
        self.reader.finish()
