"""Marks in Kafka, which are records in a compacted topic."""

from __future__ import annotations

from millpond.stores.kafka.client import Client
from millpond.stores.marks import (
    Mark,
    decode_mark,
)


def read_marks(client: Client, marks_topic: str) -> dict[str, Mark]:
    """Each is a record in the first partition, whose key is `topic/action`."""
    spans = client.spans(marks_topic)
    marks = {}
    prefix = f"{client.store.topic_name}/".encode()
    for record in (record for batch in client.records(marks_topic, {0: spans[0]} if spans else {}) for record in batch):
        if (record.key() or b"").startswith(prefix) and record.value():
            mark = decode_mark(record.value(), f"'{client.store.id}'")
            marks[mark.action] = mark
    return marks
