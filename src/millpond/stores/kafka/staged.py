"""Records for a topic. They and their mark, which goes to a compacted topic, are sent in one transaction."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from millpond.diagnostics import ProjectError, RunError
from millpond.engines import Frame
from millpond.stores.kafka.client import PATIENCE
from millpond.stores.kafka.coding import encode
from millpond.stores.kafka.marks import read_marks
from millpond.stores.kafka.reader import TopicReader
from millpond.stores.marks import (
    Mark,
    encode_mark,
)
from millpond.stores.rows.pending import PendingChange


class StagedRecords(PendingChange):
    """Encoded records, and the marks that must still be current when they are sent."""

    before: TopicReader
    _records: Frame
    _marks: dict[str, Mark]

    def _compute(self) -> None:
        before = self.before
        if self.change.replaces != "nothing":
            raise ProjectError(f"'{before.store.id}' is a topic, which can only be appended to", before.store.origin)
        super()._compute()
        self._records = self.engine.materialize(encode(self.engine, before.store, self.rows))
        self._marks = before.marks()

    def publish(self, mark: Mark | None) -> None:
        before = self.before
        client = self.before.client
        with client.reporting("write"):
            if mark and client.spans(before.marks_topic) is None:
                self._create_marks_topic()
            producer = client.producer()
            try:
                producer.init_transactions(PATIENCE)
                if read_marks(client, before.marks_topic) != self._marks:  # From here on, a rival is fenced off.
                    raise client.conflict()
                producer.begin_transaction()
                self._send(producer, mark)
                producer.commit_transaction()
            except BaseException:
                with suppress(KafkaException):  # Or readers would wait until the transaction times out.
                    producer.abort_transaction(PATIENCE)
                raise

    def _send(self, producer: Producer, mark: Mark | None) -> None:
        topic = self.before.store.topic_name
        for batch in self.engine.to_arrow(self._records):
            for key, value in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                _produce(producer, topic, key=key, value=value)
        if mark:
            value = encode_mark(mark)
            _produce(producer, self.before.marks_topic, key=f"{topic}/{mark.action}", value=value, partition=0)

    def _create_marks_topic(self) -> None:
        """Left to the broker, its records would expire. Only a cluster with no controller cannot be asked."""
        from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]

        name = self.before.marks_topic
        store = self.before.store
        admin = AdminClient({**self.before.client.settings, "log_level": 0})
        cluster = admin.list_topics(store.topic_name, timeout=PATIENCE)
        if cluster.controller_id not in cluster.brokers:
            return
        topic = NewTopic(name, num_partitions=1, config={"cleanup.policy": "compact"})
        try:
            admin.create_topics([topic], request_timeout=PATIENCE)[name].result()
        except KafkaException as failure:
            if failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                message = f"cannot create the topic {name}, in which Millpond notes its writes: {failure.args[0].str()}"
                raise RunError(message, store.origin, "have it created with cleanup.policy=compact") from None


def _produce(producer: Producer, topic: str, **record: Any) -> None:
    while True:
        try:
            return producer.produce(topic, **record)
        except BufferError:
            producer.poll(0.05)
