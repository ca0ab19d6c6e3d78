"""Between records and rows."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from millpond.diagnostics import DataError
from millpond.engines import FILE_NUMBER, Engine, Frame, trees
from millpond.engines.arrow import arrow_schema
from millpond.sql import types as t
from millpond.stores.files.formats.conversion import as_text, convert, with_leaves
from millpond.stores.files.formats.format_inference import Declared, ValueFormats
from millpond.stores.kafka.settings import FACTS, SIDES, KafkaTopicSettings
from millpond.stores.rows.pending import read_batches


def decode(
    engine: Engine, store: KafkaTopicSettings, sides: Mapping[str, t.DataType], batches: Iterator[list[Any]]
) -> Frame:
    """These sides of the records, and all their facts. The values inside JSON are converted as those of a file are."""
    typed = t.Schema(tuple(t.Field(*pair) for pair in {**sides, **FACTS}.items()))
    texts = {side: with_leaves(type_, lambda _: t.STRING) for side, type_ in sides.items() if type_ != t.BINARY}
    raw = t.Schema((*(t.Field(name, texts.get(name, type_)) for name, type_ in typed), t.Field(FILE_NUMBER, t.INT)))
    schema = arrow_schema(raw)

    def batch(records: Sequence[Any]) -> pa.RecordBatch:
        stamps = [record.timestamp() for record in records]
        columns = [
            *([_side(store, record, side, type_) for record in records] for side, type_ in sides.items()),
            [store.topic_name] * len(records),
            [record.partition() for record in records],
            [record.offset() for record in records],
            [millis * 1000 if kind else None for kind, millis in stamps],
            [kind - 1 for kind, _ in stamps],  # Numbered as in Java.
            [0] * len(records),
        ]
        return pa.record_batch(columns, schema=schema)

    rows = read_batches(engine, raw, map(batch, batches))
    return convert(engine, rows, typed, ValueFormats(), lambda *_: f"topic {store.topic_name}", store.origin)


def _side(store: KafkaTopicSettings, record: Any, side: str, type_: t.DataType) -> Any:
    content = record.key() if side == "key" else record.value()
    if content is None or type_ == t.BINARY:
        return content
    try:
        text = content.decode()
        return text if type_ == t.STRING else _shaped(json.loads(text, parse_float=_Number), type_, side)
    except (ValueError, RecursionError) as error:
        place = f"topic {store.topic_name}, partition {record.partition()}, offset {record.offset()}"
        message = f"{place}: the {side} is not {'UTF-8' if type_ == t.STRING else 'the declared JSON'}: {error}"
        raise DataError(message, store.origin_of(f"{side}_type"), f"read it with {side}Type = Binary") from None


class _Number(NamedTuple):
    """With its digits as they were written."""

    text: str


def _shaped(value: Any, type_: t.DataType, path: str) -> Any:
    """With text for each innermost value."""
    if value is None:
        return None
    if isinstance(type_, t.StructType) and isinstance(value, dict):
        folded = {key.lower(): inner for key, inner in value.items()}
        return {name: _shaped(folded.get(name.lower()), inner, f"{path}.{name}") for name, inner in type_}
    if isinstance(type_, t.MapType) and isinstance(value, dict):
        return [(key, _shaped(inner, type_.value, f"{path}[]")) for key, inner in value.items()]
    if isinstance(type_, t.ArrayType) and isinstance(value, list):
        return [_shaped(inner, type_.element, f"{path}[]") for inner in value]
    if isinstance(type_, t.StructType | t.MapType | t.ArrayType):
        raise ValueError(f"{path} is not {'an array' if isinstance(type_, t.ArrayType) else 'an object'}")
    return value if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json(key)}:{_json(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_json, value))}]"
    return value.text if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)


def encode(engine: Engine, store: KafkaTopicSettings, rows: Frame) -> Frame:
    """The key and the value, as text or bytes."""
    # `to_json` would cut a timestamp to milliseconds.
    spelled = as_text(engine, rows, Declared(), lambda type_: type_ in (t.TIMESTAMP, t.TIMESTAMP_NTZ), iso=True)
    columns = []
    for side in SIDES:
        field = rows.schema.find(side)
        value = trees.column(side)
        if not field or field.type == t.VOID:
            columns.append(trees.cast(trees.literal(None), t.BINARY))
        elif store.coding(side) == "Json":
            columns.append(trees.call("to_json", value))
        else:
            columns.append(trees.cast(value, t.BINARY if store.coding(side) == "Binary" else t.STRING))
    return engine.select(spelled, *map(trees.named, columns, SIDES))
