"""MLflow on SQLite, its default store, read in process."""

from contextlib import contextmanager

import mlflow

from tests.bench.trackers.base import Tracker


class MLflow(Tracker):
    def __init__(self, run):
        self._run, self._client = run.info.run_id, mlflow.MlflowClient()
        self.log = mlflow.log_metrics

    def read(self, names):
        return [self._client.get_metric_history(self._run, name) for name in names]

    def values(self, replies):
        return [[point.value for point in sorted(points, key=lambda p: p.step)] for points in replies]


@contextmanager
def open_tracker(folder):
    folder.mkdir()
    mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
    with mlflow.start_run() as run:
        yield MLflow(run)
