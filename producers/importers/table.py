"""CSV with a step column, in whichever dialect a spreadsheet saved it."""

import csv
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rollscope.producers.importers.numbers import Cells, number
from rollscope.producers.importers.records import Line, Reader, Record, Unreadable
from rollscope.producers.importers.report import Report, quoted
from rollscope.producers.importers.rows import check_order, columns, to_records

_DELIMITERS = ",;\t|"
_TITLE_LINES = 30
_LINES_IN_A_ROW = 1000


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def _split(text: str, delimiter: str) -> list[str]:
    """Raises csv.Error where a quote is left open."""
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True, strict=True), [])
    except csv.Error as error:
        if "expected after" not in str(error):
            raise
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _preview(line: Line, delimiter: str) -> list[str]:
    try:
        return _split(line.text, delimiter)
    except csv.Error:
        return []


def find_header(head: Sequence[Line]) -> Header | None:
    """The first line that names a step column, and has a number below it. Those above are a title."""
    for place, line in enumerate(head[:_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            names = _preview(line, delimiter)
            step = columns(tuple(names)).step
            if step and len(names) > 1 and not all(number(n) is not None for n in names if n and n != step):
                at = names.index(step)
                below = (_preview(row, delimiter) for row in head[place + 1 :])
                if any(cell[:1].isdigit() for cells in below for cell in cells[at : at + 1]):
                    return Header(line.number, delimiter, names)
    return None


class Table(Reader):
    name = "CSV"

    def __init__(self, head: Sequence[Line], report: Report) -> None:
        super().__init__(head, report)
        header = find_header(head)
        assert header is not None
        self.header = header
        self._named = columns(tuple(header.names))
        self._cells = Cells(header.delimiter)
        self._open: list[Line] = []
        for name, times in Counter(filter(None, header.names)).items():
            if times > 1:
                raise Unreadable(f"{times} columns are named {quoted(name)}; give each its own name")
        below = [_preview(line, header.delimiter) for line in head if line.number > header.line]
        rows = [dict(zip(header.names, cells, strict=False)) for cells in below]
        for row in rows:
            for name, cell in row.items():
                if self._numeric(name):
                    self._cells.learn(cell)
        check_order(rows)
        self.several_runs = len({row.get(self._named.run or "") for row in rows} - {None, ""}) > 1

    @classmethod
    def claims(cls, head: Sequence[Line]) -> bool:
        return find_header(head) is not None

    def _numeric(self, name: str) -> bool:
        return name != self._named.run and not (self._named.value and name == self._named.metric)

    def read(self, line: Line) -> Iterable[Record]:
        if line.number <= self.header.line or line.text.startswith("```"):
            return []
        self._open.append(line)
        place = f"line {self._open[0].number}"
        try:
            cells = _split("\n".join(part.text for part in self._open), self.header.delimiter)
        except csv.Error as error:
            if "end of data" not in str(error) or len(self._open) > _LINES_IN_A_ROW:
                raise Unreadable(f"a quote on {place} is never closed, or a cell is too long") from None
            return []
        self._open, names = [], self.header.names
        if not any(cells) or cells == names:
            return []
        if any(cells[len(names) :]) or len(cells) < len(names) - names.count(""):
            advice = "; is a decimal comma unquoted?" if len(cells) > len(names) else ""
            self.report.skip(f"{place}: it has {len(cells)} cells, and the header has {len(names)}{advice}")
            return []
        row: dict[str, Any] = {}
        for position, (name, cell) in enumerate(zip(names, cells, strict=False), 1):
            if name:
                value = self._cells.read(cell) if cell and self._numeric(name) else None
                row[name] = cell if value is None else value
            elif cell:
                self.report.notes[f"left out column {position}, which has no name"] = 1
        return self.convert(row, place)

    def convert(self, row: dict[str, Any], place: str) -> list[Record]:
        return to_records(row, place, self.report)

    def finish(self) -> None:
        if self._open:
            raise Unreadable(f"a quote on line {self._open[0].number} is never closed")
