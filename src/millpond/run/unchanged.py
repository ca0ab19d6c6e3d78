"""Leaves out of an overwrite what equals the stored rows, so that nothing after it has to run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from millpond.actions.step import Replacement
from millpond.diagnostics import MillpondError
from millpond.engines import Engine, Frame, trees
from millpond.stores import partitions as parts
from millpond.stores.change import Change, Partitions, Replaces
from millpond.stores.rows.difference import minus
from millpond.stores.rows.pending import partitions_in, selected
from millpond.stores.selection import PartitionValues, Selection
from millpond.stores.store import Contents, Staged
from millpond.stores.tracking.versions import key_of


class Reduced(NamedTuple):
    """What is left of a write."""

    staged: Staged | None
    """None if it would change nothing."""
    unchanged: Sequence[PartitionValues] = ()
    """The partitions that it no longer touches, with `{}` for a whole data object."""


def reduced(contents: Contents, staged: Staged, replaces: Replaces, replacement: Replacement) -> Reduced:
    """Compares a staged overwrite with the rows that it replaces, if it is small enough for that to pay."""
    store = contents.store
    limit = replacement.compared_rows
    if limit == 0 or not contents.exists or not store.keeps_marks or store.is_drained:
        return Reduced(staged)
    if staged.files is not None:
        return Reduced(None, staged.partitions() or [{}]) if staged.is_unchanged() else Reduced(staged)
    if not store.can("read rows") or (limit is not None and (staged.added is None or staged.added > limit)):
        return Reduced(staged)
    try:
        if store.partition_columns:
            return _by_partition(contents, staged, replaces, replacement)
        return (
            Reduced(None, [{}] if staged.added else []) if _is_same(contents, staged, replacement) else Reduced(staged)
        )
    except MillpondError:  # Stored rows that cannot be read are the more reason to replace them.
        return Reduced(staged)


def has_same_rows(engine: Engine, new: Frame, old: Frame, stamps: frozenset[str]) -> bool:
    """Whether two frames hold the same rows, apart from the columns that only say when a row was computed."""
    if old.schema != new.schema or engine.count(old) != engine.count(new):
        return False
    return not engine.count(minus(engine, _compared(engine, new, stamps), _compared(engine, old, stamps)))


def _compared(engine: Engine, rows: Frame, stamps: frozenset[str]) -> Frame:
    names = [name for name in rows.schema.names if name.lower() not in stamps] or rows.schema.names
    return engine.select(rows, *map(trees.column, names))


def _is_same(contents: Contents, staged: Staged, replacement: Replacement) -> bool:
    if staged.removed not in (None, staged.added) or not (old := contents.read()):
        return False
    return has_same_rows(contents.lake.engine, staged.written(), old, replacement.stamps)


def _by_partition(contents: Contents, staged: Staged, replaces: Replaces, replacement: Replacement) -> Reduced:
    engine = contents.lake.engine
    columns = contents.store.partition_columns
    typing = contents.typing()
    written = staged.partitions()
    going = list(filter(parts.replaced_partitions(replaces, written, contents.store.id, typing), contents.partitions()))
    if not going:
        is_idle = not written and contents.columns() == staged.after().columns()
        return Reduced(None if is_idle else staged)
    old = contents.read(Selection(going))
    new = staged.written()
    if not old or old.schema != new.schema:
        return Reduced(staged)
    before = _compared(engine, old, replacement.stamps)
    after = _compared(engine, new, replacement.stamps)
    gained = partitions_in(engine, minus(engine, after, before), columns)
    lost = partitions_in(engine, minus(engine, before, after), columns)
    differs = parts.matcher([*gained, *lost], typing)
    shrinks = parts.matcher(_shrinking(engine, old, new, columns) if replacement.keeps_larger else [], typing)
    is_written = parts.matcher(written, typing)
    staying = [one for one in going if shrinks(one) or (is_written(one) and not differs(one))]
    if not staying:
        return Reduced(staged)
    stays = parts.matcher(staying, typing)
    rewritten = [one for one in written if not stays(one)]
    emptied = [one for one in going if not stays(one)]
    if not rewritten and not emptied:
        return Reduced(None, staying)
    rows = selected(engine, new, Selection(rewritten)) if rewritten else engine.empty(new.schema)
    return Reduced(contents.stage(Change(rows, Partitions(None, also=emptied))), staying)


def _shrinking(engine: Engine, old: Frame, new: Frame, columns: Sequence[str]) -> list[PartitionValues]:
    """The partitions that have more rows than they would get."""
    counts = []
    for rows in (old, new):
        texts = [parts.as_text(rows.schema, name) for name in columns]
        query = trees.select(rows, *texts, trees.count_all()).group_by(*(text.copy() for text in texts), copy=False)
        counts.append({tuple(row[:-1]): row[-1] for row in engine.rows(engine.derive(query, rows))})
    larger = (values for values, count in counts[0].items() if count > counts[1].get(values, 0))
    return list({key_of(one): one for one in (dict(zip(columns, values, strict=True)) for values in larger)}.values())
