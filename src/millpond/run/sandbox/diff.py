"""How the tables of a sandbox differ from the stored ones."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

from millpond.actions.context import RunContext
from millpond.actions.keyed.stamps import stamps_of
from millpond.actions.step import Step
from millpond.diagnostics import ProjectError, suggest
from millpond.engines import Engine, Frame, trees
from millpond.engines.choice import EngineChoice
from millpond.quality.showing import as_text
from millpond.run.options import reference_time
from millpond.run.plan.fingerprint import fingerprint_of
from millpond.run.plan.kinds import writers_of
from millpond.run.plan.locality import locality_of
from millpond.run.preview import differences_by_key, file_differences, sampled
from millpond.run.records import profile_runs
from millpond.run.results import Difference
from millpond.run.sandbox.cloning import clone_kind
from millpond.run.sandbox.tables import SandboxTables, basis_of
from millpond.run.workspace import Workspace
from millpond.sql.types import Schema
from millpond.stores.columns.evolution import conform, wider
from millpond.stores.rows.difference import minus
from millpond.stores.store import Contents, Lake


class ColumnChange(NamedTuple):
    """A column that was added, removed or given another type. None stands for a column that is not there."""

    name: str
    type_before: str | None
    type_after: str | None


@dataclass(frozen=True)
class TableDiff:
    """How a sandbox's version of one data object differs from the stored one."""

    count_before: int | None
    """The number of stored rows. None if nothing is stored that could be compared."""
    count_after: int
    unit: str = "row"
    """What is counted: `row`, or `file` for a data object that has no rows."""
    columns: Sequence[ColumnChange] = ()
    key: Sequence[str] = ()
    """The columns by which rows were matched. Without any, a changed row is one deleted and one inserted."""
    rows: Sequence[Difference] = ()
    """The rows that are `inserted`, `changed` or `deleted`, going by the columns that both versions have."""
    changed_values: dict[str, int] = field(default_factory=dict)
    """By column, the number of changed rows that differ in it."""
    notes: Sequence[str] = ()

    @property
    def differs(self) -> bool:
        """Whether any column or row differs."""
        return bool(self.columns or self.rows or self.count_before != self.count_after)

    def to_json(self) -> dict[str, Any]:
        """Its fields, as `millpond diff --format json` prints them."""
        columns = [one._asdict() for one in self.columns]
        rows = [one._asdict() for one in self.rows]
        return {"differs": self.differs, **asdict(self), "columns": columns, "rows": rows}


def diff_sandbox(
    workspace: Workspace, choice: EngineChoice, *, ids: Sequence[str], key: Sequence[str], ignore: Sequence[str]
) -> dict[str, TableDiff]:
    """Compares these tables of a workspace's sandbox, or all, in the order in which a run writes them."""
    assert workspace.sandbox
    tables = SandboxTables(workspace.sandbox)
    pipeline = workspace.pipeline
    if key and len(ids) != 1:
        raise ProjectError(
            "a key applies to one table", hint=f"name it: millpond diff {tables.sandbox.name} ID --key ..."
        )
    for id_ in ids:
        if id_ not in pipeline.data_objects:
            hint = suggest(id_, pipeline.data_objects, listing="data objects")
            raise ProjectError(f"unknown data object '{id_}'", hint=hint)
    written = dict.fromkeys(id_ for action in pipeline.in_order(pipeline.actions) for id_ in action.outputs)
    chosen = [id_ for id_ in written if tables.holds(id_) and (not ids or id_ in ids)]
    with workspace.lake(reference_time(None), choice, for_checking=choice.name == "duckdb") as lake:
        columns = [name for id_ in chosen for name, _ in lake.open(id_).columns() or ()]
        for name in ignore if chosen else ():
            if name.lower() not in map(str.lower, columns):
                raise ProjectError(f"no compared table has a column '{name}'", hint=suggest(name, columns))
        found = {id_: _diff(lake, tables, id_, key, ignore) for id_ in chosen}
    for id_, note in _failures(workspace):
        if id_ in found:
            diff = found[id_] or TableDiff(None, 0)
            found[id_] = replace(diff, notes=[note, *diff.notes])
    return {id_: diff for id_, diff in found.items() if diff}


def _failures(workspace: Workspace) -> Iterator[tuple[str, str]]:
    """The outputs of the actions that failed in the last run, each with a note. They must not pass for unchanged."""
    for record in islice(profile_runs(workspace.state, None), 1):
        for id_, action in workspace.pipeline.actions.items():
            if id_ in record.actions and record.actions[id_].state == "failed":
                note = f"'{id_}' failed in the sandbox, so this and what follows from it is not up to date"
                yield from ((output, note) for output in action.outputs)


def _diff(lake: Lake, tables: SandboxTables, id_: str, key: Sequence[str], ignore: Sequence[str]) -> TableDiff | None:
    """None for a table that the sandbox has not come to write, as its action failed or found no input."""
    store = lake.store(id_)
    after = lake.open(id_)
    if not after.exists:
        return None
    notes = list(filter(None, [tables.warning(id_)]))
    basis = tables.basis(id_)
    now = basis_of(lake, id_)
    if basis != now:
        what = "its definition" if basis and basis.stored == now.stored else "the stored table"
        notes.append(f"{what} has changed since the sandbox was run; run it again")
    before = None
    if clone_kind(store) == "outbox":
        notes.append("this is what its action gives for all present input; what was sent before cannot be compared")
    elif (stored := store.open(lake)).exists:
        before = stored
    if after.store.can("read rows"):
        diff = _of_rows(before, after, key, ignore)
    else:
        old = (before.listing() if before else None) or ()
        new = after.listing() or ()
        diff = TableDiff(len(old) if before else None, len(new), "file", rows=file_differences(old, new))
    lake.engine.release()
    return replace(diff, notes=[*notes, *diff.notes])


def _of_rows(before: Contents | None, after: Contents, key: Sequence[str], ignore: Sequence[str]) -> TableDiff:
    lake = after.lake
    engine = lake.engine
    new = after.read() or engine.empty(after.columns() or Schema(()))
    old = before.read() if before else None
    count = engine.count(new) if new.schema.fields else 0
    if old is None:
        return TableDiff(None, count, rows=[sampled(engine, "inserted", new)] if count else [])
    diff = TableDiff(engine.count(old), count, columns=_column_changes(old.schema, new.schema))
    stamps = _stamps(lake, after.store.id)
    left_out = stamps | {name.lower() for name in ignore}
    shared = [name for name in new.schema.names if old.schema.find(name) and name.lower() not in left_out]
    if not shared:
        return diff
    old, new = _alike(engine, old, new, shared)
    came = engine.materialize(minus(engine, new, old))
    went = engine.materialize(minus(engine, old, new))
    notes = [f"left out, as they only tell when a row was computed: {', '.join(sorted(stamps))}"] if stamps else []
    key = _spelled(key, new.schema, after.store.id) if key else _own_key(lake, after.store.id, new.schema)
    if key and (_repeats(engine, came, key) or _repeats(engine, went, key)):
        notes.append(f"rows are not matched by {', '.join(key)}, as several of those that differ have one key")
        key = []
    if not key:
        rows = [sampled(engine, "inserted", came), sampled(engine, "deleted", went)]
        return replace(diff, rows=[one for one in rows if one.total], notes=notes)
    rows = [one for one in differences_by_key(engine, came, went, key) if one.total]
    return replace(diff, key=key, rows=rows, changed_values=_changed_values(engine, came, went, key), notes=notes)


def _column_changes(old: Schema, new: Schema) -> list[ColumnChange]:
    changes = [ColumnChange(name, str(type_), None) for name, type_ in old if not new.find(name)]
    for name, type_ in new:
        earlier = old.find(name)
        if not earlier or earlier.type != type_:
            changes.append(ColumnChange(name, str(earlier.type) if earlier else None, str(type_)))
    return changes


def _stamps(lake: Lake, id_: str) -> set[str]:
    """The columns that only say when a row was computed, and so differ in every row."""
    found: set[str] = set()
    for action in writers_of(lake, id_):
        if id_ in action.declared_outputs and fingerprint_of(lake, action, id_).may_use_clock:
            found |= locality_of(Step(lake, action, RunContext(lake.now), preview=True), action, id_).stamps
    return found


def _alike(engine: Engine, old: Frame, new: Frame, names: Collection[str]) -> tuple[Frame, Frame]:
    """These columns of both versions, each in a type that holds the values of both, or else as text."""
    old_columns: list[trees.Node] = []
    new_columns: list[trees.Node] = []
    for name in names:
        old_field = old.schema.find(name)
        new_field = new.schema.find(name)
        assert old_field and new_field
        is_comparable = wider(old_field.type, new_field.type) is not None
        for columns, (own_name, type_) in ((old_columns, old_field), (new_columns, new_field)):
            value = trees.column(own_name)
            columns.append(trees.named(value if is_comparable else as_text(value, type_), name))
    old = engine.select(old, *old_columns)
    new = engine.select(new, *new_columns)
    pairs = zip(old.schema, new.schema, strict=True)
    schema = Schema(tuple(one._replace(type=wider(one.type, other.type) or one.type) for one, other in pairs))
    return conform(engine, old, schema), conform(engine, new, schema)


def _own_key(lake: Lake, id_: str, schema: Schema) -> list[str]:
    """The primary key, if all of it is compared. A history has a row for each version of a key."""
    key = list(lake.store(id_).primary_key)
    if key and any(action.keeps_history and id_ in action.declared_outputs for action in writers_of(lake, id_)):
        key.append(stamps_of(lake.pipeline).captured)
    return _spelled(key, schema, id_) if all(map(schema.find, key)) else []


def _spelled(key: Sequence[str], schema: Schema, id_: str) -> list[str]:
    names = []
    for name in key:
        if not (found := schema.find(name)):
            hint = suggest(name, schema.names, listing="they are")
            raise ProjectError(f"'{name}' is not among the compared columns of '{id_}'", hint=hint)
        names.append(found.name)
    return names


def _repeats(engine: Engine, rows: Frame, key: Sequence[str]) -> bool:
    distinct = engine.derive(trees.select(rows, *map(trees.column, key)).distinct(), rows)
    return engine.count(distinct) < engine.count(rows)


def _changed_values(engine: Engine, came: Frame, went: Frame, key: Sequence[str]) -> dict[str, int]:
    counts = []
    for name, type_ in came.schema:
        new, old = (trees.comparable(trees.column(name, side), type_) for side in ("new", "old"))
        counts.append(trees.named(trees.call("count_if", trees.not_(trees.same(new, old))), name))
    pairs = trees.join(
        trees.select(came, *counts, alias="new"), "INNER", went, "old", trees.same_key(key, "new", "old")
    )
    [totals] = engine.rows(engine.derive(pairs, came, went))
    return {name: total for name, total in zip(came.schema.names, totals, strict=True) if total}
