"""What historizing and deduplicating share: a table with a primary key, and one row for each key."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from sqlglot import exp

from millpond.actions.action import Step
from millpond.actions.frames import OneToOneAction
from millpond.diagnostics import DataError, Diagnostic, Origin, ProjectError
from millpond.engines import Engine, Frame, trees
from millpond.sql.types import Field, Schema
from millpond.stores.lake import Lake
from millpond.stores.store import Ability

CAPTURED = "dl_ts_captured"
_KEYS_SHOWN = 5


class KeyedAction(OneToOneAction):
    needs_of_outputs: ClassVar[Ability] = "change rows"

    merge_mode_enable: bool = False
    """Accepted; only what has changed is ever written."""
    merge_mode_additional_join_predicate: str | None = None
    """Accepted; it was a hint for speed, and file statistics do that work."""
    ignore_old_deleted_columns: bool = False
    """Accepted; a column that the input no longer has stays in the table."""
    ignore_old_deleted_nested_columns: bool = True
    """Accepted; a nested field that the input no longer has stays in the table."""

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        store = lake.store(self.output_id)
        if store.can("change rows") and not store.primary_key:
            message = f"'{store.id}' needs a primary key for the {self.type} '{self.id}'"
            yield Diagnostic(message, store.origin_of("table"), "add primaryKey = [...] to its table")

    def stamped(self, step: Step, frame: Frame, stamps: dict[str, trees.Node]) -> Frame:
        """The rows with columns that are the action's own."""
        for name in stamps:
            if frame.schema.find(name):
                message = f"the rows for '{self.output_id}' have a column '{name}', which a {self.type} adds itself"
                raise ProjectError(message, self.origin_of("input_id"), "rename it or leave it out, in a transformer")
        added = (trees.named(value, name) for name, value in stamps.items())
        return step.engine.select(frame, *map(trees.column, frame.schema.names), *added)


def differ(fields: Iterable[Field], left: str, right: str) -> trees.Node:
    """Values are compared themselves: no hash can collide."""
    return trees.any_of(
        exp.NullSafeNEQ(
            this=trees.comparable(trees.column(name, left), type_),
            expression=trees.comparable(trees.column(name, right), type_),
        )
        for name, type_ in fields
    )


def without(schema: Schema, names: Iterable[str]) -> Schema:
    folded = {name.lower() for name in names}
    return Schema(tuple(field for field in schema if field.name.lower() not in folded))


def repeated_keys(engine: Engine, frame: Frame, key: Sequence[str]) -> Frame:
    query = trees.select(frame, *map(trees.column, key)).group_by(*map(trees.column, key), copy=False)
    return engine.derive(query.having(exp.GT(this=trees.count_all(), expression=trees.literal(1)), copy=False), frame)


def one_per_key(engine: Engine, frame: Frame, key: Sequence[str], origin: Origin | None) -> Frame:
    """Collapses identical rows of a settled frame. Rows of one key that differ are an error."""
    repeated = engine.cache(repeated_keys(engine, frame, key))
    if not engine.count(repeated):
        return frame

    def of_repeated(kind: str) -> Frame:
        query = trees.join(
            trees.select(frame, alias="rows"), kind, repeated, "keys", trees.same_key(key, "rows", "keys")
        )
        return engine.derive(query, frame, repeated)

    copies = of_repeated("LEFT SEMI")
    values = (trees.named(trees.comparable(trees.column(name), type_), name) for name, type_ in frame.schema)
    variants = engine.derive(trees.select(copies, *values).distinct(copy=False), copies)
    if conflicts := describe_keys(engine, repeated_keys(engine, variants, key)):
        hint = "say which row wins, with a DeduplicateTransformer and its rankingExpression, or correct the primaryKey"
        raise DataError(f"the input has rows that differ but share a key: {conflicts}", origin, hint)
    window = exp.Window(
        this=trees.call("row_number"),
        partition_by=[*map(trees.column, key)],
        order=exp.Order(expressions=[exp.Ordered(this=trees.column(key[0]), nulls_first=True)]),
    )
    names = frame.schema.names
    numbered = engine.select(copies, *map(trees.column, names), trees.named(window, "_mp_copy"))
    firsts = engine.select(numbered, *map(trees.column, names), where=trees.column("_mp_copy").eq(1))
    return engine.settle(engine.union([of_repeated("LEFT ANTI"), firsts]))


def describe_keys(engine: Engine, keys: Frame) -> str:
    """The first few, for a message. Empty if there are none."""
    names = keys.schema.names
    first = trees.select(keys).order_by(*map(trees.column, names), copy=False).limit(_KEYS_SHOWN + 1, copy=False)
    shown = [
        ", ".join(f"{name}={'null' if value is None else value}" for name, value in zip(names, row, strict=True))
        for row in engine.rows(engine.derive(first, keys))
    ]
    more = f" and {engine.count(keys) - _KEYS_SHOWN:,} more" if len(shown) > _KEYS_SHOWN else ""
    return "; ".join(shown[:_KEYS_SHOWN]) + more
