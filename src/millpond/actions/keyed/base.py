"""What historizing and deduplicating share: a table with a primary key, and columns of the action's own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from sqlglot import exp

from millpond.actions.base import Step
from millpond.actions.keyed.keys import RANK_HINT, stored_rows, without
from millpond.actions.rows.base import OneToOneAction
from millpond.actions.rows.writer import Writer
from millpond.diagnostics import DataError, Diagnostic, ProjectError, suggest
from millpond.engines import Frame, trees
from millpond.quality.showing import describe_keys
from millpond.sql.types import DATETIMES, STRING, TIMESTAMP, UNKNOWN, Field, Schema
from millpond.stores.change import Change, Keys, SaveMode
from millpond.stores.columns.evolution import trimmed
from millpond.stores.housekeeping import PartitionArchiveCompactionMode
from millpond.stores.rows.difference import unmatched
from millpond.stores.store import Ability, Contents, Lake, Staged, Store
from millpond.stores.tables.base import refuse_missing_columns

ORDER_HINT = RANK_HINT.replace("with a", "with sourceTimestampColumn or a")


class KeyedAction(OneToOneAction, Writer):
    """An action that changes a table by primary key. It is itself the `Writer` of that table."""

    ignored_settings = "merge_mode_enable merge_mode_additional_join_predicate"
    needs_of_outputs: ClassVar[Ability] = "change rows"

    source_timestamp_column: str | None = None
    """A column that says when each row became true. It orders the rows of a key, and is stored as `dl_ts_captured`."""
    ignore_old_deleted_columns: bool = False
    """Remove a column that the input no longer has from the whole table. Otherwise see `allowMissingColumns`."""
    ignore_old_deleted_nested_columns: bool = False
    """Likewise for a field of a struct."""
    merge_mode_enable: bool = False
    """Accepted; only what has changed is ever written."""
    merge_mode_additional_join_predicate: str | None = None
    """Accepted; it was a hint for speed, and file statistics do that work."""

    def save_mode(self, store: Store) -> SaveMode:
        return "Merge" if store.id == self.output_id and store.can("change rows") else store.mode

    def writer(self, store: Store) -> Writer:
        return self if store.id == self.output_id else super().writer(store)

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        store = lake.store(self.output_id)
        housekeeping = store.housekeeping_mode
        if isinstance(housekeeping, PartitionArchiveCompactionMode) and housekeeping.archive_partition_expression:
            message = f"archiving changes values in '{store.id}', which '{self.id}' would take for changes on every run"
            yield housekeeping.problem("archive_partition_expression", message, "compact its partitions instead")
        for field in ("ignore_old_deleted_columns", "ignore_old_deleted_nested_columns"):
            if getattr(self, field) and not getattr(store, "allow_schema_evolution", True):
                message = f"this has no effect while the columns of '{store.id}' cannot change"
                yield self.problem(field, message, "set its allowSchemaEvolution = true", "warning")

    def table_schema(self, step: Step, contents: Contents, schema: Schema) -> Schema:
        """The stored and the new columns together, less the old ones that the settings say to remove."""
        both = contents.accept(schema, replacing=False)
        kept = []
        for name, type_ in both:
            if (given := schema.find(name)) and self.ignore_old_deleted_nested_columns:
                kept.append(Field(name, trimmed(type_, given.type)))
            elif given or not self.ignore_old_deleted_columns:
                kept.append(Field(name, type_))
        refuse_missing_columns(contents, schema, Schema(tuple(kept)))
        if tuple(kept) == both.fields:
            return both
        if (narrowed := contents.accept(Schema(tuple(kept)), replacing=True)).fields != tuple(kept):
            message = f"Millpond cannot remove a column from '{self.output_id}', a {contents.store.type}"
            raise ProjectError(message, self.origin_of("ignore_old_deleted_columns"), "drop it in the database")
        return narrowed

    def stage_change(self, contents: Contents, change: Change) -> Staged:
        """Stages a change by key. If it takes a column away, it becomes one that writes the whole table again."""
        engine = contents.lake.engine
        stored = contents.columns()
        schema = change.rows.schema
        if not (contents.exists and stored) or trimmed(stored, schema) == stored:
            return contents.stage(change)
        rows = stored_rows(contents, schema)
        retired = [change.retired] if change.retired else []
        if isinstance(keys := change.replaces, Keys):
            if (inside := keys.within.condition()) is not None:
                retired.append(engine.select(rows, where=trees.not_(trees.same(inside.copy(), trees.literal(True)))))
            rows = unmatched(engine, engine.select(rows, where=inside), keys.frame, keys.frame.schema.names)
        return contents.stage(
            Change(engine.union([rows, change.rows]), "everything", engine.union(retired) if retired else None)
        )

    def source_time(self, frame: Frame, name: str) -> trees.Node:
        """The column that dates each row, as a timestamp. Raises if it is missing or of another type."""
        origin = self.origin_of("source_timestamp_column")
        if not (field := frame.schema.find(name)):
            hint = suggest(name, frame.schema.names, listing="the columns are")
            raise ProjectError(f"column '{name}' is not among the columns", origin, hint)
        if field.type not in (*DATETIMES, STRING, UNKNOWN):
            hint = "make it a timestamp in a transformer, such as with timestamp_millis()"
            raise ProjectError(f"column '{name}' is {field.type}, not a time", origin, hint)
        return trees.cast(trees.column(name), TIMESTAMP)

    def refuse_rows(self, step: Step, frame: Frame, condition: trees.Node, what: str, hint: str | None = None) -> None:
        """Fails the action if any row meets the condition, and names the keys of such rows."""
        names = [
            *step.lake.store(self.output_id).primary_key,
            *(column.name for column in condition.find_all(exp.Column)),
        ]
        if shown := describe_keys(step.engine, step.engine.select(frame, where=condition), names):
            raise DataError(f"{what}: {shown}", self.origin, hint)

    def refuse_no_time(self, step: Step, frame: Frame, name: str) -> None:
        """Fails the action if any row has no valid time in this column."""
        is_missing = trees.is_null(trees.try_cast(trees.column(name), TIMESTAMP))
        self.refuse_rows(step, frame, is_missing, f"column '{name}' is null, or not an ISO time, for")

    def stamped(self, step: Step, frame: Frame, stamps: dict[str, trees.Node], dropped: list[str]) -> Frame:
        """Adds the action's own columns to the rows, and drops those that only control the write."""
        kept = without(frame.schema, dropped)
        for name in stamps:
            if kept.find(name):
                message = f"the rows for '{self.output_id}' have a column '{name}', which a {self.type} adds itself"
                raise ProjectError(message, self.origin_of("input_id"), "rename it or leave it out, in a transformer")
        added = (trees.named(value, name) for name, value in stamps.items())
        return step.engine.select(frame, *map(trees.column, kept.names), *added)
