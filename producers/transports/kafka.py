"""Batches into Kafka: idempotent, acknowledged by all replicas, and compressed."""

import hashlib
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]

from rollscope.producers.transports.base import Delivered, Unavailable, clock_offset
from rollscope.schemas.topics import MESSAGE_BYTES, KafkaAddress, lane_of_message

PARTITIONS = 12
_ADMIN_SECONDS = 5
_DELIVERY_SECONDS = 10
_FAULT_OF_THE_BATCH = (
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.INVALID_RECORD,
)
_TOPIC_SETTINGS = {
    "max.message.bytes": str(MESSAGE_BYTES),
    # The broker's time: retention cannot be fooled by a producer's clock, and producers can check theirs.
    "message.timestamp.type": "LogAppendTime",
}


class KafkaTransport:
    """Safe to share between threads."""

    def __init__(self, address: KafkaAddress) -> None:
        self._address = address
        self._common = address.client_settings
        self._producer: Producer | None = None

    def _unavailable(self, error: object, advice: str = "") -> Unavailable:
        reason = error.str() if isinstance(error, KafkaError) else error
        return Unavailable(f"cannot use Kafka at {self._address.brokers}: {reason}{advice}")

    def ensure_topics(self) -> None:
        """Creates those that are absent, and leaves the others as they are. Raises Unavailable."""
        causes: list[KafkaError] = []  # Only this callback learns of a wrong password or certificate.
        settings: dict[str, Any] = {**self._common, "error_cb": causes.append}
        try:
            admin = AdminClient(settings)
        except KafkaException as error:
            raise self._unavailable(error.args[0]) from None
        try:
            cluster = admin.list_topics(timeout=_ADMIN_SECONDS)
        except KafkaException as error:
            admin.poll(0)
            telling = [
                cause for cause in causes if cause.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL)
            ]
            raise self._unavailable((telling or error.args)[0]) from None
        replicas = min(len(cluster.brokers), 3)
        absent = [
            NewTopic(name, PARTITIONS, replicas, config=_TOPIC_SETTINGS)
            for name in self._address.topics
            if name not in cluster.topics
        ]
        created = admin.create_topics(absent, request_timeout=_ADMIN_SECONDS) if absent else {}
        for name, outcome in created.items():
            try:
                outcome.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise self._unavailable(error.args[0], f"; create the topic {name}") from None

    def _connect(self) -> Producer:
        self.ensure_topics()
        return Producer(
            {
                **self._common,
                "enable.idempotence": True,
                "acks": "all",
                "compression.type": "zstd",
                "linger.ms": 2,
                "message.max.bytes": MESSAGE_BYTES,
                "batch.size": 900_000,  # Small messages are never bundled past a broker's default limit.
                "message.timeout.ms": _DELIVERY_SECONDS * 1000,
                "allow.auto.create.topics": False,
                "reconnect.backoff.max.ms": 1000,
            }
        )

    def send(self, batches: Sequence[bytes]) -> Delivered:
        producer = self._producer  # Never test its truth: that is the length of its queue.
        if producer is None:
            producer = self._producer = self._connect()
        reports: dict[int, tuple[KafkaError | None, Message | None]] = {}

        def report(place: int, error: KafkaError | None, message: Message | None) -> None:
            reports[place] = (error, message)

        sent = time.time()
        deadline = time.monotonic() + 2 * _DELIVERY_SECONDS
        try:
            for place, batch in enumerate(batches):
                # Keyed by content, not by run: one busy run spreads over every partition.
                key = hashlib.blake2b(batch, digest_size=8).hexdigest()
                topic = self._address.topic(lane_of_message(batch))
                try:
                    producer.produce(topic, batch, key, on_delivery=partial(report, place))
                except KafkaException as error:
                    report(place, error.args[0], None)
            while len(reports) < len(batches) and time.monotonic() < deadline:
                producer.poll(0.02)
        except (KafkaException, BufferError) as error:
            self._producer = None
            raise self._unavailable(error) from None
        return self._outcome([reports.get(place) for place in range(len(batches))], sent)

    def _outcome(
        self, reports: list[tuple[KafkaError | None, Message | None] | None], sent: float
    ) -> Delivered:
        delivered = Delivered()
        for place, report in enumerate(reports):
            error, message = report or (KafkaError(KafkaError._MSG_TIMED_OUT), None)
            if error is not None and error.code() in _FAULT_OF_THE_BATCH:
                delivered.refused[place] = (
                    f"{error.str()}; set the topic's max.message.bytes to {MESSAGE_BYTES}"
                )
            elif error is not None:
                self._producer = None  # It may be past recovery, or the topics may be gone. Start afresh.
                raise self._unavailable(error)
            elif message is not None and message.timestamp()[0] == TIMESTAMP_LOG_APPEND_TIME:
                delivered.clock_offset = clock_offset(sent, time.time(), message.timestamp()[1] / 1000)
        return delivered
