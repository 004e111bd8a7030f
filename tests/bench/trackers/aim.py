"""Aim on a local repository, read in process."""

from contextlib import closing, contextmanager

import aim

from tests.bench.trackers.base import Tracker


class Aim(Tracker):
    def __init__(self, run):
        self._run = run

    def log(self, metrics, step):
        self._run.track(metrics, step=step)

    def read(self, names):
        series = (self._run.get_metric(name, aim.storage.context.Context({})) for name in names)
        return [found.values.sparse_numpy() for found in series]

    def values(self, replies):
        """Aim keeps a series in the order of its steps' hashes."""
        return [values.tolist() for _, values in replies]

    def everything(self, names):
        series = {name: self._run.get_metric(name, aim.storage.context.Context({})) for name in names}
        return {name: [item[0] for _, item in sorted(s.data.items())] for name, s in series.items()}


@contextmanager
def open_tracker(folder):
    quiet = {"system_tracking_interval": None, "capture_terminal_logs": False}
    with closing(aim.Run(repo=aim.Repo(str(folder), init=True), **quiet)) as run:
        yield Aim(run)
