"""Deleting runs, and letting rollouts expire."""

import asyncio
import logging
import time
from contextlib import suppress

from rollscope.infra.errors import StoreError
from rollscope.infra.store import Store

log = logging.getLogger(__name__)

_EVERY_SECONDS = 6 * 3600
_WAIT = "SETTINGS mutations_sync = 2"
_OF_RUNS = (
    *("raw_points", "raw_rollouts", "raw_trained", "raw_events", "raw_dead_letters"),
    *("derived_series", "derived_minutes", "derived_ledgers"),
    "derived_runs",  # Last, so that a deletion which is cut short can be asked for again.
)


def delete_run(store: Store, run: str) -> None:
    for table in _OF_RUNS:
        store.execute(f"ALTER TABLE {table} DELETE WHERE run = {{run:String}} {_WAIT}", run=run)
    store.execute(
        f"ALTER TABLE alert_log DELETE WHERE JSONExtractString(alert, 'run') = {{run:String}} {_WAIT}",
        run=run,
    )


def expire(store: Store, rollout_days: float | None, text_days: float | None) -> None:
    """Age counts from when a row was stored, so an old run that is imported gets its full time."""
    if rollout_days is not None:
        before = int((time.time() - rollout_days * 86_400) * 1e9)
        for table in ("raw_rollouts", "raw_trained"):
            # Whole steps, as numbers from part of one would be wrong.
            old = f"SELECT run, step FROM {table} GROUP BY run, step HAVING max(stamp) < {before} LIMIT 1000"
            while steps := [(row["run"], row["step"]) for row in store.rows(old)]:
                where = "(run, step) IN {steps:Array(Tuple(String, Int64))}"
                store.execute(f"ALTER TABLE {table} DELETE WHERE {where} {_WAIT}", steps=steps)
    if text_days is not None:
        where = f"stamp < {int((time.time() - text_days * 86_400) * 1e9)} AND text != ''"
        if store.rows(f"SELECT 1 FROM raw_rollouts WHERE {where} LIMIT 1"):
            store.execute(f"ALTER TABLE raw_rollouts UPDATE text = '' WHERE {where} {_WAIT}")


async def keep_expiring(
    store: Store, rollout_days: float | None, text_days: float | None, stop: asyncio.Event
) -> None:
    while not stop.is_set():
        try:
            await asyncio.to_thread(expire, store, rollout_days, text_days)
        except StoreError as error:
            log.warning("Old rollouts could not be deleted this time: %s", error)
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), _EVERY_SECONDS)
