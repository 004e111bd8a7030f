"""From a queued event to JSON: checked, mended where that loses no number, and split if it is big."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rollscope.producers.sdk.troubles import Troubles
from rollscope.producers.sdk.values import valid_text
from rollscope.schemas import columns, limits
from rollscope.schemas.batch import encode_unchecked, parse_event
from rollscope.schemas.events import EVENTS, Part, Scalars

BATCH_BYTES = 400_000
"""Well below the 1 MB at which brokers and proxies refuse by default."""

_EVENT_BYTES = limits.BATCH_BYTES - 64 * 1024
_ROLLOUTS_PER_EVENT = 256
_TEXT_LIMITS = {
    "text": limits.TEXT_CHARS,
    **dict.fromkeys(("reason", "error", "trace", "description", "note", "label"), limits.NOTE_CHARS),
}
_SCALARS: TypeAdapter[Any] = TypeAdapter(Scalars)
_JSON = TypeAdapter(dict[str, Any], config=Part.model_config).serializer

Fields = dict[str, Any]


def _good_metrics(metrics: dict[Any, Any], troubles: Troubles) -> dict[str, Any]:
    metrics = {valid_text(str(name)): value for name, value in metrics.items()}
    try:
        _SCALARS.validate_python(metrics)
    except ValidationError as error:
        for problem in error.errors():
            name, kind = str(problem["loc"][0]), "name" if problem["loc"][-1] == "[key]" else "value"
            why = problem["msg"] if kind == "name" else f"{problem['input']!r:.80} is not a number"
            troubles.invalid(f"metric {kind}", f"the metric {name!r:.80} is left out: {why}")
            metrics.pop(name, None)
    return metrics


def _mended(event: Fields, troubles: Troubles) -> Fields:
    event = dict(event)
    if isinstance(event.get("error"), bool):
        event["error"] = "error" if event["error"] else None
    for name, value in event.items():
        if isinstance(value, str):
            event[name] = value = valid_text(value)
            limit = limits.NOTE_CHARS if event["type"] == "notice" else _TEXT_LIMITS.get(name, len(value))
            if len(value) > limit:
                event[name] = f"{value[: limit // 2 - 4]} [...] {value[4 - limit // 2 :]}"
                message = (
                    f"{event['type']}'s {name} is over the limit of {limit} characters, so its middle is cut"
                )
                if event["type"] == "rollout" and name == "text" and not troubles.strict:
                    troubles.count("dropped_texts", 1, message, "long text")
                else:
                    troubles.invalid("long note", message)
    if "metrics" in event:
        event["metrics"] = _good_metrics(event["metrics"], troubles)
    return event


def _checked(event: Fields) -> bytes:
    parsed = parse_event(event)
    return parsed.__pydantic_serializer__.to_json(parsed, exclude_defaults=True)


def _one(event: Fields, troubles: Troubles) -> Iterator[bytes]:
    try:
        encoded = _checked(event)
    except ValueError:
        event = _mended(event, troubles)
        try:
            encoded = _checked(event)
        except ValueError as error:
            kind = event["type"] + re.sub(r"\d+", "", str(error).partition(":")[0])
            troubles.invalid(kind, f"an invalid {event['type']} event goes to the dead letters: {error}")
            encoded = encode_unchecked(event)
    if len(encoded) > BATCH_BYTES and len(event.get("metrics", ())) > 1:
        items = list(_good_metrics(event["metrics"], troubles).items())
        size = max(len(items) * BATCH_BYTES // len(encoded) // 2, 1)
        for at in range(0, len(items), size):
            kind = event["type"] if at + size >= len(items) else "metrics"  # A step finishes only once.
            yield from _one({**event, "type": kind, "metrics": dict(items[at : at + size])}, troubles)
    elif len(encoded) <= _EVENT_BYTES:
        yield encoded
    elif event.get("config"):
        troubles.invalid(
            "big config", f"the config is over the limit of {_EVENT_BYTES} bytes, and is left out"
        )
        yield from _one({**event, "config": None}, troubles)
    else:
        message = f"a {event['type']} event is dropped, as it is over the limit of {_EVENT_BYTES} bytes"
        troubles.count("dropped", 1, message, "big event")


def _trained(event: Fields, troubles: Troubles) -> Iterator[bytes]:
    rollouts = event["rollouts"].rollouts()
    parts = [rollouts[at : at + _ROLLOUTS_PER_EVENT] for at in range(0, len(rollouts), _ROLLOUTS_PER_EVENT)]
    try:
        encoded = [_checked({**event, "rollouts": part}) for part in parts]
    except ValueError:
        # It stays whole, to be rejected whole. Were its valid parts stored, the step would show numbers
        # from a biased share of its rollouts.
        yield from _one({**event, "rollouts": rollouts}, troubles)
    else:
        yield from encoded


def encode_alike(kind: str, events: Sequence[Fields]) -> list[bytes] | None:
    """A faster `encode` for many events of one type. None if any needs mending or splitting."""
    if kind not in columns.BULK or len(events) < columns.BULK_FROM:
        return None
    if (valid := columns.validate(kind, range(len(events)), events)) is None:
        return None
    given = {
        name: values
        for name, values in valid.fields.items()
        if values.count(EVENTS[kind].model_fields[name].default) < len(values)
    }
    rows: Iterable[Fields] = (
        dict(zip(given, row, strict=False)) for row in zip(*given.values(), strict=True)
    )
    if any(None in values for values in given.values()):
        rows = ({name: value for name, value in row.items() if value is not None} for row in rows)
    encoded = list(map(_JSON.to_json, rows))
    return encoded if max(map(len, encoded)) <= BATCH_BYTES else None


def encode(event: Fields, troubles: Troubles) -> Iterator[bytes]:
    """An invalid event is sent all the same, so that the server keeps it. Raises ValueError if strict."""
    return _trained(event, troubles) if event["type"] == "trained" else _one(event, troubles)
