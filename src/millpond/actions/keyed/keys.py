"""Rows by their key: compared column by column, with null equal to null."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sqlglot import exp

from millpond.diagnostics import Origin, SharedKeyError
from millpond.engines import Engine, Frame, trees
from millpond.quality.showing import describe_keys
from millpond.quality.terms import repeated_keys
from millpond.sql.types import Field, Schema
from millpond.stores.columns.evolution import conform
from millpond.stores.rows.difference import matched, unmatched
from millpond.stores.selection import EVERYTHING, Selection, spanning
from millpond.stores.store import Contents

RANK_HINT = "say which row wins, with a DeduplicateTransformer and its rankingExpression, or correct the primaryKey"


def differ(fields: Iterable[Field], left: str, right: str) -> trees.Node:
    """Values are compared themselves: no hash can collide."""
    return trees.any_of(
        exp.NullSafeNEQ(
            this=trees.comparable(trees.column(name, left), type_),
            expression=trees.comparable(trees.column(name, right), type_),
        )
        for name, type_ in fields
    )


def key_digest(key: Sequence[str]) -> trees.Node:
    """Stands for a row's key in a mark, which holds no value of a row."""
    text = trees.call("to_json", trees.struct({str(index): trees.column(name) for index, name in enumerate(key)}))
    return trees.call("left", trees.call("md5", text), trees.literal(16))


def without(schema: Schema, names: Iterable[str]) -> Schema:
    folded = {name.lower() for name in names}
    return Schema(tuple(field for field in schema if field.name.lower() not in folded))


def only(engine: Engine, frame: Frame, names: Iterable[str], where: trees.Node | None = None) -> Frame:
    """The frame with just these columns, each once."""
    return engine.select(frame, *map(trees.column, {name.lower(): name for name in names}.values()), where=where)


def extended(engine: Engine, frame: Frame, values: dict[str, trees.Node], where: trees.Node | None = None) -> Frame:
    """The frame with these columns added, or replaced where they stand."""
    given: dict[str, trees.Node] = {name.lower(): trees.named(value, name) for name, value in values.items()}
    columns = [given.pop(name.lower(), trees.column(name)) for name in frame.schema.names]
    return engine.select(frame, *columns, *given.values(), where=where)


def stored_rows(contents: Contents, schema: Schema, selection: Selection = EVERYTHING) -> Frame:
    engine = contents.lake.engine
    return conform(engine, (contents.read(selection) if contents.exists else None) or engine.empty(schema), schema)


def stored_for(contents: Contents, schema: Schema, rows: Frame, selection: Selection = EVERYTHING) -> Frame:
    """The stored rows that have the key of one of these materialized rows. Only files that can hold one are read."""
    engine = contents.lake.engine
    key = contents.store.primary_key
    if not contents.exists or (span := spanning(engine, only(engine, rows, key))) is None:
        return engine.empty(schema)
    return matched(engine, stored_rows(contents, schema, selection.narrowed(*span)), rows, key)


def window(call: trees.Node, key: Sequence[str], order: Sequence[str], *, descending: bool = False) -> trees.Node:
    """Null comes before every value."""
    ordered = [exp.Ordered(this=trees.column(name), desc=descending, nulls_first=not descending) for name in order]
    return exp.Window(this=call, partition_by=[*map(trees.column, key)], order=exp.Order(expressions=ordered))


def one_per_key(
    engine: Engine,
    frame: Frame,
    key: Sequence[str],
    origin: Origin | None,
    order: Sequence[str] = (),
    hint: str = RANK_HINT,
) -> Frame:
    """The last row of each key in `order`, of a materialized frame. Identical rows collapse; other ties fail."""
    repeated = engine.cache(repeated_keys(engine, frame, key))
    if not engine.count(repeated):
        return frame

    def first(rows: Frame, function: str, by: Sequence[str]) -> Frame:
        ranked = extended(engine, rows, {"_mp_rank": window(trees.call(function), key, by, descending=True)})
        return only(engine, ranked, frame.schema.names, where=trees.column("_mp_rank").eq(1))

    copies = matched(engine, frame, repeated, key)
    copies = engine.materialize(first(copies, "rank", order) if order else copies)
    values = (trees.named(trees.comparable(trees.column(name), type_), name) for name, type_ in frame.schema)
    variants = engine.derive(trees.select(copies, *values).distinct(copy=False), copies)
    conflicts = repeated_keys(engine, variants, key)
    if shown := describe_keys(engine, only(engine, conflicts, (name for name in key if not name.startswith("_mp_")))):
        tie = " and a place in their order" if order else ""
        raise SharedKeyError(f"the input has rows that differ but share a key{tie}: {shown}", origin, hint)
    return engine.materialize(
        engine.union([unmatched(engine, frame, repeated, key), first(copies, "row_number", key[:1])])
    )
