"""From the SDK's call to the API's reply, while 10,000 rollouts a second arrive."""

import tempfile

import numpy as np

from tests.bench import mimo, traffic
from tests.bench.report import figure, row, table
from tests.support.processes import Broker, Server, unique

_RATE, _WINDOW = 10_000, mimo.GENERATED // 100
_SIZES = {**dict.fromkeys(range(1, 5), mimo.GENERATED), 5: 10 * mimo.GENERATED}


def _measure(title, url, server, repeats):
    found = [traffic.delays(url, server.api, unique(), _RATE, _SIZES) for _ in range(repeats)]
    parts = (slice(4 * _WINDOW), slice(4 * _WINDOW, 5 * _WINDOW), slice(-_WINDOW, None))
    row(title, *(figure([np.percentile(each[part], 99) for each in found], "s") for part in parts))


def run(repeats):
    table("p99", "Steps of 45,000 rollouts", "First tenth of a step of 450,000", "Its last tenth")
    with tempfile.TemporaryDirectory() as folder:
        with Server("serve", "--data", f"{folder}/a") as server:
            _measure("Embedded", server.url, server, repeats)
        with Broker(f"{folder}/kafka") as broker:
            topics = broker.topics()
            with Server("serve", "--data", f"{folder}/b", "--kafka", topics) as server:
                traffic.delays(topics, server.api, unique(), _RATE, {1: 10_000})  # Until it has partitions.
                _measure("Through Kafka", topics, server, repeats)
