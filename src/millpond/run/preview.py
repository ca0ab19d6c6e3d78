"""Tells how an output would differ once a staged change is published."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from millpond.actions.base import Runnable
from millpond.actions.keyed.stamps import stamps_of
from millpond.engines import Engine, Frame, trees
from millpond.quality.showing import as_text
from millpond.run.results import Difference
from millpond.sql.types import DataType
from millpond.stores.columns.evolution import conform, wider
from millpond.stores.rows.difference import minus, unmatched
from millpond.stores.selection import StoredFile
from millpond.stores.store import Contents, Staged

SAMPLE_ROWS = 5


def differences(action: Runnable, before: Contents, staged: Staged, *, only_adds: bool) -> list[Difference]:
    """The rows or files that publishing would insert, change, close or delete, each kind with a sample."""
    engine = before.lake.engine
    key = before.store.primary_key
    if staged.files is not None:
        return _of_files(before, staged)
    new, old = _sides(before, staged, only_adds)
    if old and not _have_same_types(new, old):  # Every row differs, and they cannot be compared.
        return [one for pair in (("inserted", new), ("deleted", old)) if (one := sampled(engine, *pair)).total]
    old = old and conform(engine, old, new.schema)
    came = engine.materialize(minus(engine, new, old)) if old else new
    went = engine.materialize(minus(engine, old, new)) if old else engine.empty(new.schema)
    if action.keeps_history and before.store.id in action.declared_outputs:
        is_open = stamps_of(before.lake.pipeline).current.ranges[0].condition()
        kinds = {"inserted": is_open, "closed": trees.not_(is_open.copy())}
        found = [sampled(engine, kind, engine.select(came, where=where)) for kind, where in kinds.items()]
    elif key and old:
        found = list(differences_by_key(engine, came, went, key))
    else:
        found = [sampled(engine, "inserted", came), sampled(engine, "deleted", went)]
    return [one for one in found if one.total]


def _sides(before: Contents, staged: Staged, only_adds: bool) -> tuple[Frame, Frame | None]:
    """The rows after and before, less what is known to stay."""
    if only_adds or not before.exists or not before.store.can("read rows"):
        return staged.written(), None
    new, old = staged.after().differing_rows(before)
    return new or staged.written(), old


def _have_same_types(new: Frame, old: Frame) -> bool:
    pairs = ((type_, old.schema.find(name)) for name, type_ in new.schema)
    return all(not other or wider(other.type, type_) == type_ for type_, other in pairs)


def differences_by_key(engine: Engine, came: Frame, went: Frame, key: Sequence[str]) -> Iterator[Difference]:
    """Matches the rows that came with those that went, to tell changed rows from inserted and deleted ones."""
    inserted = sampled(engine, "inserted", unmatched(engine, came, went, key))
    yield inserted
    shown: list[trees.Node] = []
    for name, type_ in came.schema:
        new, old = (trees.call("coalesce", _text(name, type_, side), trees.literal("null")) for side in ("new", "old"))
        arrow = trees.call("concat", old.copy(), trees.literal(" -> "), new.copy())
        shown.append(trees.named(trees.when(new.copy().eq(old), new, arrow), name))
    pairs = trees.join(trees.select(came, *shown, alias="new"), "INNER", went, "old", trees.same_key(key, "new", "old"))
    changed = sampled(engine, "changed", engine.derive(pairs, came, went))
    yield changed._replace(total=engine.count(came) - inserted.total)
    yield sampled(engine, "deleted", unmatched(engine, went, came, key))


def sampled(engine: Engine, kind: str, rows: Frame) -> Difference:
    """The number of these rows, and the first few as text."""
    names = rows.schema.names
    texts = engine.select(rows, *(trees.named(_text(name, type_), name) for name, type_ in rows.schema))
    first = trees.select(texts).order_by(*map(trees.column, names), copy=False).limit(SAMPLE_ROWS, copy=False)
    sample = engine.rows(engine.derive(first, texts))
    return Difference(kind, engine.count(rows) if len(sample) == SAMPLE_ROWS else len(sample), names, sample)


def _text(name: str, type_: DataType, table: str | None = None) -> trees.Node:
    return as_text(trees.column(name, table), type_)


def _of_files(before: Contents, staged: Staged) -> list[Difference]:
    if (stored := before.listing()) is None:
        return [Difference("inserted", staged.files or 0, ["file"], [])]
    return file_differences(stored, staged.after().listing() or ())


def file_differences(before: Sequence[StoredFile], after: Sequence[StoredFile]) -> list[Difference]:
    """The files that are inserted, changed or deleted between two listings."""
    old = {file.name: file for file in before}
    new = {file.name: file for file in after}
    names = {
        "inserted": new.keys() - old.keys(),
        "changed": {name for name in new.keys() & old.keys() if new[name] != old[name]},
        "deleted": old.keys() - new.keys(),
    }
    return [
        Difference(kind, len(found), ["file"], [[name] for name in sorted(found)[:SAMPLE_ROWS]])
        for kind, found in names.items()
        if found
    ]
