"""Marks in Kafka, which are records in the first partition of a compacted topic.

Each topic has its own for them. A reader sees nothing past a transaction that is still open, so in a shared one a
killed writer of one topic would hide the marks of all others. Release 0.1.0 did share one, which is read until a
topic has marks of its own.

A mark's key is `topic/action`. One that is too large for a record goes on in further ones, whose keys end in a line
break and a number; a header of the first says how many there are in all.
"""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from millpond.diagnostics import RunError
from millpond.stores.kafka.client import Client
from millpond.stores.tracking.marks import Mark, decode_mark, encode_mark

_PIECE_BYTES = 2**19
"""By default, brokers and producers refuse a record of more than about a megabyte."""
_PIECES = "pieces"
_LONGEST_TOPIC_NAME = 249


def own_marks_topic(client: Client) -> str:
    """The name of the topic for the marks of the client's topic."""
    name = f"{client.shared_marks_topic}-{client.store.topic_name}"
    if len(name) <= _LONGEST_TOPIC_NAME:
        return name
    return name[: _LONGEST_TOPIC_NAME - 16] + sha256(name.encode()).hexdigest()[:16]


def shared_marks(client: Client) -> dict[str, Mark]:
    """The marks of the client's topic that release 0.1.0 stored. Raises if an open transaction hides any."""
    topic = client.shared_marks_topic
    if not (visible := client.spans(topic)):
        return {}
    marks = read_marks(client, topic)
    unguarded = client.seeing_uncommitted()
    _, end = (unguarded.spans(topic) or visible)[0]
    prefix = f"{client.store.topic_name}/".encode()
    for batch in unguarded.records(topic, {0: (visible[0][1], end)}):
        if any((record.key() or b"").startswith(prefix) for record in batch):
            message = f"an open transaction in the topic {topic} hides what was last sent to '{client.store.id}'"
            raise RunError(message, client.store.origin, "run again when it has ended, which takes at most 15 minutes")
    return marks


def read_marks(client: Client, marks_topic: str) -> dict[str, Mark]:
    """The marks of the client's topic, by name."""
    spans = client.spans(marks_topic)
    prefix = f"{client.store.topic_name}/".encode()
    records = (record for batch in client.records(marks_topic, {0: spans[0]} if spans else {}) for record in batch)
    latest = {record.key(): record for record in records if (record.key() or b"").startswith(prefix)}
    values = {key: record.value() for key, record in latest.items() if record.value()}
    marks = {}
    for key in (key for key in values if b"\n" not in key):
        keys = _keys(key, int(dict(latest[key].headers() or ()).get(_PIECES, 1)))
        if not all(one in values for one in keys):
            message = f"the topic {marks_topic} has lost a part of the mark {key.decode()}"
            raise RunError(message, client.store.origin, "it must have cleanup.policy=compact")
        mark = decode_mark(b"".join(values[one] for one in keys), f"'{client.store.id}'")
        marks[mark.action] = mark
    return marks


def mark_records(topic: str, mark: Mark) -> Iterator[dict[str, Any]]:
    """The records that hold a mark of a topic, as arguments of `Producer.produce`."""
    text = encode_mark(mark).encode()
    pieces = [text[start : start + _PIECE_BYTES] for start in range(0, len(text), _PIECE_BYTES)]
    for key, piece in zip(_keys(f"{topic}/{mark.action}".encode(), len(pieces)), pieces, strict=True):
        yield {"key": key, "value": piece, "partition": 0, "headers": {_PIECES: str(len(pieces))}}


def _keys(first: bytes, count: int) -> list[bytes]:
    return [first, *(b"%b\n%d" % (first, number) for number in range(1, count))]
