"""What all tables share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from millpond.diagnostics import Diagnostic, ProjectError
from millpond.model import Local, Settings
from millpond.sql.types import Field, Schema
from millpond.stores.evolution import differences, wider
from millpond.stores.lake import Lake
from millpond.stores.store import Ability, SaveMode, Store, missing_columns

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

    abilities: ClassVar[frozenset[Ability]] = frozenset({"read rows", "write rows", "change rows"})
    runs_sql: ClassVar[bool] = False
    """Whether it has `Contents.execute`, and its `Staged.publish` runs the statements around a write."""

    table: Table
    """Its name and keys."""
    save_mode: SaveMode = "Overwrite"
    """What a write does to the rows that are there."""
    allow_schema_evolution: bool = False
    """Let a write add columns, leave some out, and widen types."""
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

    @property
    def primary_key(self) -> Sequence[str]:
        return self.table.primary_key

    @property
    def mode(self) -> SaveMode:
        return self.save_mode

    def write_problems(self, lake: Lake, schema: Schema) -> Iterator[Diagnostic]:
        yield from super().write_problems(lake, schema)
        yield from missing_columns(self.table, "primary_key", self.primary_key, schema, "primary key column")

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
            if not (both := wider(type_, new, stored=True)):
                message = f"column '{name}' of '{self.id}' is {type_}, and cannot also hold {new}"
                raise ProjectError(message, self.origin, f"cast it to {type_}, or give it another name")
            fields.append(Field(name, both))
        return Schema((*fields, *(field for field in given if not stored.find(field.name))))
