"""What verl's `file` logger writes: `{"step": N, "data": {...}}` on each line."""

import math
from typing import Any

from rollscope.producers.importers.json_lines import JsonLines
from rollscope.producers.importers.records import Record
from rollscope.producers.importers.report import Report
from rollscope.producers.importers.rows import scalars, take_step, to_records


def _data_key(row: dict[str, Any]) -> str | None:
    return next((key for key in row if key.lower() == "data" and isinstance(row[key], dict)), None)


class VerlJsonl(JsonLines):
    name = "verl JSONL"

    @classmethod
    def fits(cls, row: dict[str, Any]) -> bool:
        return super().fits(row) and _data_key(row) is not None

    @classmethod
    def convert(cls, row: dict[str, Any], place: str, report: Report) -> list[Record]:
        if (key := _data_key(row)) is None:
            return to_records(row, place, report)
        data = row.pop(key)
        if (step := take_step(row, place, report)) is None:
            return []
        if None in data.values():
            report.notes["null is read as NaN, which is how verl writes NaN and infinities"] = 1
        metrics = scalars(row, place, report) | scalars(data, place, report, null=math.nan)
        return [Record(step, metrics)] if metrics else []
