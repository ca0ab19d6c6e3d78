"""The statements that bring one served table up to date, by the least work that the planner's proofs allow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from millpond.actions.context import RunContext
from millpond.actions.step import Step
from millpond.api.live.database import ADDED, NEXT, REMOVED, RowDelta, table_frame
from millpond.engines import Frame
from millpond.engines.duckdb.connection import identifier
from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.run.changed_rows import folded, keys_of, with_keys
from millpond.run.plan.clock import clock_use
from millpond.run.plan.tracing import trace
from millpond.sql.logical.folding import Fold, fold_of
from millpond.sql.logical.grouping import GroupKeys, grouping_of
from millpond.sql.logical.proof import row_wise_inputs
from millpond.sql.types import Schema
from millpond.sqrl.actions import Plan, ScriptAction
from millpond.stores.columns.evolution import conform
from millpond.stores.rows.difference import matched
from millpond.stores.rows.pending import distinct
from millpond.stores.store import Lake

_KEYS = "keys "


class Update(NamedTuple):
    """Statements that change a table. They leave its new rows under `ADDED`, and the old ones under `REMOVED`."""

    before: Sequence[str]
    removed: str | None
    """Gives the number of rows that go. None if none do."""
    added: str
    """Gives the number of rows that come."""
    after: Sequence[str]


def appending(id_: str, rows: str) -> Update:
    """Adds the rows of a query to a table."""
    return Update((), None, _create(ADDED + id_, rows), [_insert(id_)])


def replacing(id_: str, rows: str) -> Update:
    """Gives a table the rows of a query. Those that it has already count as neither added nor removed."""
    table = identifier(id_)
    following = identifier(NEXT + id_)
    return Update(
        [_create(NEXT + id_, rows)],
        _create(REMOVED + id_, f"FROM {table} EXCEPT ALL FROM {following}"),
        _create(ADDED + id_, f"FROM {following} EXCEPT ALL FROM {table}"),
        [f"DROP TABLE {table}", f"ALTER TABLE {following} RENAME TO {table}"],
    )


def _create(name: str, rows: str) -> str:
    return f"CREATE OR REPLACE TABLE {identifier(name)} AS {rows}"


def _insert(id_: str) -> str:
    return f"INSERT INTO {identifier(id_)} FROM {identifier(ADDED + id_)}"


def _delete(id_: str, keys: str, columns: Sequence[str]) -> str:
    same = (f"stored.{name} IS NOT DISTINCT FROM keys.{name}" for name in map(identifier, columns))
    return f"DELETE FROM {identifier(id_)} stored USING {identifier(keys)} keys WHERE {' AND '.join(same) or 'true'}"


@dataclass
class TableQuery:
    """The query of one served table, over other served tables."""

    lake: Lake
    engine: DuckDBEngine
    action: ScriptAction
    names: Mapping[str, str]
    """By input, the table in the database that has its rows."""
    _updates: dict[object, Update] = field(default_factory=dict)

    def __post_init__(self) -> None:
        action = self.action
        self.id = action.output_id
        self.schema: Schema = self._rows(action.query, {}).schema
        step = Step(self.lake, action, RunContext(self.lake.now))
        traced = trace(step, action, dict(action.query.columns)).get(self.id)
        self._plan = traced.plan if traced and traced.has_all_columns else None
        self._reads_clock = action.query.reads_clock
        store = self.lake.store(self.id)
        self.ages = self._reads_clock and (
            not self._plan or bool(clock_use(self._plan, action, store).reason_for_every_run)
        )
        """Its rows change as time passes."""

    def statement(self, plan: Plan | None = None) -> str:
        """The whole query, or this variant of it, as of the engine's clock."""
        return self.engine.compile(self._rows(plan or self.action.query, {}))

    def update(self, changes: Mapping[str, RowDelta]) -> Update:
        """What takes in these changes of its inputs. With none, it is computed again."""
        key = frozenset((id_, bool(delta.removed)) for id_, delta in changes.items())
        if self.ages or self._reads_clock or key not in self._updates:
            self._updates[key] = self._incremental(changes) or replacing(self.id, self.statement())
        return self._updates[key]

    def _incremental(self, changes: Mapping[str, RowDelta]) -> Update | None:
        plan = self._plan
        if not plan or self.ages or not (changed := changes.keys() & plan.root.inputs):
            return None
        if not any(delta.removed for delta in changes.values()):
            if appended := row_wise_inputs(plan, changed):
                return appending(self.id, self.engine.compile(self._of_added(appended, changed)))
            if fold := fold_of(plan, changed):
                return self._folding(fold, self._of_added(fold.inputs, changed))
        grouping = grouping_of(plan, changed, ())
        return self._regrouping(grouping, {id_: changes[id_] for id_ in changed}) if grouping else None

    def _input(self, id_: str, prefix: str = "") -> Frame:
        return table_frame(prefix + self.names[id_], self.action.query.columns[id_])

    def _rows(self, plan: Plan, given: Mapping[str, Frame]) -> Frame:
        inputs = {id_: given.get(id_) or self._input(id_) for id_ in self.action.inputs}
        return plan.frame(self.engine, inputs, self.action.origin)

    def _of_added(self, ids: frozenset[str], changed: set[str]) -> Frame:
        """The query over just the added rows of these inputs."""
        columns = self.action.query.columns
        added = {id_: self._input(id_, ADDED) if id_ in changed else self.engine.empty(columns[id_]) for id_ in ids}
        return self._rows(self.action.query, added)

    def _folding(self, fold: Fold, new: Frame) -> Update:
        engine = self.engine
        partial = table_frame(NEXT + self.id, self.schema)
        stored = table_frame(REMOVED + self.id, self.schema)
        result = conform(engine, folded(engine, fold, engine.union([stored, partial])), self.schema)
        return self._replacing_keys(NEXT + self.id, new, fold.keys, result)

    def _regrouping(self, grouping: GroupKeys, changes: Mapping[str, RowDelta]) -> Update:
        engine = self.engine
        pieces = []
        for id_, delta in changes.items():
            rows = engine.union([self._input(id_, side) for side in ((ADDED, REMOVED) if delta.removed else (ADDED,))])
            if link := grouping.links.get(id_):
                joined = keys_of(engine, rows, link.lookup_key, [f"key{n}" for n in range(len(link.lookup_key))])
                rows = with_keys(engine, self._input(link.input_id), link.input_key, joined)
            pieces.append(keys_of(engine, rows, grouping.keys[link.input_id if link else id_], grouping.columns))
        touched = distinct(engine, engine.union(pieces))
        keys = table_frame(_KEYS + self.id, touched.schema)
        groups = {id_: with_keys(engine, self._input(id_), key, keys) for id_, key in grouping.keys.items()}
        return self._replacing_keys(_KEYS + self.id, touched, grouping.columns, self._rows(self.action.query, groups))

    def _replacing_keys(self, name: str, keys: Frame, columns: Sequence[str], rows: Frame) -> Update:
        """Stores the keys as the table `name`, and puts the rows in place of those that have one of the keys."""
        engine = self.engine
        gone = table_frame(self.id, self.schema)
        if columns:
            gone = matched(engine, gone, table_frame(name, keys.schema), columns)
        return Update(
            [_create(name, engine.compile(keys))],
            _create(REMOVED + self.id, engine.compile(gone)),
            _create(ADDED + self.id, engine.compile(rows)),
            [_delete(self.id, name, columns), _insert(self.id)],
        )
