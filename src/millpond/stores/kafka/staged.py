"""Records for a topic. They and their mark, which goes to a compacted topic, are sent in one transaction."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from millpond.diagnostics import ProjectError, RunError
from millpond.engines import Frame
from millpond.stores.kafka.client import PATIENCE
from millpond.stores.kafka.encoding import encode, keys_and_values
from millpond.stores.kafka.marks import mark_records, read_marks, shared_marks
from millpond.stores.kafka.reader import TopicReader
from millpond.stores.rows.pending import PendingChange
from millpond.stores.tracking.marks import Mark, moves_cursor


class StagedRecords(PendingChange):
    """Encoded records, which wait to be sent."""

    before: TopicReader
    _records: Frame

    def _compute(self) -> None:
        before = self.before
        if self.change.replaces != "nothing":
            raise ProjectError(f"'{before.store.id}' is a topic, which can only be appended to", before.store.origin)
        super()._compute()
        self._records = self.engine.materialize(encode(before.lake, before.store, self.rows))
        before.marks()  # They must still be these when the records are sent.

    def publish(self, mark: Mark | None) -> None:
        if self.added:
            _send(self.before, keys_and_values(self.before.lake, self.before.store, self._records), mark)
        elif mark:
            publish_mark(self.before, mark)


def publish_mark(before: TopicReader, mark: Mark) -> None:
    """Sends a mark alone, unless the topic has it already."""
    if moves_cursor(mark, before.mark(mark.action)):
        _send(before, (), mark)


def _send(before: TopicReader, pairs: Iterable[tuple[Any, ...]], mark: Mark | None) -> None:
    """Sends keys with their values, and a mark, in one transaction."""
    client = before.client
    topic = before.store.topic_name
    with client.reporting("write"):
        if mark and client.spans(before.marks_topic) is None:
            _create_marks_topic(before)
        producer = client.producer()
        try:
            producer.init_transactions(PATIENCE)
            own = read_marks(client, before.marks_topic)
            if (own or shared_marks(client)) != before.marks():  # From here on, a rival is fenced off.
                raise client.conflict()
            producer.begin_transaction()
            for key, value in pairs:
                _produce(producer, topic, key=key, value=value)
            # The first write to the topic's own marks takes along those that were in the shared topic.
            marks = {**({} if own else before.marks()), mark.action: mark} if mark else {}
            for record in (record for one in marks.values() for record in mark_records(topic, one)):
                _produce(producer, before.marks_topic, **record)
            producer.commit_transaction()
        except BaseException:
            with suppress(KafkaException):  # Or readers would wait until the transaction times out.
                producer.abort_transaction(PATIENCE)
            raise


def _create_marks_topic(before: TopicReader) -> None:
    """Left to the broker, its records would expire. Only a cluster with no controller cannot be asked."""
    from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]

    name = before.marks_topic
    store = before.store
    admin = AdminClient({**before.client.settings, "log_level": 0})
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
