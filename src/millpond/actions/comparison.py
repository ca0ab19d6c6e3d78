"""Finds the rows in which a snapshot differs from a table, in one join and by the values themselves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from millpond.actions.keyed import differ, repeated_keys
from millpond.engines import Engine, Frame, trees
from millpond.sql.types import Schema
from millpond.stores.evolution import conform
from millpond.stores.selection import EVERYTHING, Selection
from millpond.stores.store import Contents

_PRESENT = "_mp_present"


@dataclass(frozen=True)
class Comparison:
    old: Frame
    """Stored rows that changed or are gone."""
    new: Frame
    """The snapshot's rows that changed or were added."""
    added: int
    changed: int
    gone: int
    keys_are_unique: bool
    """If not, the rest is of no use."""


def compare(contents: Contents, current: Selection, schema: Schema, snapshot: Frame, compared: Schema) -> Comparison:
    """`snapshot` is settled. Stored rows are brought to `schema`.

    A table that is stored in the order of its key is joined range by range, in memory that does not grow with it.
    """
    engine, key = contents.lake.engine, contents.store.primary_key

    def stored(selection: Selection) -> Frame:
        return conform(engine, contents.read(selection) or engine.empty(schema), schema)

    pieces = []
    for part in contents.slices(key[0], current):
        new = engine.select(snapshot, where=EVERYTHING.narrowed(part).condition())
        pieces.append(engine.cache(_join(engine, stored(current.narrowed(part)), new, key, compared)))
    pairs = engine.union(pieces)
    present = [trees.call("count", trees.column(f"{side}.{_PRESENT}")) for side in ("old", "new")]
    [(olds, news, total)] = engine.rows(engine.select(pairs, *present, trees.count_all()))
    old, new = _side(engine, pairs, "old", schema), _side(engine, pairs, "new", snapshot.schema)
    added, gone = total - olds, total - news
    # Both sides have as many matched rows unless a key repeats, so no pass over all keys is needed to know.
    balanced = engine.count(snapshot) - added == engine.count(stored(current)) - gone
    is_unique = balanced and not any(engine.count(repeated_keys(engine, side, key)) for side in (new, old) if total)
    return Comparison(old, new, added, total - added - gone, gone, is_unique)


def _join(engine: Engine, old: Frame, new: Frame, key: Sequence[str], compared: Schema) -> Frame:
    sides = {
        side: engine.select(frame, exp.Star(), trees.named(exp.true(), _PRESENT))
        for side, frame in (("old", old), ("new", new))
    }
    columns = [
        trees.named(trees.column(name, side), f"{side}.{name}")
        for side, frame in sides.items()
        for name in frame.schema.names
    ]
    differs = trees.any_of(
        [*(trees.is_null(trees.column(_PRESENT, side)) for side in sides), differ(compared, "old", "new")]
    )
    query = trees.select(sides["old"], *columns, alias="old", where=differs)
    return engine.derive(
        trees.join(query, "FULL OUTER", sides["new"], "new", trees.same_key(key, "old", "new")), *sides.values()
    )


def _side(engine: Engine, pairs: Frame, side: str, schema: Schema) -> Frame:
    columns = (trees.named(trees.column(f"{side}.{name}"), name) for name in schema.names)
    return engine.select(pairs, *columns, where=trees.column(f"{side}.{_PRESENT}"))
