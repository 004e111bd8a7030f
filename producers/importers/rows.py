"""From a row of named values, as JSON and tables have them, to a record."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from pydantic_core import from_json

from rollscope.producers.importers.numbers import BLANK, number, step_of, time_of
from rollscope.producers.importers.records import Line, Record, Unreadable
from rollscope.producers.importers.report import Report, quoted
from rollscope.producers.sdk.values import valid_text
from rollscope.schemas import limits

_STEPS = (
    *("step", "global_step", "training/global_step", "train/global_step", "trainer/global_step"),
    *("steps", "global_steps", "current_steps", "_step", "iteration", "iter"),
)
_TIMES = ("time", "timestamp", "_timestamp", "wall_time", "walltime", "datetime", "date")
_RUNS = ("run", "run_name", "run_id")
_METRICS = ("metric", "tag", "key", "name")


class Columns(NamedTuple):
    """The names that are not metrics, as the file spells them."""

    step: str | None
    time: str | None
    run: str | None
    metric: str | None
    """With `value`, where each row holds one named number."""
    value: str | None


@lru_cache(256)
def columns(names: tuple[str, ...]) -> Columns:
    spelled = {re.sub(r"[ -]", "_", name.strip().lower()): name for name in reversed(names)}

    def first(choices: Iterable[str]) -> str | None:
        return next((spelled[choice] for choice in choices if choice in spelled), None)

    return Columns(first(_STEPS), first(_TIMES), first(_RUNS), first(_METRICS), first(["value"]))


def json_object(text: str) -> dict[str, Any]:
    """Raises ValueError."""
    text = text.strip().removesuffix(",")
    try:
        value = from_json(text)
    except ValueError as error:
        try:
            value = json.loads(text)  # Slower, but it takes half of a surrogate pair.
        except (ValueError, RecursionError):
            raise ValueError(f"not JSON: {error}") from None
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return value


def json_objects(head: Sequence[Line]) -> Iterator[dict[str, Any]]:
    for line in head:
        if line.text.lstrip().startswith("{"):
            with suppress(ValueError):
                yield json_object(line.text)


def as_number(value: object) -> float | None:
    if isinstance(value, str):
        return number(value)
    if isinstance(value, int) and value.bit_length() > 1023:
        return math.inf if value > 0 else -math.inf
    return float(value) if isinstance(value, int | float) else None


def verdict(value: Any) -> bool | None:
    """`passed`, from a reward function's own `acc` where that is yes or no."""
    return bool(value) if value in (0, 1) else None


def scalars(
    values: Mapping[str, Any], place: str, report: Report, null: float | None = None, prefix: str = ""
) -> dict[str, float]:
    """Nested names are joined with slashes. What is no number is reported."""
    found = {}
    for key, value in values.items():
        name = prefix + (key.strip() if key.isascii() else valid_text(key).strip())
        if not 0 < len(name) <= limits.NAME_CHARS:
            report.skip(f"{place}: the name {quoted(name)} is empty or over {limits.NAME_CHARS} characters")
        elif type(value) is float:
            found[name] = value
        elif isinstance(value, dict):
            found |= scalars(value, place, report, null, name + "/")
        elif (read := null if value is None else as_number(value)) is not None:
            found[name] = read
        elif value is not None and not (isinstance(value, str) and value.strip().lower() in BLANK):
            report.text(place, name, value)
    return found


def take_step(row: dict[str, Any], place: str, report: Report) -> int | None:
    name = columns(tuple(row)).step
    if name is None:
        report.skip(f"{place}: it has no step")
    elif (step := step_of(as_number(value := row.pop(name)))) is None:
        report.skip(f"{place}: the step {quoted(value)} is not a whole number from 0 up")
    else:
        return step
    return None


def to_records(row: dict[str, Any], place: str, report: Report) -> list[Record]:
    """One record, or none. `row` is used up."""
    named = columns(tuple(row))
    if (step := take_step(row, place, report)) is None:
        return []
    record = Record(step)
    if named.time:
        record.time = time_of(as_number(row[named.time]) or row[named.time])
        if record.time is not None:
            del row[named.time]
        elif row[named.time] and named.time.lower() != "time":
            report.notes[f"{quoted(named.time)} gives no times, as it is neither Unix time nor ISO 8601"] = 1
    if named.run:
        run = row.pop(named.run)
        record.run = None if run is None else valid_text(str(run)).strip() or None
    if named.metric and named.value and isinstance(row[named.metric], str):
        value = row.pop(named.value)
        row[row.pop(named.metric)] = value
    record.metrics = scalars(row, place, report)
    return [record] if record.metrics else []


def check_order(rows: Iterable[Mapping[str, Any]]) -> None:
    """Raises Unreadable for rows sorted by something else, which would read as a string of restarts."""
    series: dict[str, list[float]] = {}
    for row in rows:
        named = columns(tuple(row))
        if named.step and (step := as_number(row[named.step])) is not None:
            filled = [
                list(v) if isinstance(v, dict) else name for name, v in row.items() if v not in (None, "")
            ]
            key = str([row.get(named.run or ""), named.value and row.get(named.metric or ""), filled])
            series.setdefault(key, []).append(step)
    moves = [after - before for steps in series.values() for before, after in pairwise(steps)]
    back, forward = sum(move < 0 for move in moves), sum(move > 0 for move in moves)
    if back > 2 * forward or (back > 3 and back > forward / 2):
        raise Unreadable(
            "its steps go backwards too often to be restarts; sort the rows by step, smallest first"
        )
