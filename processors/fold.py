"""From valid events to rows for the raw tables. Pure: the same batch always gives the same rows."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from rollscope.processors.touched import Touched
from rollscope.schemas import wire
from rollscope.schemas.batch import Batch, Decoded
from rollscope.schemas.events import EVENTS, TAUS, Event, Metrics, Rollout, Span, Step, Trained

NO_STEP = -1

_KEY = ("run", "step", "time", "batch", "idx")
_COLUMNS = {
    "raw_rollouts": (
        *_KEY, "cluster", "worker", "dataset", "group", "id", "harness", "reward", "passed", "error",
        "prompt_tokens", "response_tokens", "turns", "seconds", "text", "extra",
    ),
    "raw_trained": (
        *_KEY, "position", "span", "cluster", "worker", "dataset", "id", "reward", "oldest", "newest",
        "version", "lag", "tokens", "measured", "compared", "d_sum", "k3_sum", "chi2_sum", "abs_sum",
        "squares_sum", "abs_max", "over",
    ),
    "raw_events": (*_KEY, "type", "cluster", "worker", "body"),
}  # fmt: skip
_NOT_IN_BODY = {
    kind: {"type", "time", "step", "metrics", "rollouts" if model is Trained else ""}
    & set(model.model_fields)
    for kind, model in EVENTS.items()
}
_UNMEASURED = (False, 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, (0,) * len(TAUS))
_Key = tuple[str, int, float, str, int]


def letter_key(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()[:32]


def _sums(span: Span) -> tuple[Any, ...]:
    if (m := span.mismatch) is None:
        return _UNMEASURED
    return True, m.tokens, m.sum, m.k3, m.chi2, m.abs, m.squares, m.max, m.over


class Folded:
    """The rows of some batches, and what they touch."""

    def __init__(self, batches: Iterable[Decoded]) -> None:
        self.touched: defaultdict[str, Touched] = defaultdict(Touched)
        self.dead_letters: list[dict[str, Any]] = []
        self._rows: dict[str, list[tuple[Any, ...]]] = {table: [] for table in _COLUMNS}
        self._points: dict[str, list[Any]] = {name: [] for name in (*_KEY, "metric", "value")}
        for decoded in batches:
            self._add(decoded)

    def tables(self, stamp: int) -> Iterable[tuple[str, dict[str, Sequence[Any]]]]:
        """Each table's new rows, as columns. Events come last, so a step never shows before its metrics."""
        if self._points["metric"]:
            yield "raw_points", dict(self._points)
        for table, rows in self._rows.items():
            if rows:
                columns = dict(zip(_COLUMNS[table], zip(*rows, strict=True), strict=True))
                yield table, {**columns, "stamp": [stamp] * len(rows)}

    def _add(self, decoded: Decoded) -> None:
        batch = decoded.batch
        for rejected in decoded.rejected:
            self.dead_letters.append(
                {
                    "key": letter_key(rejected.payload),
                    "run": batch.run if batch else "",
                    "reason": rejected.reason,
                    "payload": rejected.payload.decode(errors="backslashreplace"),
                }
            )
        if batch is None or not decoded.events:
            return
        touched = self.touched[batch.run]
        for index, event in decoded.events:
            step = event.__dict__.get("step")
            step = NO_STEP if step is None else step
            key = (batch.run, step, event.time, batch.id, index)
            touched.add(event.type, step, event.time)
            if isinstance(event, Rollout):
                self._add_rollout(key, batch, event)
            else:
                self._add_event(key, batch, event)

    def _add_event(self, key: _Key, batch: Batch, event: Event) -> None:
        body = event.model_dump_json(exclude=_NOT_IN_BODY[event.type], exclude_defaults=True)
        self._rows["raw_events"].append((*key, event.type, batch.cluster, batch.worker, body))
        if isinstance(event, Step | Metrics):
            for name, value in zip(_KEY, key, strict=True):
                self._points[name] += [value] * len(event.metrics)
            self._points["metric"] += event.metrics
            self._points["value"] += event.metrics.values()
        elif isinstance(event, Trained):
            self._add_trained(key, batch, event)

    def _add_rollout(self, key: _Key, batch: Batch, r: Rollout) -> None:
        extra = wire.dumps(r.__pydantic_extra__).decode() if r.__pydantic_extra__ else ""
        self._rows["raw_rollouts"].append((
            *key, batch.cluster, batch.worker, r.dataset, r.group, r.id or "", r.harness or "", r.reward,
            r.passed, r.error or "", r.prompt_tokens, r.response_tokens, r.turns, r.seconds,
            r.text or "", extra,
        ))  # fmt: skip

    def _add_trained(self, key: _Key, batch: Batch, event: Trained) -> None:
        rows, trainer = self._rows["raw_trained"], event.version
        for position, r in enumerate(event.rollouts):
            about = (r.cluster or batch.cluster, r.worker or batch.worker, r.dataset, r.id or "", r.reward)
            lags = [trainer - span.version for span in r.spans]
            if not lags:
                rows.append((*key, position, 0, *about, 0, 0, 0, 0, 0, *_UNMEASURED))
                continue
            ages = (max(lags), min(lags))
            for number, (span, lag) in enumerate(zip(r.spans, lags, strict=True)):
                measures = (span.version, lag, span.tokens, *_sums(span))
                rows.append((*key, position, number, *about, *ages, *measures))
