"""TensorBoard's own writer, and its server with sampling off."""

import json
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from tests.bench.trackers.base import Http, Tracker


def _until(check):
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        with suppress(LookupError, OSError):
            if check():
                return
        time.sleep(0.05)
    raise TimeoutError("TensorBoard did not answer")


class TensorBoard(Tracker):
    TOLERANCE = 1e-7  # It stores float32.

    def __init__(self, writer, port):
        self._writer, self._http = writer, Http(port)
        _until(lambda: self._http.get("/data/runs"))

    def log(self, metrics, step):
        """One event for the step, which is faster and smaller than `add_scalar`'s one for each value."""
        event = Event(wall_time=time.time(), step=step)
        for name, value in metrics.items():
            event.summary.value.add(tag=name, simple_value=value)
        self._writer.add_event(event)

    def wait_until_readable(self, names, steps):
        self._writer.flush()
        _until(lambda: len(self.values(self.read(names[-1:]))[0]) == steps)

    def read(self, names):
        return [self._http.get("/data/plugin/scalars/scalars", run="bench", tag=name) for name in names]

    def values(self, replies):
        return [[point[2] for point in json.loads(reply)] for reply in replies]


@contextmanager
def open_tracker(folder, *more):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} --reload_interval 1 --samples_per_plugin scalars=1000000"
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", folder, *flags.split(), *more]
    with closing(EventFileWriter(str(folder / "bench"))) as writer, subprocess.Popen(command) as server:
        try:
            yield TensorBoard(writer, port)
        finally:
            server.terminate()
