"""From rows to the keys and values of records."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from millpond.engines import Frame, trees
from millpond.sql import types as t
from millpond.stores.files.formats.conversion import as_text
from millpond.stores.files.formats.format_inference import Declared
from millpond.stores.kafka.settings import SIDES, KafkaTopicSettings
from millpond.stores.store import Lake


def encode(lake: Lake, store: KafkaTopicSettings, rows: Frame) -> Frame:
    """The key and the value, as text or bytes. A side in Avro stays a struct, since no engine writes that."""
    engine = lake.engine
    # `to_json` would cut a timestamp to milliseconds.
    spelled = as_text(engine, rows, Declared(), lambda type_: type_ in (t.TIMESTAMP, t.TIMESTAMP_NTZ), iso=True)
    columns = []
    for side in SIDES:
        field = rows.schema.find(side)
        value = trees.column(side)
        if not field or field.type == t.VOID:
            columns.append(trees.cast(trees.literal(None), t.BINARY))
        elif store.coding(side) == "AvroSchemaRegistry":
            columns.append(trees.cast(value, field.type))  # Its times become times again.
        elif store.coding(side) == "Json":
            columns.append(trees.call("to_json", value))
        else:
            columns.append(trees.cast(value, t.BINARY if store.coding(side) == "Binary" else t.STRING))
    return engine.select(spelled, *map(trees.named, columns, SIDES))


def keys_and_values(lake: Lake, store: KafkaTopicSettings, encoded: Frame) -> Iterator[tuple[Any, ...]]:
    """What the producer sends for the rows that `encode` gave. Avro's schemas are registered first."""
    avro_sides = {}
    for side, type_ in encoded.schema:
        if isinstance(type_, t.StructType):
            from millpond.stores.kafka.avro import AvroSide

            avro_sides[side] = AvroSide(store, side, lake)
            avro_sides[side].register(type_)
    for batch in lake.engine.to_arrow(encoded):
        columns = {side: batch[side].to_pylist(maps_as_pydicts="strict") for side in SIDES}
        for side, avro in avro_sides.items():
            columns[side] = list(map(avro.encode, columns[side]))
        yield from zip(*columns.values(), strict=True)
