"""verl's rollout dumps: `<step>.jsonl`, with a prompt, a response and a score on each line."""

import hashlib
import re
from typing import Any

from rollscope.producers.importers.json_lines import JsonLines
from rollscope.producers.importers.records import Record
from rollscope.producers.importers.report import Report, quoted
from rollscope.producers.importers.rows import as_number, take_step, verdict
from rollscope.producers.sdk.values import valid_text
from rollscope.schemas import limits

_QUEUE_KEY = re.compile(r"([0-9a-f-]{32,36})_(\d+)_(\d+)")
"""The V1 trainer's uid: the prompt, the attempt at it, and the part of the attempt."""


def _name(value: object) -> str | None:
    return None if value is None else valid_text(str(value))[: limits.NAME_CHARS] or None


class VerlRollouts(JsonLines):
    name = "verl rollouts"
    appended = False

    @classmethod
    def fits(cls, row: dict[str, Any]) -> bool:
        return {"input", "output", "score", "step"} <= {key.lower() for key in row}

    @classmethod
    def convert(cls, row: dict[str, Any], place: str, report: Report) -> list[Record]:
        row = {key.lower(): value for key, value in row.items()}
        if (step := take_step(row, place, report)) is None:
            return []
        prompt, group = valid_text(str(row.get("input", ""))), _name(row.get("uid"))
        if key := _QUEUE_KEY.fullmatch(group or ""):
            if int(key[3]):
                report.notes["left out a later part of an attempt, which would count it again"] += 1
                return []
            group = key[1]
        reward = as_number(row.get("score"))
        if reward is None and row.get("score") is not None:
            report.skip(f"{place}: the score {quoted(row['score'])} is not a number")
        text = f"{prompt}\n\n{valid_text(str(row.get('output', '')))}"
        if len(text) > limits.TEXT_CHARS:
            report.notes[f"cut a text to {limits.TEXT_CHARS:,} characters"] += 1
        fields = {
            "group": group or hashlib.sha256(prompt.encode()).hexdigest()[:16],
            "id": key[0] if key else _name(row.get("request_id")),
            "dataset": _name(row.get("data_source")),
            "reward": reward,
            "passed": verdict(row.get("acc")),
            "text": text[: limits.TEXT_CHARS],
        }
        return [Record(step, rollout={name: value for name, value in fields.items() if value is not None})]
