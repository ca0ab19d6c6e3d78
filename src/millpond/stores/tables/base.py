"""What all tables share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from millpond.diagnostics import Diagnostic, ProjectError
from millpond.engines import Engine, Frame, trees
from millpond.model import Local, Settings
from millpond.sql.types import Field, Schema
from millpond.stores.change import SaveMode
from millpond.stores.columns.column_changes import BothNamesError, lacking, retyped, under_stored_names
from millpond.stores.columns.evolution import differences, wider
from millpond.stores.setting_checks import missing_columns
from millpond.stores.store import Ability, Contents, Lake, Store

STATEMENTS = ("pre_read_sql", "post_read_sql", "pre_write_sql", "post_write_sql")


class ForeignKey(Settings):
    """Documents a reference to another table. It is not enforced."""

    table: str | None = None
    """The other table's name."""
    data_object_id: str | None = None
    """The other table's data object."""
    columns: Mapping[str, str]
    """Columns of this table, each with the one that it refers to."""
    db: str | None = None
    """The other table's database."""
    name: str | None = None
    """A name for the reference."""


class Table(Settings):
    """A table's name and keys."""

    ignored_settings = "name db catalog primary_key foreign_keys"
    reading_settings = "query"
    database_sql_settings = "query"

    name: Local
    """The table's name."""
    db: str | None = None
    """Its database; without it, the connection's."""
    catalog: str | None = None
    """Its catalog; without it, the connection's."""
    primary_key: tuple[str, ...] = ()
    """The columns that identify a row, for merging, historizing and deduplicating."""
    query: str | None = None
    """For a database: a query to read in place of the table."""
    foreign_keys: tuple[ForeignKey, ...] = ()
    """References to other tables, for the catalog."""


class TableStore(Store):
    """A table, which can be changed by key in one transaction."""

    ignored_settings = "save_mode allow_schema_evolution allow_missing_columns post_read_sql"
    reading_settings = "pre_read_sql"
    writing_settings = "pre_write_sql post_write_sql"
    database_sql_settings = "pre_read_sql pre_write_sql post_write_sql"
    abilities: ClassVar[frozenset[Ability]] = frozenset({"read rows", "write rows", "change rows"})
    runs_sql: ClassVar[bool] = False
    """Whether it has `Contents.execute`, and its `Staged.publish` runs the statements around a write."""

    table: Table
    """Its name and keys."""
    save_mode: SaveMode = "Overwrite"
    """What a write does to the rows that are there."""
    allow_schema_evolution: bool | None = None
    """Let a write add columns and widen types. An overwrite of all rows may also take columns away.

    Without it, only a derived Delta or Iceberg table changes, to follow an edit. `false` forbids that too.
    """
    allow_missing_columns: tuple[str, ...] = ()
    """With `allowSchemaEvolution`: columns that new rows may lack, such as `[fax, address.zip]`, or `["*"]` for any."""
    renamed_columns: Mapping[str, str] = {}
    """Columns of the table, each with the name under which it now arrives. The table keeps its own name."""
    pre_read_sql: Local | None = None
    """For a database: a statement to run before an action reads it. `%{...}` holds an expression over the run."""
    post_read_sql: Local | None = None
    """For a database: a statement to run once an action that read it has published."""
    pre_write_sql: Local | None = None
    """For a database: a statement to run first in the transaction of a write."""
    post_write_sql: Local | None = None
    """For a database: a statement to run last in the transaction of a write."""

    def lacks(self) -> Iterator[Diagnostic]:
        yield from super().lacks()
        for field in STATEMENTS:
            if getattr(self, field) and not self.runs_sql:
                hint = "use an action, a save mode or a housekeepingMode; compaction and vacuum are built in"
                yield self.problem(field, f"a {self.type} cannot run SQL statements", hint)

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        if self.allow_missing_columns and not self.allow_schema_evolution:
            message = "this has no effect while the table's columns cannot change"
            yield self.problem("allow_missing_columns", message, "set allowSchemaEvolution = true", "warning")

    @property
    def primary_key(self) -> Sequence[str]:
        return self.table.primary_key

    @property
    def mode(self) -> SaveMode:
        return self.save_mode

    def write_problems(self, lake: Lake, schema: Schema) -> Iterator[Diagnostic]:
        yield from super().write_problems(lake, schema)
        yield from missing_columns(self.table, "primary_key", self.primary_key, schema, "primary key column")

    def with_stored_names(self, engine: Engine, frame: Frame) -> Frame:
        """Gives the columns that `renamedColumns` lists the names that they have in the table."""
        if not self.renamed_columns or frame.known_schema is None:
            return frame
        try:
            renamed = under_stored_names(frame.schema, self.renamed_columns)
        except BothNamesError as error:
            hint = "make them one in a transformer, such as with coalesce()"
            raise ProjectError(str(error), self.origin_of("renamed_columns"), hint) from None
        assert isinstance(renamed, Schema)
        columns = []
        for given, stored in zip(frame.schema, renamed, strict=True):
            value: trees.Node = trees.column(given.name)
            if given.type != stored.type:
                value = trees.cast(value, stored.type)  # A cast takes the fields of a struct by position.
            columns.append(trees.named(value, stored.name))
        return engine.select(frame, *columns)

    def refuse_missing_columns(self, stored: Schema | None, given: Schema, written: Schema) -> None:
        """Raises if the given rows would get nulls for a column that the project does not let them lack."""
        allowed = tuple(f"{path.lower()}." for path in self.allow_missing_columns)
        if stored is None or "*" in self.allow_missing_columns:
            return
        missing = [path for path in lacking(given, written) if not f"{path.lower()}.".startswith(allowed)]
        if not missing:
            return
        new = list(lacking(stored, given))
        message = f"the rows for '{self.id}' lack its {_columns(missing)}"
        if new:
            message += f", and bring the new {_columns(new)}"
        new_name = new[0].rpartition(".")[2] if len(new) == 1 else "NEW_NAME"
        listed = ", ".join(f'"{path}"' for path in (*self.allow_missing_columns, *missing))
        hint = (
            f"""if it was renamed, give '{self.id}' renamedColumns {{ "{missing[0]}" = "{new_name}" }}; """
            f"if it is gone, allowMissingColumns = [{listed}] leaves it null in new rows"
        )
        raise ProjectError(message, self.origin, hint)

    def column_changes(self, before: Schema, after: Schema) -> Iterator[Diagnostic]:
        """A note on how a write changes the table's columns, if it does."""
        changes = [f"added '{path}'" for path in lacking(before, after)]
        if not self.runs_sql:  # A database drops no column: a write only leaves out those that it fills itself.
            changes += [f"removed '{path}'" for path in lacking(after, before)]
        changes += [f"changed {change}" for change in retyped(before, after)]
        if changes:
            yield Diagnostic(f"columns of '{self.id}': {', '.join(changes)}", severity="note")

    def evolve(self, stored: Schema | None, given: Schema, *, replacing: bool) -> Schema:
        """The table's columns after rows with the given ones are written. Raises if they do not fit."""
        if stored is None or not (found := differences(given, stored)):
            return stored or given
        if not self.allow_schema_evolution:
            message = f"the rows for '{self.id}' do not match its table: {'; '.join(found)}"
            raise ProjectError(message, self.origin, "keep the columns as they are, or set allowSchemaEvolution = true")
        if replacing:
            return given
        fields = []
        for name, type_ in stored:
            new = (given.find(name) or Field(name, type_)).type
            if not (both := wider(type_, new, stored=True, is_rewritten=not self.runs_sql)):
                message = f"column '{name}' of '{self.id}' is {type_}, and cannot also hold {new}"
                raise ProjectError(
                    message, self.origin, f"give it another name, or cast it to {type_} if that is exact"
                )
            fields.append(Field(name, both))
        return Schema((*fields, *(field for field in given if not stored.find(field.name))))


def _columns(paths: Sequence[str]) -> str:
    names = ", ".join(f"'{path}'" for path in paths)
    return f"column {names}" if len(paths) == 1 else f"columns {names}"


def refuse_missing_columns(contents: Contents, given: Schema, written: Schema) -> None:
    """Raises if a write to a table, in the columns `written`, would fill one with nulls unasked."""
    if isinstance(contents.store, TableStore) and given != written:
        contents.store.refuse_missing_columns(contents.columns(), given, written)
