"""Finds, among input rows that a cursor has passed, those that an action's outputs lack."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from sqlglot import exp

from millpond.actions.base import Runnable
from millpond.actions.step import NOTHING, InputSubset, Step
from millpond.engines import Engine, Frame, trees
from millpond.sql import types as t
from millpond.stores import partitions as parts
from millpond.stores.columns.evolution import conform
from millpond.stores.rows.difference import minus, unmatched

_MOST_COLUMNS_TRIED = 4
_VALUE = "_mp_value"


class Doubt(NamedTuple):
    """Why the late rows cannot be told, as the end of a sentence."""

    reason: str


class _Gap(NamedTuple):
    """The rows that one output lacks, in the columns by which they were compared."""

    rows: Frame
    stored: Frame


@dataclass(frozen=True)
class LateRows:
    """Compares what the action makes of the rows with what is stored, so that its transformers hide nothing."""

    step: Step
    action: Runnable
    column: str
    """The `compareCol`."""
    passed: Frame
    """The input's rows that are not above the cursor: all of them, or all that have certain values."""
    arrived: Frame | None
    """Those of them that have been written since the cursor, if the input can tell."""
    gained: int | None
    """How many more rows are not above the cursor than when it was set, if that is known."""
    end_of_chain: str | None = None
    """Compare the rows, as they are, with this data object."""
    trusts_keys: bool = True
    """False where a new row may have the key of an old one."""
    has_updates: bool = True
    """False where all of the rows are known to have been inserted."""
    input_id: str | None = None
    """The input that the rows are of, unless that is the main one."""
    unique: Sequence[str] = ()
    """Columns that tell the rows of the input apart, where it can vouch for that."""
    value: trees.Node | None = None
    """What grows, where that is no plain column."""
    scope: trees.Node | None = None
    """The condition for the values of `column` that `passed` and `gained` are about, unless that is all."""

    def find(self) -> Frame | Doubt | None:
        """The rows to load once more. None if the outputs have them all."""
        action = self.action
        lake = self.step.lake
        has_only_gained = self.arrived is not None and self._engine.count(self.arrived) == self.gained
        if self.end_of_chain:
            store = lake.store(self.end_of_chain)
            return self._lacking(self._suspects if store.mode == "Append" else self._newest(self._suspects))
        if action.appends_any(lake):
            return self._without_stored_keys(self._suspects) if has_only_gained else self._lacking(self._suspects)
        if action.keeps_history:
            return self._suspects if has_only_gained else self._without_quarantined(self._newest(self._suspects))
        if action.replaces(lake.store(self._outputs[0])):
            return self._suspects
        return self._differing(self._newest(self._suspects))

    def corrected_output(self) -> str | None:
        """An appended output that has one of the rows by its key and `compareCol`, but with other values."""
        engine = self._engine
        for id_ in self._outputs:
            stored = self._stored(id_) if self.action.appends(self.step.lake.store(id_)) else None
            if not stored or not self._key(id_, stored):
                continue
            made = self._comparable(self._transformed(self._suspects)[id_], stored)
            if key := self._key(id_, made):
                differing = self._not_quarantined(unmatched(engine, made, stored, made.schema.names))
                identity = [*key, self.column] if made.schema.find(self.column) else key
                if engine.count(_matched(engine, differing, stored, identity)):
                    return id_
        return None

    @property
    def _engine(self) -> Engine:
        return self.step.engine

    @property
    def _suspects(self) -> Frame:
        return self.arrived or self.passed

    @property
    def _input(self) -> str:
        return self.input_id or self.action.main_input(self.step.lake)

    @cached_property
    def _outputs(self) -> list[str]:
        declared = list(self.action.declared_outputs)
        return [self.end_of_chain] if self.end_of_chain else [o for o in declared if o in self.step.outputs] or declared

    def _stored(self, id_: str) -> Frame | None:
        """The rows that an output was given. One that another tool has deleted or updated since is not late."""
        contents = self.step.lake.open(id_)
        if not contents.exists or not (rows := contents.read()):
            return None
        removed = [unmatched(self._engine, one, rows, rows.schema.names) for one in contents.removed_by_others()]
        return self._engine.union([rows, *removed]) if removed else rows

    def _key(self, id_: str, *frames: Frame) -> Sequence[str]:
        """The primary key of an output, or else the input's, if all these frames have it."""
        if not self.trusts_keys:
            return ()
        keys = (*(self.step.lake.store(one).primary_key for one in (id_, self._input)), self.unique)
        return next((key for key in keys if key and all(frame.schema.find(n) for frame in frames for n in key)), ())

    def _transformed(self, rows: Frame) -> Mapping[str, Frame]:
        if self.end_of_chain:
            return {self.end_of_chain: rows}
        mode = self.action.mode
        subsets = dict.fromkeys(mode.increments(self.step, self.action) if mode else (), NOTHING)
        step = replace(self.step, subsets=subsets | {self._input: InputSubset(rows=rows)}, is_increment=True)
        return self.action.plan(step, self.action.read_inputs(step) or {})

    def _newest(self, rows: Frame) -> Frame:
        """Leaves out a row if the input has a newer one of its key, which it would otherwise overwrite."""
        if not (key := self._key(self._outputs[0], rows)):
            return rows
        if self.unique and set(map(str.lower, self.unique)) <= set(map(str.lower, key)):
            return rows
        source = self.step.source(self._input)
        every = source.read() or self.passed
        if self.value:
            value = trees.named(self.value, _VALUE)
            own, others = (self._engine.select(one, exp.Star(), value.copy()) for one in (rows, every))
            return _only(self._engine, _not_older(self._engine, own, others, key, _VALUE), rows.schema.names)
        rows = _not_older(self._engine, rows, every, key, self.column)
        # A folder's newer row may have been cleared. In a table, a row whose value went down was updated.
        stored = self._stored(self._outputs[0]) if source.listing() is not None else None
        if stored and {self.column.lower(), *map(str.lower, key)} <= set(map(str.lower, _shared(rows, stored))):
            return _not_older(self._engine, rows, stored, key, self.column)
        return rows

    def _without_stored_keys(self, rows: Frame) -> Frame:
        """Exports that overlap bring a key again, with the value that it had."""
        if len(self._outputs) > 1 or not (stored := self._stored(self._outputs[0])):
            return rows
        key = self._key(self._outputs[0], rows, stored)
        shared = set(map(str.lower, _shared(rows, stored)))
        if not key or not shared.issuperset(name.lower() for name in (*key, self.column)):
            return rows
        return unmatched(self._engine, rows, stored, [*key, self.column])

    def _without_quarantined(self, rows: Frame) -> Frame:
        """For a history, which passes over a row that it has, while its quarantine would take one again."""
        engine = self._engine
        id_ = self._outputs[0]
        for held in filter(None, map(self._stored, self.action.quarantine_ids)):
            made = self._comparable(self._transformed(rows)[id_], held)
            key = self._key(id_, rows, made)
            if key and set(map(str.lower, key)) <= set(map(str.lower, _shared(rows, made))):
                rows = unmatched(engine, rows, _matched(engine, made, held, made.schema.names), key)
        return rows

    def _differing(self, rows: Frame) -> Frame | None:
        """For a merge, to which it does no harm to get too many rows."""
        engine = self._engine
        id_ = self._outputs[0]
        if len(self._outputs) > 1 or not (stored := self._stored(id_)):
            return rows
        made = self._comparable(self._unexpired(id_, self._transformed(rows)[id_]), stored)
        if not made.schema.fields or not (key := self._key(id_, rows, made)):
            return rows
        missing = engine.materialize(self._not_quarantined(unmatched(engine, made, stored, made.schema.names)))
        if not engine.count(missing):
            return None
        if not set(map(str.lower, key)) <= set(map(str.lower, _shared(rows, missing))):
            return rows
        narrowed = engine.materialize(_matched(engine, rows, missing, key))
        is_enough = not engine.count(unmatched(engine, missing, self._remade(narrowed, id_, missing), key))
        return narrowed if is_enough else rows

    def _lacking(self, suspects: Frame) -> Frame | Doubt | None:
        """For an append: the input rows that give just the rows that are missing."""
        engine = self._engine
        # The copies of a row must be counted together.
        is_all = self.end_of_chain or self.arrived is None
        near = suspects if is_all else engine.materialize(_matched(engine, self.passed, suspects, [self.column]))
        made = self._transformed(near)
        gaps = {}
        for id_ in self._outputs:
            gap = self._gap(id_, made[id_], self._stored(id_) or engine.empty(made[id_].schema))
            if isinstance(gap, Doubt):
                return gap
            gaps[id_] = gap
        if not (first := next((gap for gap in gaps.values() if engine.count(gap.rows)), None)):
            return None
        for rows in map(engine.materialize, self._guesses(near, first)):
            if all(_are_equal(engine, self._remade(rows, id_, gap.rows), gap.rows) for id_, gap in gaps.items()):
                return rows
        return Doubt("its transformers hide which input rows those are")

    def _gap(self, id_: str, made: Frame, stored: Frame) -> _Gap | Doubt:
        engine = self._engine
        made = self._comparable(self._unexpired(id_, made), stored)
        if not made.schema.fields:
            return Doubt(f"'{id_}' has no column to know them by")
        has_column = bool(made.schema.find(self.column))
        if key := self._key(id_, made):
            made = _only(engine, made, [*key, self.column] if has_column else key)
        missing = (
            unmatched(engine, made, stored, made.schema.names)
            if key
            else minus(engine, made, stored, made.schema.names)
        )
        gap = _Gap(engine.materialize(self._not_quarantined(missing)), stored)
        if not (count := engine.count(gap.rows)):
            return gap
        names = made.schema.names
        vanished = engine.materialize(minus(engine, stored, self._remade(self.passed, id_, made), names))
        if not key and self.has_updates and self._may_be_updates(gap, vanished):
            return Doubt(f"without a primaryKey on '{id_}', they cannot be told from updates of rows that it has")
        if self.arrived is not None or self.end_of_chain or self.gained is None:
            return gap
        if self.scope and self.column.lower() in map(str.lower, _shared(vanished, self.passed)):
            vanished = engine.select(vanished, where=self.scope.copy())
        if count > self.gained + engine.count(vanished):
            return Doubt(f"'{id_}' lacks more rows than can have come late")
        return gap

    def _not_quarantined(self, rows: Frame) -> Frame:
        for held in filter(None, map(self._stored, self.action.quarantine_ids)):
            if shared := _shared(rows, held):
                rows = minus(self._engine, rows, held, shared)
        return rows

    def _may_be_updates(self, gap: _Gap, vanished: Frame) -> bool:
        """Whether a missing row shares its `compareCol`, or else a unique column, with a stored one that is gone."""
        engine = self._engine
        names = [self.column] if gap.rows.schema.find(self.column) else _unique(engine, gap.stored, gap.rows.schema)
        look_alikes = [_matched(engine, vanished, gap.rows, [name]) for name in names] or [vanished]
        return any(map(engine.count, look_alikes))

    def _guesses(self, rows: Frame, gap: _Gap) -> Iterator[Frame]:
        """Sets of input rows that may give the missing ones. A column of the same name may yet have been changed."""
        engine = self._engine
        if shared := _shared(rows, gap.rows):
            matched = _matched(engine, rows, gap.rows, shared)
            yield matched
            yield minus(engine, matched, gap.stored, shared)
        yield self._suspects
        for name in sorted(shared, key=lambda name: name.lower() != self.column.lower())[:_MOST_COLUMNS_TRIED]:
            yield _matched(engine, self._suspects, gap.rows, [name])

    def _remade(self, rows: Frame, id_: str, like: Frame) -> Frame:
        return conform(self._engine, _only(self._engine, self._transformed(rows)[id_], like.schema.names), like.schema)

    def _comparable(self, made: Frame, stored: Frame) -> Frame:
        """In the stored types, and without the columns that differ from run to run or with a file's name."""
        engine = self._engine
        file_column = getattr(self.step.lake.store(self._input), "filename_column", None) or ""
        of_files = {file_column.lower(), *made.columns_from_file_metadata()}
        made = engine.materialize(made)
        fields = [one for one in map(stored.schema.find, made.schema.names) if one]
        if self.end_of_chain:
            fields = [one for one in fields if one.name.lower() in map(str.lower, _shared(made, stored))]
        fields = [one for one in fields if one.name.lower() not in of_files and not self._is_stamp(made, one)]
        if not fields:
            return engine.empty(t.Schema(()))
        schema = t.Schema(tuple(fields))
        return conform(engine, _only(engine, made, schema.names), schema)

    def _is_stamp(self, made: Frame, field: t.Field) -> bool:
        """Whether the transformers have added this column, and given it the run's time or id in every row."""
        if self.passed.schema.find(field.name):
            return False
        context = self.step.context
        value = trees.column(field.name)
        stamps = [trees.literal(str(context.run_id))]
        stamps += [trees.cast(trees.literal(self.step.lake.now), type_) for type_ in (t.TIMESTAMP, t.DATE)]
        if field.type not in (*t.DATETIMES, t.STRING) and "run" not in field.name.lower():
            return False
        text = trees.cast(value, t.STRING)
        is_stamp = trees.any_of(trees.same(text.copy(), trees.cast(stamp, t.STRING)) for stamp in stamps)
        return not self._engine.count(self._engine.select(made, where=trees.not_(is_stamp)))

    def _unexpired(self, id_: str, made: Frame) -> Frame:
        """What housekeeping has taken out of a partition is not missing."""
        contents = self.step.lake.open(id_)
        gone = [*contents.expired(), *contents.archived()] if contents.exists else []
        if not gone or not all(map(made.schema.find, contents.store.partition_columns)):
            return made
        return self._engine.select(made, where=trees.not_(parts.condition(gone, contents.typing(made.schema))))


def _only(engine: Engine, rows: Frame, names: Sequence[str]) -> Frame:
    return engine.select(rows, *map(trees.column, {name.lower(): name for name in names}.values()))


def _shared(rows: Frame, others: Frame) -> list[str]:
    return [name for name, type_ in rows.schema if (other := others.schema.find(name)) and other.type == type_]


def _unique(engine: Engine, rows: Frame, schema: t.Schema) -> list[str]:
    """Those of these columns in which no two rows have the same value."""
    names = [name for name, type_ in schema if type_ in (*t.INTEGERS, t.STRING, *t.DATETIMES)]
    counts = (trees.call("count", exp.Distinct(expressions=[trees.column(name)])) for name in names)
    [(total, *distinct)] = engine.rows(engine.select(rows, trees.count_all(), *counts))
    return [name for name, count in zip(names, distinct, strict=True) if count == total]


def _matched(engine: Engine, rows: Frame, others: Frame, columns: Sequence[str]) -> Frame:
    return minus(engine, rows, unmatched(engine, rows, others, columns))


def _are_equal(engine: Engine, rows: Frame, others: Frame) -> bool:
    return engine.count(rows) == engine.count(others) and not engine.count(minus(engine, rows, others))


def _not_older(engine: Engine, rows: Frame, others: Frame, key: Sequence[str], column: str) -> Frame:
    """The rows for whose key `others` has no greater value. Null is below every value."""
    own = trees.column(column, "rows")
    other = trees.column(column, "others")
    is_unset = trees.all_of([trees.is_null(own.copy()), trees.not_(trees.is_null(other.copy()))])
    is_older = trees.any_of([exp.LT(this=own, expression=other), is_unset])
    on = trees.all_of([trees.same_key(key, "rows", "others"), is_older])
    return engine.derive(trees.join(trees.select(rows, alias="rows"), "LEFT ANTI", others, "others", on), rows, others)
