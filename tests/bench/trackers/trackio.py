"""Trackio on its local SQLite store, read in process."""

import os
from contextlib import contextmanager

from tests.bench.trackers.base import Tracker


class Trackio(Tracker):
    def __init__(self):
        import trackio
        from trackio.sqlite_storage import SQLiteStorage

        self._store = SQLiteStorage
        self._run = trackio.init("bench", "bench", embed=False, auto_log_gpu=False, auto_log_cpu=False)
        self.log = self._run.log

    def wait_until_readable(self, names, steps):
        self._run.finish()

    def read(self, names):
        """A step is one row of JSON, so one pass gives every series."""
        rows = self._store.get_logs("bench", "bench")
        return [[row[name] for row in rows] for name in names]

    def everything(self, names):
        return dict(zip(names, self.read(names), strict=True))


@contextmanager
def open_tracker(folder):
    os.environ.update(TRACKIO_DIR=str(folder), TRACKIO_DISABLE_LOGS_CACHE="1")
    yield Trackio()
