"""Consumers and producers. Offsets are never committed to a group, so reading leaves no trace."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from copy import copy
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from millpond.diagnostics import ProjectError, RunError, WriteConflictError
from millpond.stores.kafka.settings import KafkaTopicSettings
from millpond.stores.store import Lake

Spans = Mapping[int, tuple[int, int]]
"""By partition: the first offset, and the one after the last."""

PATIENCE = 30
"""Seconds without an answer."""
_BATCH = 10_000
_BATCH_BYTES = 16 * 2**20
_QUIET = logging.getLogger("millpond.kafka")
_QUIET.addHandler(logging.NullHandler())
_READING = {
    "group.id": "millpond",
    "isolation.level": "read_committed",
    "fetch.wait.max.ms": "20",
    "fetch.queue.backoff.ms": "20",
}
_ALWAYS = {
    "enable.auto.commit": "false",
    "enable.partition.eof": "true",
    "auto.offset.reset": "error",
    "allow.auto.create.topics": "false",
}
_WRITING = {
    "partitioner": "murmur2_random",  # As the Java client, so that a key stays in its partition.
    "transaction.timeout.ms": "900000",  # The most that a broker allows by default.
    "queue.buffering.max.kbytes": "65536",
}


class Client:
    """Opens the consumers and producers of one cluster, and explains their failures."""

    def __init__(self, store: KafkaTopicSettings, lake: Lake) -> None:
        self.store = store
        self.settings = store.settings(lake)
        self.shared_marks_topic = store.connection(lake).marks_topic
        self._troubles: list[str] = []

    def seeing_uncommitted(self) -> Client:
        """A client that also reads the records of open and aborted transactions."""
        client = copy(self)
        client.settings = {**self.settings, "isolation.level": "read_uncommitted"}
        return client

    def _with_hooks(self, settings: Mapping[str, str]) -> dict[str, Any]:
        def note(error: KafkaError) -> None:
            if error.code() not in (KafkaError._ALL_BROKERS_DOWN, KafkaError.GROUP_AUTHORIZATION_FAILED):
                self._troubles[:] = [error.str()]

        return {**settings, "logger": _QUIET, "error_cb": note}

    @contextmanager
    def reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as failure:
            error = failure.args[0]
            store = self.store
            if error.code() in (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH):
                raise self.conflict() from None
            kind = ProjectError if error.code() == KafkaError._INVALID_ARG else RunError
            raise kind(
                f"cannot {verb} '{store.id}': {'; '.join([error.str(), *self._troubles])}", store.origin
            ) from None

    def conflict(self) -> WriteConflictError:
        return WriteConflictError(f"another run has written '{self.store.id}'; nothing was written", hint="run again")

    @contextmanager
    def consumer(self) -> Iterator[Consumer]:
        settings = self._with_hooks({**_READING, **self.settings, **_ALWAYS})
        with self.reporting("read"), closing(Consumer(settings)) as consumer:
            try:
                yield consumer
            except KafkaException:
                consumer.poll(0)  # Delivers the cause to `error_cb`.
                raise

    def producer(self) -> Producer:
        """Starting its transactions ends any that an earlier writer of the topic has left open."""
        settings = {**_WRITING, "transactional.id": f"millpond-{self.store.topic_name}", **self.settings}
        return Producer(self._with_hooks(settings))

    def spans(self, topic: str) -> Spans | None:
        """None if there is no such topic."""
        with self.consumer() as consumer:
            found = consumer.list_topics(topic, timeout=PATIENCE).topics[topic]
            if found.error and found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            if found.error:
                raise KafkaException(found.error)
            return {
                number: consumer.get_watermark_offsets(TopicPartition(topic, number), timeout=PATIENCE)
                for number in found.partitions
            }

    def records(self, topic: str, spans: Spans) -> Iterator[list[Any]]:
        """Batches. The last offset of a span may be a transaction's marker, which only the partition's end shows."""
        if not (ends := {number: end for number, (start, end) in spans.items() if start < end}):
            return
        with self.consumer() as consumer:
            consumer.assign([TopicPartition(topic, number, spans[number][0]) for number in ends])
            batch = []
            size = 0
            heard = time.monotonic()
            while ends:
                messages = consumer.consume(500, timeout=0.05)
                heard = time.monotonic() if messages else heard
                if time.monotonic() - heard > PATIENCE:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"no record came for {PATIENCE} seconds"))
                for message in messages:
                    if _is_wanted(message, ends):
                        batch.append(message)
                        size += len(message)
                if batch and (len(batch) >= _BATCH or size >= _BATCH_BYTES or not ends):
                    yield batch
                    batch = []
                    size = 0


def _is_wanted(message: Any, ends: dict[int, int]) -> bool:
    """Takes a partition out of `ends` once it has been read."""
    error = message.error()
    if error and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
        return False  # librdkafka looks for the group's coordinator, which reading at given offsets does not need.
    end = ends.get(message.partition())
    if error and error.code() != KafkaError._PARTITION_EOF:
        raise KafkaException(error)
    if end is None:
        return False
    if message.offset() + (not error) >= end:
        del ends[message.partition()]
    return not error and message.offset() < end
