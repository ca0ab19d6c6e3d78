"""A change to a database table. The engine works out what goes, changes and comes; one transaction does it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from pydantic.alias_generators import to_camel

from millpond.diagnostics import MillpondError, ProjectError, RunError, WriteConflictError
from millpond.engines import Frame, trees
from millpond.stores.change import Change, Keys, Partitions
from millpond.stores.columns.evolution import conform
from millpond.stores.rows.pending import PendingChange, distinct, matching
from millpond.stores.selection import EVERYTHING, spanning
from millpond.stores.tables.jdbc.connection import reporting
from millpond.stores.tables.jdbc.dialect import DatabaseColumn
from millpond.stores.tables.jdbc.marks import MarkRow
from millpond.stores.tables.jdbc.reader import DatabaseReader
from millpond.stores.tables.jdbc.session import DatabaseSession
from millpond.stores.tables.jdbc.spelling import respelled
from millpond.stores.tables.jdbc.structure import alterations, creation
from millpond.stores.tables.jdbc.writer import DatabaseWriter
from millpond.stores.tracking.marks import Mark, moves_cursor


class StagedWrite(PendingChange):
    """The inserts, updates and deletes that one transaction will make."""

    before: DatabaseReader
    _inserted: Frame

    def __init__(self, before: DatabaseReader, change: Change) -> None:
        super().__init__(before, change)
        self._updated: Frame | None = None
        self._deleted: list[tuple[Keys, int]] = []
        """Each with the number of stored rows that have these keys."""

    def _compute(self) -> None:
        """Also sorts the change into rows to insert, rows to update and keys to delete."""
        super()._compute()
        before = self.before
        self._inserted = self.rows
        self.removed = None if self.change.replaces == "everything" and before.exists else 0
        for keys in self.replaced if before.exists else ():
            self._plan(keys)

    def _plan(self, keys: Keys) -> None:
        engine = self.engine
        names = keys.frame.schema.names
        if (spans := spanning(engine, keys.frame)) is None:
            return
        stored = self.before.read_columns(names, keys.within.narrowed(*spans))
        found = matching(engine, conform(engine, stored, keys.frame.schema), Keys(keys.frame))
        if not (count := engine.count(found)):
            return
        self.removed = (self.removed or 0) + count
        found = engine.materialize(distinct(engine, found))
        if self._can_update(keys) and count == engine.count(found):
            # In place, so that rows which refer to these stay, and so do the columns that the database has filled.
            self._updated = matching(engine, self.rows, Keys(found))
            self._inserted = matching(engine, self.rows, Keys(found), keep=False)
            kept = Keys(engine.select(self.rows, *map(trees.column, names)))
            found = engine.materialize(matching(engine, found, kept, keep=False))
            count = engine.count(found)
        elif self.change.retired and (lost := [c.name for c in self.before.described if not self.schema.find(c.name)]):
            message = f"the versions in '{self.before.store.id}' would lose their '{lost[0]}', which the input lacks"
            raise ProjectError(message, self.before.store.origin, "give the column no default, or supply it")
        if count:
            self._deleted.append((Keys(found, keys.within), count))

    def _can_update(self, keys: Keys) -> bool:
        names = keys.frame.schema.names
        engine = self.engine
        if keys is not self.change.replaces or keys.within != EVERYTHING or self.change.retired:
            return False
        return engine.count(distinct(engine, self.rows, *map(trees.column, names))) == self.added

    def _changes_nothing(self) -> bool:
        before = self.before
        if not before.exists or self.pre_write_sql or self.post_write_sql:
            return False
        if self.added or self._deleted or self.change.replaces == "everything":
            return False
        return not (before.store.allow_schema_evolution and any(alterations(before, before.described, self.schema)))

    def publish(self, mark: Mark | None) -> None:
        before = self.before
        if self._changes_nothing():
            if mark:
                publish_mark(before, mark)
            return
        with before.session("write", writing=True) as session:
            if obstacle := session.obstacle(before.name):
                raise ProjectError(f"cannot write '{before.store.id}': {obstacle}", before.store.origin)
            row = _begin(before, session)
            is_new = not session.describe(before.name)
            if is_new == before.exists:
                raise WriteConflictError(
                    f"'{before.store.id}' was created or dropped during this run", hint="run again"
                )
            settled = row.revision
            try:
                columns = self._restructure(session, row)
                if session.dialect.ddl_commits:
                    session.commit()
                    row.claim()
                self._write(session, columns)
                row.write({**before.state.marks, **({mark.action: mark} if mark else {})})
                self._script(session, "post_write_sql", self.post_write_sql)
            except BaseException:
                if is_new and session.dialect.ddl_commits:
                    self._drop(session, settled)
                raise
            session.commit()

    def _restructure(self, session: DatabaseSession, row: MarkRow) -> Sequence[DatabaseColumn]:
        """Creates or alters the table, and gives its columns."""
        before = self.before
        store = self.before.store
        if not before.exists:
            row.write({})  # Those of a dropped table must not outlast this, where it commits.
            if store.create_sql:
                self._script(session, "create_sql", store.create_sql)
            else:
                session.execute(creation(before, self.schema))
        if not (columns := before.retyped(session.describe(before.name))):
            raise RunError(f"createSql did not create the table {before.name}", store.origin_of("create_sql"))
        if not before.exists:
            self.schema = before.fitted(columns, self.schema)
        statements = list(alterations(before, columns, self.schema)) if store.allow_schema_evolution else []
        for statement in statements:
            session.execute(statement)
        return before.retyped(session.describe(before.name)) if statements else columns

    def _write(self, session: DatabaseSession, columns: Sequence[DatabaseColumn]) -> None:
        engine = self.engine
        writer = DatabaseWriter(self.before, session, columns)
        deletions = [writer.deletion(keys, count) for keys, count in self._deleted]
        updates = writer.update(self._updated, self.replaced[0].frame.schema.names) if self._updated else []
        self._script(session, "pre_write_sql", self.pre_write_sql)
        is_overwrite = self.change.replaces == "everything" or isinstance(self.change.replaces, Partitions)
        if is_overwrite and self.removed != 0:
            self._refuse_cascades(session)
        if self.change.replaces == "everything" and self.before.exists:
            session.execute(f"DELETE FROM {self.before.source}")
        for statement in (*(statement for group in deletions for statement in group), *updates):
            session.execute(statement)
        inserted = conform(engine, self._inserted, self.schema)
        writer.insert(
            self.before.source, inserted if self.before.exists else self._respelled(session, columns, inserted)
        )
        session.advance_sequences(self.before.name, [column for column in columns if self.schema.find(column.name)])

    def _respelled(self, session: DatabaseSession, columns: Sequence[DatabaseColumn], rows: Frame) -> Frame:
        """For a table that has just been created. Where two keys would become one, the write refuses the spelling."""
        spelled = respelled(self.before, session, columns, rows)
        if spelled is rows or not (key := self.before.store.primary_key):
            return spelled
        engine = self.engine
        before, after = (engine.count(distinct(engine, one, *map(trees.column, key))) for one in (rows, spelled))
        return spelled if before == after else rows

    def _refuse_cascades(self, session: DatabaseSession) -> None:
        dialect = session.dialect
        store = self.before.store
        for table in session.cascading_tables(self.before.name):
            if all(session.rows(dialect.first_row.format(dialect.qualified(one))) for one in (table, self.before.name)):
                message = f"overwriting '{store.id}' would delete or change the rows of {table} that refer to it"
                hint = "give it a primaryKey and saveMode = Merge, or delete those rows in its preWriteSql"
                raise ProjectError(message, store.origin, hint)

    def _script(self, session: DatabaseSession, field: str, text: str | None) -> None:
        if text:
            store = self.before.store
            with reporting(session, f"run the {to_camel(field)} of '{store.id}'", store.origin_of(field)):
                session.script(text)

    def _drop(self, session: DatabaseSession, revision: str | None) -> None:
        """Takes back a table whose creation has been committed, unless somebody else has written it since."""
        with suppress(MillpondError, *session.failures(session.module)):
            session.rollback()
            MarkRow(session, self.before.name, self.before.store.id, revision).claim()
            session.execute(f"DROP TABLE {self.before.source}")


def publish_mark(before: DatabaseReader, mark: Mark) -> None:
    """Commits a mark alone, unless the table has it already. None of the project's statements runs."""
    if before.exists and moves_cursor(mark, before.mark(mark.action)):
        with before.session("write", writing=True) as session:
            _begin(before, session).write({**before.marks(), mark.action: mark})
            session.commit()


def _begin(before: DatabaseReader, session: DatabaseSession) -> MarkRow:
    """Begins the transaction of a write by claiming the table's row of marks."""
    row = MarkRow(session, before.name, before.store.id, before.state.revision)
    hint = f"have it created with: {row.creation()}"
    with reporting(session, "create the table in which Millpond notes its writes", before.store.origin, hint):
        row.prepare()
    session.begin()
    row.claim()
    return row
