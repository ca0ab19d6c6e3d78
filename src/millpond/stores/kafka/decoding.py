"""From records to rows. A record that does not fit fails the read, is skipped, or is marked for a quarantine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any
from uuid import uuid4

import pyarrow as pa

from millpond.diagnostics import DataError
from millpond.engines import FILE_NUMBER, Engine, Frame, trees
from millpond.engines.arrow import arrow_schema
from millpond.sql import types as t
from millpond.stores.files.formats.conversion import at_leaves, convert, is_filled, parse, with_leaves
from millpond.stores.files.formats.format_inference import ValueFormats
from millpond.stores.kafka.payloads import SideReader
from millpond.stores.kafka.settings import BAD_RECORD, BAD_RECORD_TYPE, FACTS, KafkaTopicSettings
from millpond.stores.rows.pending import read_batches


def decode(
    engine: Engine, store: KafkaTopicSettings, sides: Sequence[SideReader], batches: Iterator[list[Any]]
) -> Frame:
    """These sides of the records, and all their facts. Innermost values are converted as those of a file are."""
    facts = [t.Field(*pair) for pair in FACTS.items()]
    if store.tolerates_bad_records:
        facts.append(t.Field(BAD_RECORD, BAD_RECORD_TYPE))
    typed = t.Schema((*(t.Field(one.side, one.type) for one in sides), *facts))
    texts = (t.Field(one.side, _as_read(one)) for one in sides)
    raw = t.Schema((*texts, *facts, t.Field(FILE_NUMBER, t.INT)))
    schema = arrow_schema(raw)

    def batch(records: Sequence[Any]) -> pa.RecordBatch:
        rows = [row for record in records if (row := _row(store, sides, record))]
        return pa.RecordBatch.from_pylist(rows, schema)

    rows = read_batches(engine, raw, map(batch, batches))
    if store.tolerates_bad_records:
        rows = _with_misfits_marked(engine, rows, sides)
        if not store.quarantine_id:
            rows = engine.select(rows, where=trees.is_null(trees.column(BAD_RECORD)))
    return convert(engine, rows, typed, ValueFormats(), lambda *_: f"topic {store.topic_name}", store.origin)


def _as_read(reader: SideReader) -> t.DataType:
    return t.BINARY if reader.coding == "Binary" else with_leaves(reader.type, lambda _: t.STRING)


def _row(store: KafkaTopicSettings, sides: Sequence[SideReader], record: Any) -> dict[str, Any] | None:
    contents = {"key": record.key(), "value": record.value()}
    if contents["value"] is None and store.value_type == "DebeziumJson":
        return None  # It follows a delete, and only lets the broker compact the key away.
    kind, millis = record.timestamp()
    place = {"partition": record.partition(), "offset": record.offset()}
    row = {
        **place,
        "topic": store.topic_name,
        "timestamp": millis * 1000 if kind else None,
        "timestampType": kind - 1,  # Numbered as in Java.
        FILE_NUMBER: 0,
    }
    reason = None
    for reader in sides:
        side = reader.side
        try:
            row[side], row["operation"] = reader.read(contents[side])
        except ValueError as error:
            reason = str(error)
            if not store.tolerates_bad_records:
                message = f"topic {store.topic_name}, partition {place['partition']}, offset {place['offset']}: {error}"
                hint = f"set such records aside with quarantineId, or read them with {side}Type = Binary"
                raise DataError(message, store.origin_of(f"{side}_type"), hint) from None
    if store.tolerates_bad_records:
        row[BAD_RECORD] = {"reason": reason, **place, **(contents if store.quarantine_id else {})}
    return row


def _with_misfits_marked(engine: Engine, rows: Frame, sides: Sequence[SideReader]) -> Frame:
    """Leaves `BAD_RECORD` only on the bad rows, among them those with a value that its type cannot hold.

    Their sides become null, so that converting them does not fail.
    """
    record = trees.column(BAD_RECORD)
    reasons = [trees.member(record.copy(), "reason")]
    reasons += [_misfit(one) for one in sides if _as_read(one) != one.type]
    reason = trees.call("coalesce", *reasons)
    rows = engine.materialize(engine.select(rows, *map(trees.column, rows.schema.names), trees.named(reason, "_why")))
    is_good = trees.is_null(trees.column("_why"))
    fields = {name: trees.member(record.copy(), name) for name in BAD_RECORD_TYPE.names}
    changed = {one.side: trees.when(is_good.copy(), trees.column(one.side)) for one in sides}
    changed[BAD_RECORD] = trees.when(trees.not_(is_good), trees.struct(fields | {"reason": trees.column("_why")}))
    columns = (trees.named(changed.get(name, trees.column(name)), name) for name in rows.schema.names[:-1])
    return engine.select(rows, *columns)


def _misfit(reader: SideReader) -> trees.Node:
    """Says which innermost value of a side, at any depth, is the first that does not fit. Null if all do."""
    marker = uuid4().hex

    def marked(text: trees.Node, _: t.DataType, type_: t.DataType, path: str) -> trees.Node:
        is_misfit = trees.all_of([is_filled(text.copy()), trees.is_null(parse(text, type_, ValueFormats(), path))])
        return trees.when(
            is_misfit, trees.literal(f"{marker}{path} does not fit the type {type_}{marker}"), text.copy()
        )

    checked = at_leaves(trees.column(reader.side), _as_read(reader), reader.type, reader.side, marked)
    as_json = trees.call("to_json", trees.call("array", checked))
    found = trees.call("regexp_extract", as_json, trees.literal(f"{marker}(.*?){marker}"), trees.literal(1))
    return trees.call("nullif", found, trees.literal(""))
