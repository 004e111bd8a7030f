"""Rollouts a second from a filled topic into ClickHouse: one processor, against a bare loop."""

import json
import re
import sys
import tempfile
import time
from pathlib import Path

from confluent_kafka import Consumer

from rollscope.infra.migrate import migrate
from rollscope.infra.store import Store
from rollscope.producers.transports.kafka import KafkaTransport
from rollscope.schemas.topics import KafkaAddress
from tests.bench import mimo
from tests.bench.environments import measure
from tests.bench.report import figure, ratios, row
from tests.support.processes import Broker, Server, unique, until

_STEPS = 20
_TOTAL = _STEPS * mimo.GENERATED
_FIELDS = "step time id group dataset harness reward passed prompt_tokens response_tokens turns seconds"


def _rate(counts):
    """From the first write to the last, so that starting and joining the group are left out."""
    (began, first), (ended, last) = next(count for count in counts if count[1]), counts[-1]
    return (last - first) / (ended - began)


def _bare(topics, folder):
    """Consumes, decodes and inserts into the same synced table, 50,000 rows at a time. It checks nothing."""
    store, address, counts = Store.embedded(Path(folder)), KafkaAddress.parse(topics), [(0, 0)]
    migrate(store)
    consumer = Consumer({**address.client_settings, "group.id": unique(), "auto.offset.reset": "earliest"})
    consumer.subscribe(address.topics)
    while counts[-1][1] < _TOTAL:
        batches = [json.loads(message.value()) for message in consumer.consume(100, 0.1)]
        if events := [event for batch in batches for event in batch["events"]]:
            columns = {name: [event[name] for event in events] for name in _FIELDS.split()}
            columns["error"] = [event.get("error", "") for event in events]
            columns["idx"] = [index for batch in batches for index in range(len(batch["events"]))]
            for column, name in (
                ("run", "run"),
                ("batch", "id"),
                ("cluster", "cluster"),
                ("worker", "worker"),
            ):
                columns[column] = [batch[name] for batch in batches for _ in batch["events"]]
            store.insert("raw_rollouts", columns)
            counts.append((time.perf_counter(), counts[-1][1] + len(events)))
    consumer.close()
    assert store.rows("SELECT count() AS n FROM raw_rollouts FINAL") == [{"n": _TOTAL}]
    store.close()
    return _rate(counts)


def _processor(topics, folder):
    counts = []

    def done():
        text = server.api.http.get("/metrics").text
        found = re.search(r'rollscope_events_total\{type="rollout"\} (\S+)', text)
        wrote = re.search(r"\nrollscope_last_write_timestamp_seconds (\S+)", text)
        counts.append((float(wrote[1]), float(found[1]) if found else 0))
        time.sleep(0.4)
        return counts[-1][1] >= _TOTAL

    with Server("serve", "--data", folder, "--kafka", topics) as server:
        until(done, 600)
        stored = server.api.values("mimo", "funnel/generated/rollouts")
    assert list(stored.values()) == [mimo.GENERATED] * _STEPS
    return _rate(counts)


def run(repeats):
    work, ours, bare = mimo.Run("mimo"), [], []
    with tempfile.TemporaryDirectory() as folder, Broker(f"{folder}/kafka") as broker:
        topics = broker.topics()
        transport = KafkaTransport(KafkaAddress.parse(topics))
        for step in range(1, _STEPS + 1):
            assert not transport.send(work.rollouts(step)).refused
        for repeat in range(repeats):
            bare.append(measure("rollscope", "-m", "tests.bench.kafka", topics, f"{folder}/bare{repeat}"))
            ours.append(_processor(topics, f"{folder}/ours{repeat}"))
    title = "Rollouts from Kafka into ClickHouse, one processor"
    row(title, figure(ours, "/s"), f"a bare loop, {figure(bare, '/s')}", figure(ratios(ours, bare), "×"))


if __name__ == "__main__":
    print(_bare(*sys.argv[1:]))
