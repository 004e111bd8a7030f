"""Faults of processors and of the broker."""

import re
from contextlib import ExitStack

from confluent_kafka.admin import AdminClient

from tests.support.processes import Broker, Server, unique, until


def metric(server, name):
    text = server.api.http.get("/metrics").text
    return sum(float(value) for value in re.findall(rf"^{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE))


def drained(server):
    def check():
        lags = re.findall(
            r"^rollscope_consumer_lag{.*} (\S+)$", server.api.http.get("/metrics").text, re.MULTILINE
        )
        return lags == ["0.0"] * 3

    until(check)


def test_kill_9_of_the_only_processor_loses_and_doubles_nothing(broker, new_database, load):
    topics = broker.topics()
    flags = ["--kafka", topics, "--clickhouse", new_database()]
    with Server("api", *flags) as api, Server("processor", *flags) as processor:
        work = load(topics)
        work.seen_by(api.api)
        processor.kill()
        work.go_on()
        work.stop()
        processor.start()
        work.check(api.api)


def test_rebalances_among_three_processors_lose_and_double_nothing(broker, new_database, load):
    topics, group = broker.topics(), unique()
    flags = ["--kafka", topics, "--clickhouse", new_database(), "--group", group]
    admin = AdminClient({"bootstrap.servers": broker.address})

    def members():
        described = admin.describe_consumer_groups([group])[group].result()
        return sum(bool(member.assignment.topic_partitions) for member in described.members)

    with ExitStack() as stack:
        api = stack.enter_context(Server("api", *flags))
        processors = [stack.enter_context(Server("processor", *flags))]
        work = load(topics)
        work.seen_by(api.api)
        processors += [stack.enter_context(Server("processor", *flags)) for _ in range(2)]
        until(lambda: members() == 3 and all(metric(each, "rollscope_events_total") for each in processors))
        assert processors[0].stop() == 0
        until(lambda: members() == 2)
        work.go_on()
        processors[1].kill()
        work.go_on()
        work.check(api.api)
        drained(api)


def test_a_producer_may_start_with_everything_down_and_the_broker_may_be_killed(broker, load, tmp_path):
    own = Broker(tmp_path / "kafka")
    topics = own.topics()
    work = load(topics)
    work.go_on()
    server = Server("serve", "--data", tmp_path / "data", "--kafka", topics)
    with ExitStack() as stack:
        server.launch()
        stack.callback(server.stop)
        stack.enter_context(own)
        work.seen_by(server.api)
        own.kill()
        work.go_on()
        own.start()
        work.go_on()
        try:
            work.check(server.api)
            drained(server)
        finally:
            print(server.output)


def test_replaying_the_topics_from_offset_0_changes_nothing(broker, load, tmp_path):
    topics = broker.topics()
    flags = ["serve", "--data", tmp_path / "data", "--kafka", topics]
    with Server(*flags) as server:
        work = load(topics)
        work.seen_by(server.api)
        work.check(server.api)
        before, stored = server.api.everything(work.run), 1 + work.rounds * 9

    with Server(*flags, "--group", unique()) as server:
        until(lambda: metric(server, "rollscope_events_total") >= stored)
        drained(server)
        work.check(server.api)
        assert server.api.everything(work.run) == before
