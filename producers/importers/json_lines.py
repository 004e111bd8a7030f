"""A JSON object with a step on each line: prime-rl's `metrics.jsonl`, and anything like it."""

from collections.abc import Iterable, Sequence
from typing import Any

from rollscope.producers.importers.records import Line, Reader, Record
from rollscope.producers.importers.report import Report
from rollscope.producers.importers.rows import check_order, columns, json_object, json_objects, to_records

DECORATION = ("#", "//", "```")


class JsonLines(Reader):
    name = "JSONL"

    def __init__(self, head: Sequence[Line], report: Report) -> None:
        super().__init__(head, report)
        rows = list(json_objects(head))
        check_order(rows)
        self.several_runs = len({str(row.get(columns(tuple(row)).run or "")) for row in rows}) > 1

    @classmethod
    def fits(cls, row: dict[str, Any]) -> bool:
        return columns(tuple(row)).step is not None

    @classmethod
    def claims(cls, head: Sequence[Line]) -> bool:
        starts = [line.text.lstrip()[0] for line in head if not line.text.lstrip().startswith(DECORATION)]
        return 2 * starts.count("{") >= len(starts) and any(map(cls.fits, json_objects(head)))

    def read(self, line: Line) -> Iterable[Record]:
        if line.text.strip() in ("[", "]") or line.text.lstrip().startswith(DECORATION):
            return []
        try:
            row = json_object(line.text)
        except ValueError as error:
            self.report.skip(f"line {line.number}: {error if line.ended else 'it is half written'}")
            return []
        return self.convert(row, f"line {line.number}", self.report)

    @classmethod
    def convert(cls, row: dict[str, Any], place: str, report: Report) -> list[Record]:
        return to_records(row, place, report)
