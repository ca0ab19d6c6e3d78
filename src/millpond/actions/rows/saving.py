"""Writes rows under a save mode."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from millpond.actions.step import Step, run_id_column
from millpond.diagnostics import Diagnostic, ProjectError, RunError
from millpond.engines import Frame, trees
from millpond.model import Unavailable
from millpond.stores import partitions as parts
from millpond.stores.change import Change, Partitions, Replaces, SaveMode
from millpond.stores.columns.evolution import conform
from millpond.stores.rows.pending import matching, partition_keys, partitions_in
from millpond.stores.selection import PartitionValues
from millpond.stores.store import Contents, Staged, Store
from millpond.stores.tracking.marks import Mark

Metrics = dict[str, int]
_DELETING_FIRST = ("OverwriteOptimized", "OverwritePreserveDirectories")


class WriteResult(NamedTuple):
    """What an action has staged for one output."""

    staged: Staged
    metrics: Metrics
    incoming: Frame | None = None
    """All rows that the writer was given, where it has staged only some of them."""
    new: Frame | None = None
    """The staged rows whose values are new, where not all are."""
    warnings: Sequence[Diagnostic] = ()
    notes: Mapping[str, Any] | None = None
    """JSON that the writer wants back in its next load, if it keeps any."""


class SkippedWrite(Staged):
    """Stands for a write that the save mode Ignore leaves out. Publishing it does nothing."""

    added: int | None = 0
    removed: int | None = 0

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    def written(self) -> Frame:
        return self._contents.lake.engine.empty(self._contents.columns())

    def partitions(self) -> list[PartitionValues]:
        return []

    def after(self) -> Contents:
        return self._contents

    def publish(self, mark: Mark | None) -> None:
        pass


def deletes_first(mode: SaveMode) -> bool:
    """Whether the save mode means all partitions where none are given."""
    return mode in _DELETING_FIRST


def _planned(step: Step, store: Store) -> Replaces | None:
    replacement = step.replacements.get(store.id)
    return replacement.replaces if replacement else None


def replaces_everything(step: Step, store: Store, mode: SaveMode) -> bool:
    """Whether a write in this mode replaces the whole data object, and not just some partitions."""
    if planned := _planned(step, store):
        return planned == "everything"
    if mode in ("Append", "Merge", "Error", "Ignore"):
        return False
    allowed = step.lake.pipeline.options.allow_overwrite_all_partitions_without_partition_values
    is_unbounded = mode in _DELETING_FIRST and store.id in allowed and not step.selection(store.id).partitions
    return is_unbounded or not store.partition_columns


def replaces(step: Step, store: Store, mode: SaveMode | None = None) -> Replaces:
    """What a write takes the place of: the partitions asked for or, with none, those that the new rows fall into."""
    mode = mode or store.mode
    if planned := _planned(step, store):
        return planned
    if replaces_everything(step, store, mode):
        return "everything"
    if mode in ("Append", "Error", "Ignore"):
        return "nothing"
    if not (values := step.selection(store.id).partitions) and mode in _DELETING_FIRST:
        message = f"with no partition values, {mode} would delete every partition of '{store.id}'"
        hint = "use Overwrite, or list it in global.allowOverwriteAllPartitionsWithoutPartitionValues"
        raise RunError(message, store.origin_of("save_mode"), hint)
    return Partitions(values or None)


def is_ignored(step: Step, contents: Contents, mode: SaveMode | None = None) -> bool:
    """Whether the save mode Ignore leaves the write out. In the same case, the save mode Error raises."""
    store = contents.store
    if (mode := mode or store.mode) not in ("Error", "Ignore") or not _holds_data(step, contents):
        return False
    if mode == "Error":
        raise RunError(f"'{store.id}' holds data, and its save mode is Error", store.origin_of("save_mode"))
    return True


def _holds_data(step: Step, contents: Contents) -> bool:
    if not contents.exists:
        return False
    if not contents.store.can("read rows"):
        return contents.store.can("read files") and bool(contents.fetch())
    if not (rows := contents.read()):
        return False
    return step.engine.count(step.engine.derive(trees.select(rows).limit(1, copy=False), rows)) > 0


def save(step: Step, contents: Contents, frame: Frame, mode: SaveMode) -> WriteResult:
    """Stages the rows as an append or an overwrite."""
    replacement = step.replacements.get(contents.store.id)
    if replacement and replacement.change:
        return _save_changes(step, contents, frame, replacement.change)
    replaced = replaces(step, contents.store, mode)
    if isinstance(replaced, Partitions) and not _planned(step, contents.store):
        _refuse_coarser_partitions(step, contents, replaced)
    rows = conform(step.engine, frame, contents.accept(frame.schema, replacing=replaced == "everything"))
    spared = replacement.spared if replacement else ()
    for keys in partition_keys(step.engine, spared, rows.schema) if spared else ():
        rows = matching(step.engine, rows, keys, keep=False)
    staged = contents.stage(Change(rows, replaced))
    if isinstance(replaced, Partitions) and (archived := contents.archived()):
        store = contents.store
        written = replaced.values or partitions_in(step.engine, staged.written(), store.partition_columns)
        if again := next(filter(parts.matcher(written, contents.typing()), archived), None):
            message = f"{parts.describe(again)} of '{store.id}' is archived, so overwriting it would double its rows"
            hint = "load only newer partitions, such as with a PartitionDiffMode, which --full-refresh can rebuild"
            raise RunError(message, store.origin_of("housekeeping_mode"), hint)
    inserted = step.engine.count(staged.written()) if staged.added is None else staged.added
    return WriteResult(staged, {"inserted": inserted})


def _save_changes(step: Step, contents: Contents, frame: Frame, change: Callable[[Frame], Change]) -> WriteResult:
    rows = conform(step.engine, frame, contents.accept(frame.schema, replacing=True))
    staged = contents.stage(change(rows))
    metrics = {"inserted": step.engine.count(staged.written()) if staged.added is None else staged.added}
    return WriteResult(staged, metrics | ({"deleted": staged.removed} if staged.removed else {}))


def _refuse_coarser_partitions(step: Step, contents: Contents, replaced: Partitions) -> None:
    """One day's rows must not take the place of their whole month."""
    store = contents.store
    own = {name.lower() for name in store.partition_columns}
    if not replaced.values or not contents.exists or run_id_column(store):
        return
    wanted = parts.matcher(step.partition_values)
    for id_ in step.action.inputs:
        if not any(name.lower() not in own for values in step.selection(id_).partitions for name in values):
            continue
        inside = parts.matcher(replaced.values, contents.typing())
        left_out = (one for one in step.source(id_).partitions() if inside(one) and not wanted(one))
        if (lost := next(left_out, None)) and any(map(inside, contents.partitions())):
            message = (
                f"this would replace whole partitions of '{store.id}' with rows that leave out {parts.describe(lost)}"
            )
            hint = f"give values only for {', '.join(store.partition_columns)}, partition it like '{id_}', or merge"
            raise RunError(message, store.origin_of("partitions"), hint)


def check_output(step: Step, store: Store, mode: SaveMode) -> None:
    """Raises the mistakes in how a data object is written that need no columns to show."""
    is_reported = store.mode == "Merge" and store.can("write files")
    if mode == "Merge" and not store.can("change rows") and not is_reported:
        hint = "use a table, such as a DeltaLakeTableDataObject"
        raise ProjectError(f"'{store.id}' is a {store.type}, which cannot be merged into", step.action.origin, hint)
    if mode == "Merge" and store.can("change rows") and not store.primary_key:
        message = f"'{store.id}' needs a primary key for the {step.action.type} '{step.action.id}'"
        raise ProjectError(message, store.origin_of("table"), "add primaryKey = [...] to its table")
    if (housekeeping := store.housekeeping_mode) and not isinstance(housekeeping, Unavailable):
        housekeeping.check(step.lake, store, step.context.fields(step.partition_values))
