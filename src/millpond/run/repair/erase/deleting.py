"""Takes rows out of each kind of data object, and then out of its past."""

from __future__ import annotations

from millpond.diagnostics import MillpondError
from millpond.engines import trees
from millpond.run.plan.kinds import writers_of
from millpond.run.repair.erase.clues import Clues
from millpond.stores import partitions as parts
from millpond.stores.change import Change, Keys, Partitions
from millpond.stores.rows.pending import partitions_in
from millpond.stores.selection import Selection
from millpond.stores.store import Contents


def can_erase(contents: Contents) -> bool:
    """Whether it is a Delta table, or holds rows that the project has written and can replace."""
    store = contents.store
    if contents.can_purge:
        return True
    writers = writers_of(contents.lake, store.id)
    is_ours = bool(writers) and all(one.needs_of_outputs != "write files" for one in writers)
    return is_ours and store.keeps_marks and store.can_be_replaced and store.can("read rows")


def delete(contents: Contents, clues: Clues) -> None:
    """Deletes the rows that have the clues' values. Checks and marks do not come into it."""
    if not contents.store.can("change rows"):
        _write_again(contents, clues)
        return
    engine = contents.lake.engine
    for columns, values in clues.values.items():
        contents = contents.reopened()
        rows = contents.read()
        if not rows or not engine.count(clues.having(engine, rows, columns)):
            continue
        names = (field.name for field in map(rows.schema.find, columns) if field)
        keys = engine.materialize(engine.select(values, *(trees.named(trees.column(name), name) for name in names)))
        nothing = engine.empty(contents.accept(rows.schema, replacing=False))
        contents.stage(Change(nothing, Keys(keys))).publish(None)


def _write_again(contents: Contents, clues: Clues) -> None:
    """Replaces the files of the partitions that have such rows."""
    engine = contents.lake.engine
    rows = contents.read()
    assert rows
    if not (columns := contents.store.partition_columns):
        contents.stage(Change(clues.others(engine, rows), "everything")).publish(None)
        return
    touched = [
        partition
        for keys in clues.values
        for partition in partitions_in(engine, clues.having(engine, rows, keys), columns)
    ]
    touched = parts.distinct(touched)
    if touched and (rows := contents.read(Selection(touched))):
        contents.stage(Change(clues.others(engine, rows), Partitions(touched))).publish(None)


def clear_past(contents: Contents) -> str | None:
    """Clears what a data object other than a Delta table keeps of deleted rows. Says what may stay, if anything."""
    if contents.listing() is not None:
        return None
    from millpond.stores.tables.jdbc.reader import DatabaseReader

    if not isinstance(contents, DatabaseReader):
        return "its earlier snapshots still hold the rows; expire them with the table's own tools"
    if not str(contents.connection.url).lower().startswith("jdbc:sqlite:"):
        return "the rows are deleted, but the database keeps them in dead pages and logs until it vacuums those"
    try:
        with contents.session("vacuum", writing=True) as session:
            session.execute("VACUUM")
            session.rows("PRAGMA wal_checkpoint(TRUNCATE)")
    except MillpondError as error:
        return f"its free pages may hold the rows: {error.diagnostics[0].message}"
    return None
