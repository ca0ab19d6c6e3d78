"""A topic, up to the offsets that it had when it was opened."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from millpond.diagnostics import RunError
from millpond.engines import Frame, trees
from millpond.sql import types as t
from millpond.stores.kafka.client import Client, Spans
from millpond.stores.kafka.decoding import decode
from millpond.stores.kafka.marks import own_marks_topic, read_marks, shared_marks
from millpond.stores.kafka.payloads import SideReader
from millpond.stores.kafka.settings import SIDES, KafkaTopicSettings
from millpond.stores.rows.pending import partitions_in, selected
from millpond.stores.selection import EVERYTHING, PartitionValues, Selection
from millpond.stores.store import Contents, Lake
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.versions import WHOLE, Changes, Version

VERSION = 1


class TopicReader(Contents):
    """Reads the rows and marks of a Kafka topic, as it was when it was opened."""

    store: KafkaTopicSettings

    def __init__(self, store: KafkaTopicSettings, lake: Lake) -> None:
        super().__init__(store, lake)
        self.client = Client(store, lake)
        self.marks_topic = own_marks_topic(self.client)
        if (spans := self.client.spans(store.topic_name)) is None:
            raise RunError(f"there is no topic {store.topic_name}", store.origin_of("topic_name"), "create it first")
        self._spans = spans

    @property
    def exists(self) -> bool:
        return True

    def columns(self) -> t.Schema | None:
        store = self.store
        return store.declared_schema(self.lake) or store.columns_with({one.side: one.type for one in self._sides})

    @cached_property
    def _sides(self) -> list[SideReader]:
        """Those that have to be decoded."""
        wanted = {"value" if name == "operation" else name for name in self.store.select_cols}
        return [SideReader(self.store, side, self.lake) for side in SIDES if side in wanted]

    @cached_property
    def _marks(self) -> dict[str, Mark]:
        """Read on first use, as somebody who only reads the topic may not be let into that of the marks."""
        return read_marks(self.client, self.marks_topic) or shared_marks(self.client)

    def marks(self) -> dict[str, Mark]:
        return self._marks

    def is_empty(self) -> bool:
        return all(first == end for first, end in self._spans.values())

    def _offsets(self) -> tuple[int, int]:
        """The sums of the first offsets and of the ends. As offsets only rise, no sum stays when one of them moves."""
        spans = self._spans.values()
        return sum(first for first, _ in spans), sum(end for _, end in spans)

    def version(self) -> Version | None:
        """Offsets do not tell which periods of a `datePartitionCol` have changed."""
        return None if self.store.date_partition_col else {WHOLE: "{}-{}".format(*self._offsets())}

    def changes(self, since: Version) -> Changes:
        first, end = self._offsets()
        earlier_first, _, earlier_end = since.get(WHOLE, "").partition("-")
        only_grew = earlier_first == str(first) and earlier_end.isdecimal() and int(earlier_end) <= end
        return super().changes(since)._replace(only_grew=only_grew)

    def read(self, selection: Selection = EVERYTHING) -> Frame:
        return selected(self.lake.engine, self._rows(self._spans), selection)

    def _rows(self, spans: Spans) -> Frame:
        store = self.store
        engine = self.lake.engine
        if unknown := next((one.side for one in self._sides if one.type == t.UNKNOWN), None):
            message = f"the schema registry has no subject {store.topic_name}-{unknown}"
            raise RunError(message, store.origin_of(f"{unknown}_type"), f"declare the fields in {unknown}Schema")
        rows = decode(engine, store, self._sides, self.client.records(store.topic_name, spans))
        periods = [trees.named(self._period(trees.column("timestamp")), name) for name in store.partition_columns]
        return engine.select(rows, *map(trees.column, store.column_names), *periods)

    def _period(self, time: trees.Node) -> trees.Node:
        column = self.store.date_partition_col
        assert column
        if column.time_zone:
            zones = map(trees.literal, (self.lake.engine.session.time_zone, column.time_zone))
            time = trees.call("convert_timezone", *zones, trees.cast(time, t.TIMESTAMP_NTZ))
        return trees.call("date_format", time, trees.literal(column.time_format))

    def partitions(self) -> list[PartitionValues]:
        if not (column := self.store.date_partition_col):
            return []
        engine = self.lake.engine
        rows = self.read()
        if not column.include_current_partition:
            is_current = trees.same(trees.column(column.col_name), self._period(trees.literal(self.lake.now)))
            rows = engine.select(rows, where=trees.not_(is_current))
        return partitions_in(engine, rows, [column.col_name])

    def increment(self, cursor: Any, selection: Selection = EVERYTHING) -> Increment | None:
        store = self.store
        engine = self.lake.engine
        if cursor and (cursor.get("version"), cursor.get("topic")) != (VERSION, store.topic_name):
            message = f"'{store.id}' was last read from another topic, or by a newer Millpond"
            raise RunError(message, store.origin_of("topic_name"), "rebuild with --full-refresh")
        reached = cursor["offsets"] if cursor else {}
        spans = {number: self._unread(number, reached.get(str(number))) for number in self._spans}
        if all(start == end for start, end in spans.values()):
            return None
        offsets = {str(number): end for number, (_, end) in spans.items()}
        moved = {"version": VERSION, "topic": store.topic_name, "offsets": offsets}
        return Increment(selected(engine, self._rows(spans), selection), moved)

    def _unread(self, partition: int, reached: int | None) -> tuple[int, int]:
        store = self.store
        (first, end) = self._spans[partition]
        if reached is None or first <= reached <= end:
            return first if reached is None else reached, end
        if (store.option("failOnDataLoss") or "").lower() == "false":
            return first, end
        what = f"offsets {reached} to {first - 1} expired unread" if reached < first else "it has started again"
        hint = "to go on with what is there, set options.failOnDataLoss = false"
        raise RunError(f"topic {store.topic_name}, partition {partition}: {what}", store.origin, hint)
