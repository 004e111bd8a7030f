"""The public runs, read from the store at a fixed pace however many people watch."""

import threading
import time

from rollscope.api.public.config import Public
from rollscope.api.public.names import Names
from rollscope.api.public.run import PublicRun, dataset_names
from rollscope.processors.reads.errors import NotFound
from rollscope.processors.reads.runs import Runs, RunView
from rollscope.schemas.replies import Summary

PACE_SECONDS = 1


class Stage:
    def __init__(self, runs: Runs, public: Public, key: str) -> None:
        self._runs, self._public, self._key = runs, public, key
        self._lock = threading.Lock()
        self._read_at = -float("inf")
        self.latest: dict[str, RunView] = {}

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() - self._read_at < PACE_SECONDS

    def views(self) -> list[RunView]:
        with self._lock:
            if not self.is_fresh:
                self.latest = {view.run: view for view in self._runs.all() if view.run in self._public.runs}
                self._read_at = time.monotonic()
            return list(self.latest.values())

    def run(self, run: str, as_of: float | None = None) -> PublicRun:
        """A private run is answered for exactly as one that does not exist."""
        if (latest := self.latest.get(run)) is None:
            raise NotFound("there is no such public run; GET /api/v1/runs lists them")
        shown = self._public.runs[run]
        names = Names(shown, latest.remember(dataset_names), self._key)
        return PublicRun(latest if as_of is None else self._runs.get(run, as_of), shown, names)

    def summary(self, view: RunView) -> Summary:
        return self.run(view.run).summary()
