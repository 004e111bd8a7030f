"""From bytes to lines, a piece at a time: gzip, encodings and line ends."""

import codecs
import zlib
from collections.abc import Iterator

from rollscope.producers.importers.records import Line, Unreadable
from rollscope.producers.importers.report import Report
from rollscope.schemas import limits

CHUNK = 256 * 1024
GZIP = b"\x1f\x8b"

_LONGEST_LINE = 64 * limits.MIB
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OTHER_KINDS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"PAR1": "Parquet; convert it to CSV or JSONL",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it in through zstdcat",
    b"\xfd7zXZ": "compressed with xz; pipe it in through xzcat",
    b"BZh9": "compressed with bzip2; pipe it in through bzcat",
    b":W&B": "W&B's own binary log; export the charts as CSV",
}


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", errors="replace"), error.end


codecs.register_error("rollscope.cp1252", _as_windows_1252)


class Gunzip:
    def __init__(self) -> None:
        self._stream = zlib.decompressobj(wbits=31)

    def feed(self, data: bytes) -> Iterator[bytes]:
        """In pieces of bounded size, however well it compressed. Raises Unreadable."""
        while True:
            if self._stream.eof:
                if not (data := data.lstrip(b"\0")):
                    return
                self._stream = zlib.decompressobj(wbits=31)  # Joined gzip files are one file.
            try:
                piece = self._stream.decompress(data, CHUNK)
            except zlib.error:
                raise Unreadable("its gzip data is damaged") from None
            data = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            if not piece and not data:
                return
            yield piece

    @property
    def complete(self) -> bool:
        return self._stream.eof


def _encoding(start: bytes) -> str:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    for magic, kind in _OTHER_KINDS.items():
        if start.startswith(magic):
            raise Unreadable(f"it is {kind}")
    # A log that was truncated under its writer starts with a hole.
    even, odd = start[:12:2], start[1:12:2]
    if not any(even) and all(odd):
        return "utf-16-be"
    if not any(odd) and all(even):
        return "utf-16-le"
    if start.lstrip(b"\0")[:1024].count(0) > 3:
        raise Unreadable("it is neither text nor a TensorBoard file")
    return "utf-8"


class Lines:
    """Yields the lines that are complete and not blank."""

    def __init__(self, start: bytes, report: Report) -> None:
        """Raises Unreadable if `start` is not how text starts."""
        encoding = _encoding(start)
        errors = "rollscope.cp1252" if encoding == "utf-8" else "replace"
        self._decoder = codecs.getincrementaldecoder(encoding)(errors)
        self._report = report
        self._partial: list[str] = []
        self._size = self._number = 0
        self._after_return = False

    def feed(self, data: bytes) -> Iterator[Line]:
        if not (text := self._decoder.decode(data)):
            return
        if self._after_return:
            text = text.removeprefix("\n")
        self._after_return = text.endswith("\r")
        *complete, rest = text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n").split("\n")
        for part in complete:
            yield from self._line(part, ended=True)
        self._size += len(rest)
        self._partial = [] if self._size > _LONGEST_LINE else [*self._partial, rest]

    def finish(self) -> Iterator[Line]:
        return self._line("", ended=False)

    def _line(self, last_part: str, *, ended: bool) -> Iterator[Line]:
        text, size = "".join([*self._partial, last_part]).lstrip("\ufeff"), self._size
        self._partial, self._size = [], 0
        self._number += 1
        if size > _LONGEST_LINE:
            self._report.skip(f"line {self._number}: it is longer than {_LONGEST_LINE:,} characters")
        elif text and not text.isspace():
            yield Line(self._number, text, ended)
