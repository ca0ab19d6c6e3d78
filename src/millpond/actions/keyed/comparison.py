"""Finds the rows in which a snapshot differs from a table, in one join and by the values themselves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp

from millpond.actions.keyed.keys import differ
from millpond.engines import Engine, Frame, trees
from millpond.quality.terms import repeated_keys
from millpond.sql.types import Schema

_PRESENT = "_mp_present"


class KeyRangeRows(NamedTuple):
    """The stored rows and the snapshot's rows of one range of keys."""

    old: Frame
    new: Frame


@dataclass(frozen=True)
class Comparison:
    """The rows in which a snapshot differs from a table, and how many were added, changed or gone."""

    old: Frame
    """Stored rows that changed or are gone."""
    new: Frame
    """The snapshot's rows that changed or were added."""
    added: int
    changed: int
    gone: int
    keys_are_unique: bool
    """If not, the counts are of no use."""


def compare(
    engine: Engine, parts: Sequence[KeyRangeRows], whole: KeyRangeRows, key: Sequence[str], compared: Schema
) -> Comparison:
    """`parts` split `whole` by key, and are joined apart. All frames are cheap to read again."""
    pairs = engine.gather([_join(engine, *part, key, compared) for part in parts])
    present = [trees.call("count", trees.column(f"{side}.{_PRESENT}")) for side in ("old", "new")]
    [(olds, news, total)] = engine.rows(engine.select(pairs, *present, trees.count_all()))
    old = _side(engine, pairs, "old", whole.old.schema)
    new = _side(engine, pairs, "new", whole.new.schema)
    added = total - olds
    gone = total - news
    # Both sides have as many matched rows unless a key repeats, so no pass over all keys is needed to know.
    balanced = engine.count(whole.new) - added == engine.count(whole.old) - gone
    repeated = engine.union([repeated_keys(engine, side, key) for side in (new, old)])
    is_unique = balanced and not (total and engine.count(repeated))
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
