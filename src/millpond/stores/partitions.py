"""Partition values: in folder names, as columns, and as a filter."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from itertools import takewhile
from pathlib import PurePosixPath
from urllib.parse import quote, unquote

from sqlglot import exp

from millpond.diagnostics import DataError
from millpond.engines import FILE_NUMBER, Engine, Frame, trees
from millpond.sql.types import INTEGERS, STRING, TIMESTAMP, Schema
from millpond.stores.change import Partitions, Replaces
from millpond.stores.selection import PartitionValues, Typing

NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
Matcher = Callable[[PartitionValues], bool]
_AS_TEXT = Typing()
_UNIT_OF_TIME = re.compile(r"(^|_)(quarter|month|week|day|date|hour|minute|mm|dd|hh|dt)$")


def partition_of(name: str) -> dict[str, str | None]:
    """The values in the folders of a file's relative path."""
    pairs = (folder.partition("=") for folder in PurePosixPath(name).parts[:-1]) if "/" in name else ()
    return {
        unquote(column): None if value == NULL_FOLDER else unquote(value) for column, is_pair, value in pairs if is_pair
    }


def folder_of(partition: PartitionValues, columns: Sequence[str]) -> str:
    values = (NULL_FOLDER if (value := partition[name]) is None else quote(value, safe="") for name in columns)
    return "".join(f"{quote(name, safe='')}={value}/" for name, value in zip(columns, values, strict=True))


def value_of(partition: PartitionValues, column: str) -> str | None:
    return next((value for name, value in partition.items() if name.lower() == column.lower()), None)


def has_column(partition: PartitionValues, column: str) -> bool:
    return column.lower() in map(str.lower, partition)


def order(partition: PartitionValues) -> list[tuple[int, int, str]]:
    """A sort key that puts numbers by their value, so that 9 comes before 10."""
    texts = (value or "" for value in partition.values())
    return [(0, len(text.lstrip("0")), text.lstrip("0")) if text.isdecimal() else (1, 0, text) for text in texts]


def delivery_columns(columns: Sequence[str]) -> list[str]:
    """The leading partition columns that together name one delivery: the first, and finer units of time after it."""
    return [*columns[:1], *takewhile(lambda name: _UNIT_OF_TIME.search(name.lower()), columns[1:])]


def matcher(wanted: Sequence[PartitionValues], typing: Typing = _AS_TEXT) -> Matcher:
    """Tells whether a partition is among those wanted, in time that does not grow with their number."""
    by_columns: dict[tuple[str, ...], set[tuple[object, ...]]] = {}
    for values in wanted:
        by_columns.setdefault(tuple(name.lower() for name in values), set()).add(
            tuple(typing.value(*entry) for entry in values.items())
        )

    def matches(partition: PartitionValues) -> bool:
        folded = {name.lower(): typing.value(name, value) for name, value in partition.items()}
        return any(tuple(map(folded.get, columns)) in values for columns, values in by_columns.items())

    return matches


def condition(wanted: Sequence[PartitionValues], typing: Typing) -> trees.Node:
    """What `matcher` asks, of a row that has the columns of `typing`. Never null."""

    def has(name: str, text: str | None) -> trees.Node:
        value = typing.value(name, text)
        field = typing.schema.find(name) if typing.schema else None
        given = trees.literal(value)
        if field and isinstance(value, str | Decimal) and field.type not in INTEGERS:
            given = trees.try_cast(trees.literal(text), field.type)
        elif isinstance(value, str):
            return exp.false()
        return trees.same(trees.column(name), given) if text is None else trees.is_true(trees.column(name).eq(given))

    return trees.any_of(trees.all_of(has(*entry) for entry in values.items()) for values in wanted)


def distinct(partitions: Iterable[PartitionValues]) -> list[PartitionValues]:
    return list({tuple(partition.items()): partition for partition in partitions if partition}.values())


def describe(partition: PartitionValues) -> str:
    return ",".join(f"{name}={'null' if value is None else value}" for name, value in partition.items())


def with_partition_columns(
    engine: Engine, numbered: Frame, partitions: Sequence[PartitionValues], schema: Schema
) -> Frame:
    """Completes rows from files, whose partitions are listed in the same order, to all columns of `schema`."""
    folded = [{name.lower(): value for name, value in partition.items()} for partition in partitions]
    columns: list[trees.Node] = []
    for name, type_ in schema:
        if numbered.schema.find(name):
            columns.append(trees.named(trees.column(name), name))
        else:
            value = per_file([partition.get(name.lower()) for partition in folded])
            columns.append(trees.named(trees.cast(value, type_), name))
    return engine.select(numbered, *columns)


def per_file(values: Sequence[str | None]) -> trees.Node:
    """The value that belongs to each row's file, in a frame that was read `numbered`."""
    if len(set(values)) == 1:
        return trees.literal(values[0])
    position = exp.Add(this=trees.column(FILE_NUMBER), expression=trees.literal(1))
    return trees.call("element_at", trees.call("array", *map(trees.literal, values)), position)


def as_text(schema: Schema, column: str) -> trees.Node:
    """A time in the hour that comes twice a year carries its offset, if it would otherwise be read as the other."""
    value = trees.column(column)
    field = schema.find(column)
    text = trees.cast(value.copy(), STRING)
    if not field or field.type != TIMESTAMP:
        return text
    offset = trees.call("date_format", value.copy(), trees.literal("xxx"))
    is_other = trees.cast(text.copy(), TIMESTAMP).neq(value.copy())
    return trees.when(is_other, trees.call("concat", text.copy(), offset), text)


def with_text_partitions(engine: Engine, frame: Frame, partitions: Sequence[str]) -> Frame:
    """The frame as `Engine.write` takes it."""
    names = {name.lower(): name for name in partitions}
    columns: list[trees.Node] = []
    for name in frame.schema.names:
        if name.lower() not in names:
            columns.append(trees.column(name))
            continue
        text = as_text(frame.schema, name)
        like_null = exp.In(this=text.copy(), expressions=[trees.literal(""), trees.literal(NULL_FOLDER)])
        message = f"partition column '{name}' holds an empty string, which would be read back as null"
        checked = trees.when(like_null, trees.call("raise_error", trees.literal(message)), text)
        columns.append(trees.named(checked, names[name.lower()]))
    return engine.select(frame, *columns) if names else frame


def replaced_partitions(
    replaces: Replaces, new: Sequence[PartitionValues], id_: str, typing: Typing = _AS_TEXT
) -> Callable[[PartitionValues], bool]:
    """Tells which stored partitions go, given those that the new files are in."""
    if not isinstance(replaces, Partitions):
        return lambda _: replaces == "everything"
    matches = matcher(distinct(new) if replaces.values is None else replaces.values, typing)
    if stray := next((partition for partition in new if not matches(partition)), None):
        raise DataError(
            f"rows for '{id_}' fall into {describe(stray)}, which is not among the partitions being replaced"
        )
    if not replaces.also:
        return matches
    goes_too = matcher(replaces.also, typing)
    return lambda partition: matches(partition) or goes_too(partition)
