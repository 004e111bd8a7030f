"""Benchmark scores. For one benchmark and step, the latest wins."""

from rollscope.processors.reads.history import SCOPE, History, event_fields
from rollscope.schemas.replies import Evals, Score


def evals(history: History, with_superseded: bool = False) -> Evals:
    rows = history.store.rows(
        f"SELECT type, time, step, body, {history.branch_sql} AS branch FROM raw_events FINAL"
        f" WHERE {SCOPE} AND type = 'eval' ORDER BY time, batch, idx",
        **history.scope,
    )
    latest = {}
    for row in rows:
        if with_superseded or not row["branch"]:
            fields = {"problems": None, "note": None, **event_fields(row), "superseded": bool(row["branch"])}
            score = Score.model_validate(fields)
            latest[score.benchmark, score.step, row["branch"]] = score
    return Evals(evals=sorted(latest.values(), key=lambda score: (score.benchmark, score.step, score.time)))
