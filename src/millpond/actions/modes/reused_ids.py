"""Tells rows that have taken the ids of deleted ones from rows that were updated.

A database that counts on from its greatest id gives those of the newest rows again. Such a row differs from the stored
one in the columns that tell rows apart, while an update mostly changes a status and the time of the change.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from sqlglot import exp

from millpond.actions.modes.comparison import OutputComparison, matched, only
from millpond.engines import Frame, trees

_OFTEN_UPDATED = re.compile(r"status|stage|updat|modif|chang|edited|version|^last_?(?!_?name)", re.IGNORECASE)
_SAMPLE_ROWS = 200
_FEW_ROWS = 10
"""Among so few, a column tells rows apart only if no value repeats."""

_Row = Mapping[str, Any]


def has_reused_ids(comparison: OutputComparison, output: str) -> bool:
    """The comparison's rows are the newest ones that a cursor has passed, all of which may have changed."""
    engine = comparison.engine
    if not (stored := comparison.stored(output)):
        return False
    made = comparison.comparable(comparison.transformed(comparison.passed)[output], stored)
    if not (key := comparison.key(output, made) or _renamed_key(comparison, made)):
        return False
    key = [field.name for field in map(made.schema.find, key) if field]
    stored = only(engine, stored, made.schema.names)
    earlier = _newest(comparison, matched(engine, stored, made, key), key)
    names = [name for name in made.schema.names if name not in key and not _OFTEN_UPDATED.search(name)]
    sample = _newest(comparison, stored, key)
    telling = [name for name in names if _tells_apart([row[name] for row in sample])]
    signs = []
    for row in _newest(comparison, made, key):
        if versions := [old for old in earlier if all(old[name] == row[name] for name in key)]:
            signs.append(min(_sign(old, row, names, telling) for old in versions))
    return bool(signs) and signs[0] > 0 and sum(signs[:2]) >= 2


def _sign(old: _Row, new: _Row, names: Sequence[str], telling: Sequence[str]) -> int:
    """2 if these are different rows, 1 if they may be, and otherwise 0. To fill in a value is an update."""
    known = {name for name in names if old[name] is not None}
    differing = {name for name in known if repr(old[name]) != repr(new[name])}
    is_most = 2 * len(differing) > len(known)
    own = known.intersection(telling)
    count = len(differing & own)
    if 2 * count <= len(own):
        return 2 * (is_most and len(differing) > 2)
    return 2 if count > 1 or (is_most and len(differing) > 1) else 1


def _tells_apart(values: Sequence[Any]) -> bool:
    filled = [repr(value) for value in values if value is not None]
    return len(set(filled)) > max(len(filled) / 2, min(len(filled), _FEW_ROWS) - 1)


def _newest(comparison: OutputComparison, rows: Frame, key: Sequence[str]) -> list[_Row]:
    order = (exp.Ordered(this=trees.column(name), desc=True) for name in key)
    query = trees.select(rows).order_by(*order, copy=False).limit(_SAMPLE_ROWS, copy=False)
    found = comparison.engine.rows(comparison.engine.derive(query, rows))
    return [dict(zip(rows.schema.names, row, strict=True)) for row in found]


def _renamed_key(comparison: OutputComparison, made: Frame) -> list[str]:
    """The first column that has the values of the input's key."""
    engine = comparison.engine
    if len(comparison.unique) != 1 or not (rows := engine.rows(made)):
        return []
    ids = {str(id_) for (id_,) in engine.rows(only(engine, comparison.passed, comparison.unique))}
    columns = zip(made.schema.names, zip(*rows, strict=True), strict=False)
    return [name for name, values in columns if len(ids.intersection(map(str, values))) == len(values)][:1]
