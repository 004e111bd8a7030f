"""A JSON list of rows: the `log_history` in Hugging Face's `trainer_state.json`, or a whole file."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from rollscope.producers.importers.json_lines import DECORATION, JsonLines
from rollscope.producers.importers.records import Line, Reader, Record, Unreadable
from rollscope.producers.importers.report import Report
from rollscope.producers.importers.rows import check_order
from rollscope.producers.importers.verl_jsonl import VerlJsonl
from rollscope.schemas import limits

_BETWEEN = re.compile(r"[\s,]*")
_STEP = re.compile(r'"step"\s*:\s*(\d+)', re.IGNORECASE)
_LONGEST_ROW = 4 * limits.MIB
_DECODER = json.JSONDecoder()


def _content(head: Sequence[Line]) -> str:
    return "\n".join(line.text for line in head if not line.text.lstrip().startswith(DECORATION)).lstrip()


class JsonList(Reader):
    """Holds one row at a time, however long the list."""

    name = "JSON list"
    appended = False
    opening = re.compile(r"^\s*\[")

    def __init__(self, head: Sequence[Line], report: Report) -> None:
        super().__init__(head, report)
        self._inside = self._done = False
        self._pending: list[str] = []
        self._size = self._rows = 0
        check_order({"step": step} for step in _STEP.findall(_content(head)))

    @classmethod
    def claims(cls, head: Sequence[Line]) -> bool:
        text = _content(head)
        return bool(re.match(r"\[\s*\{", text) and re.search(r'step"\s*:', text, re.IGNORECASE))

    def read(self, line: Line) -> Iterator[Record]:
        text = line.text
        if not self._inside and not self._done and (found := self.opening.search(text)):
            self._inside, text = True, text[found.end() :]
        if not self._inside:
            return
        self._pending.append(text)
        self._size += len(text)
        if "}" not in text and "]" not in text:
            return
        text, at = "\n".join(self._pending), 0
        while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            if text[at] == "]":
                self._inside, self._done = False, True
                return
            try:
                row, at = _DECODER.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                unfinished = isinstance(error, json.JSONDecodeError) and error.pos >= len(text.rstrip())
                if line.ended and (not unfinished or self._size > _LONGEST_ROW):
                    raise Unreadable(f"entry {self._rows + 1} is not JSON") from None
                break
            self._rows += 1
            if isinstance(row, dict):
                yield from self.convert(row, f"entry {self._rows}")
            else:
                self.report.skip(f"entry {self._rows}: not a JSON object")
        self._pending, self._size = [text[at:]], len(text) - at

    def convert(self, row: dict[str, Any], place: str) -> list[Record]:
        return (VerlJsonl if VerlJsonl.fits(row) else JsonLines).convert(row, place, self.report)

    def finish(self) -> None:
        if not self._done:
            raise Unreadable(f"it is cut short, or not JSON, after entry {self._rows}")


class TrainerState(JsonList):
    name = "trainer_state.json"
    opening = re.compile(r'"log_history"\s*:\s*\[', re.IGNORECASE)

    @classmethod
    def claims(cls, head: Sequence[Line]) -> bool:
        text = _content(head)
        return text.startswith("{") and bool(cls.opening.search(text))

    def convert(self, row: dict[str, Any], place: str) -> list[Record]:
        records = super().convert(row, place)
        for record in records:
            record.covers = max(record.step, 1)  # The history starts at step 0, even after a resume.
        return records
