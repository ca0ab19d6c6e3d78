"""Finds, among input rows that a cursor has passed, those that an action's outputs lack."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlglot import exp

from millpond.actions.keyed.keys import only
from millpond.actions.modes.comparison import Doubt, shared_columns
from millpond.actions.modes.known_rows import KnownRows
from millpond.actions.modes.ordered_rows import OrderedRows
from millpond.engines import Engine, Frame, trees
from millpond.sql import types as t
from millpond.stores.columns.evolution import conform
from millpond.stores.rows.difference import matched, minus, unmatched

_MOST_COLUMNS_TRIED = 4


class _Gap(NamedTuple):
    """The rows that one output lacks, in the columns by which they were compared."""

    rows: Frame
    stored: Frame


@dataclass(frozen=True)
class LateRows(OrderedRows):
    """Finds which of the rows that are not above a cursor have to be loaded."""

    arrived: Frame | None
    """Those of them that have been written since the cursor, if the input can tell."""
    gained: int | None
    """How many more rows are not above the cursor than when it was set, if that is known."""
    has_updates: bool = True
    """False where all of the rows are known to have been inserted."""
    has_corrections: bool = False
    """True where rows are known to have changed, so that one which went to a quarantine may be good now."""
    scope: trees.Node | None = None
    """The condition for the values of `column` that `passed` and `gained` are about, unless that is all."""

    def find(self, known: KnownRows | None = None) -> Frame | Doubt | None:
        """The rows to load once more. None if the outputs have them all. `known` may settle a doubt."""
        found = self._by_outputs()
        # In a new file, a row that equals a known one is a further copy.
        if not (known and isinstance(found, Doubt)) or self.arrived:
            return found
        if not self.engine.count(unknown := known.unknown(self)):
            return None
        if not (self.input_key and known.is_exact(unknown.schema)):
            return found
        return replace(self, passed=unknown, gained=None, scope=None, has_corrections=True).find()

    def _by_outputs(self) -> Frame | Doubt | None:
        action = self.action
        lake = self.step.lake
        has_only_gained = self.arrived is not None and self.engine.count(self.arrived) == self.gained
        if self.end_of_chain:
            store = lake.store(self.end_of_chain)
            return self._lacking(self._suspects if store.mode == "Append" else self._newest(self._suspects))
        if action.appends_any(lake):
            return self._without_stored_keys(self._suspects) if has_only_gained else self._lacking(self._suspects)
        if action.keeps_history and has_only_gained:
            return self._suspects
        if not action.keeps_history and action.replaces(lake.store(self.outputs[0])):
            return self._suspects
        if isinstance(newest := self.newest(self._suspects), Doubt):
            return newest
        return self._without_quarantined(newest) if action.keeps_history else self._differing(newest)

    @property
    def _suspects(self) -> Frame:
        return self.arrived or self.passed

    def _without_stored_keys(self, rows: Frame) -> Frame:
        """Exports that overlap bring a key again, with the value that it had."""
        if len(self.outputs) > 1 or not (stored := self.stored(self.outputs[0])):
            return rows
        key = self.key(self.outputs[0], rows, stored)
        shared = set(map(str.lower, shared_columns(rows, stored)))
        if not key or not shared.issuperset(name.lower() for name in (*key, self.column)):
            return rows
        return unmatched(self.engine, rows, stored, [*key, self.column])

    def _without_quarantined(self, rows: Frame) -> Frame:
        """For a write that passes over a row that it has, while its quarantine would take one again."""
        engine = self.engine
        id_ = self.outputs[0]
        for held in filter(None, map(self.stored, self.action.quarantine_ids)):
            made = self.comparable(self.transformed(rows)[id_], held)
            key = self.key(id_, rows, made)
            if key and set(map(str.lower, key)) <= set(map(str.lower, shared_columns(rows, made))):
                rows = unmatched(engine, rows, matched(engine, made, held, made.schema.names), key)
        return rows

    def _differing(self, rows: Frame) -> Frame | None:
        """For a merge, to which it does no harm to get too many rows."""
        engine = self.engine
        id_ = self.outputs[0]
        if len(self.outputs) > 1 or not (stored := self.stored(id_)):
            return rows
        made = self.unexpired(id_, self.transformed(rows)[id_])
        may_evolve = getattr(self.step.lake.store(id_), "allow_schema_evolution", False)
        if may_evolve and not all(map(stored.schema.find, made.schema.names)):
            return self._without_quarantined(rows)
        made = self.comparable(made, stored)
        if not made.schema.fields or not (key := self.key(id_, rows, made)):
            return rows
        missing = engine.materialize(self.not_quarantined(unmatched(engine, made, stored, made.schema.names)))
        if not engine.count(missing):
            return None
        if not set(map(str.lower, key)) <= set(map(str.lower, shared_columns(rows, missing))):
            return rows
        narrowed = engine.materialize(matched(engine, rows, missing, key))
        is_enough = not engine.count(unmatched(engine, missing, self._remade(narrowed, id_, missing), key))
        return narrowed if is_enough else rows

    def _lacking(self, suspects: Frame) -> Frame | Doubt | None:
        """For an append: the input rows that give just the rows that are missing."""
        engine = self.engine
        if sinks := [store for store in map(self.step.lake.store, self.outputs) if not store.can("read rows")]:
            if len(sinks) == len(self.outputs) and all(getattr(sink, "takes_repeats", False) for sink in sinks):
                return suspects
            hint = f"send '{sinks[0].id}' the rows of a table that is loaded first, or give it idempotent = true"
            return Doubt(f"'{sinks[0].id}' cannot be read, to see what it has", hint)
        # The copies of a row must be counted together.
        is_all = self.end_of_chain or self.arrived is None
        near = suspects if is_all else engine.materialize(matched(engine, self.passed, suspects, [self.column]))
        made = self.transformed(near)
        gaps = {}
        for id_ in self.outputs:
            gap = self._gap(id_, made[id_], self.stored(id_) or engine.empty(made[id_].schema))
            if isinstance(gap, Doubt):
                return gap
            gaps[id_] = gap
        if not (first := next((id_ for id_, gap in gaps.items() if engine.count(gap.rows)), None)):
            return None
        for rows in map(engine.materialize, self._guesses(near, first, gaps[first])):
            if all(_are_equal(engine, self._remade(rows, id_, gap.rows), gap.rows) for id_, gap in gaps.items()):
                return rows
        return Doubt("its transformers hide which input rows those are")

    def _gap(self, id_: str, made: Frame, stored: Frame) -> _Gap | Doubt:
        engine = self.engine
        made = self.comparable(self.unexpired(id_, made), stored)
        if not made.schema.fields:
            return Doubt(f"'{id_}' has no column to know them by")
        if self.has_corrections:
            made = self.not_quarantined(made)
        if key := self.identity(id_, made):
            made = only(engine, made, key)
        missing = (
            unmatched(engine, made, stored, made.schema.names)
            if key
            else minus(engine, made, stored, made.schema.names)
        )
        gap = _Gap(engine.materialize(missing if self.has_corrections else self.not_quarantined(missing)), stored)
        if not (count := engine.count(gap.rows)):
            return gap
        names = made.schema.names
        vanished = engine.materialize(minus(engine, stored, self._remade(self.passed, id_, made), names))
        if not key and self.has_updates and self._may_be_updates(gap, vanished):
            return Doubt(f"without a primaryKey on '{id_}', they cannot be told from updates of rows that it has")
        if self.arrived is not None or self.end_of_chain or self.gained is None:
            return gap
        if self.scope and self.column.lower() in map(str.lower, shared_columns(vanished, self.passed)):
            vanished = engine.select(vanished, where=self.scope.copy())
        if count > self.gained + engine.count(vanished):
            return Doubt(f"'{id_}' lacks more rows than can have come late")
        return gap

    def _may_be_updates(self, gap: _Gap, vanished: Frame) -> bool:
        """Whether a missing row shares its `compareCol`, or else a unique column, with a stored one that is gone."""
        engine = self.engine
        has_column = gap.rows.schema.find(self.column)
        if not has_column and self.trusts_keys and self.input_key and engine.count(vanished):
            # The key that makes a row the same row is not loaded, so an update may have changed all that is.
            return engine.count(gap.rows) > (self.gained or 0)
        names = [self.column] if has_column else _unique(engine, gap.stored, gap.rows.schema)
        look_alikes = [matched(engine, vanished, gap.rows, [name]) for name in names] or [vanished]
        return any(map(engine.count, look_alikes))

    def _guesses(self, rows: Frame, id_: str, gap: _Gap) -> Iterator[Frame]:
        """Sets of input rows that may give the missing ones. A column of the same name may yet have been changed."""
        engine = self.engine
        if shared := shared_columns(rows, gap.rows):
            alike = matched(engine, rows, gap.rows, shared)
            yield alike
            yield minus(engine, alike, gap.stored, shared)
        yield self._suspects
        if (missing := self.in_input_terms(id_, gap.rows)) and (stored := self.in_input_terms(id_, gap.stored)):
            alike = matched(engine, rows, missing, missing.schema.names)
            yield alike
            yield minus(engine, alike, stored, missing.schema.names)
        for name in sorted(shared, key=lambda name: name.lower() != self.column.lower())[:_MOST_COLUMNS_TRIED]:
            yield matched(engine, self._suspects, gap.rows, [name])

    def _remade(self, rows: Frame, id_: str, like: Frame) -> Frame:
        return conform(self.engine, only(self.engine, self.transformed(rows)[id_], like.schema.names), like.schema)


def _unique(engine: Engine, rows: Frame, schema: t.Schema) -> list[str]:
    """Those of these columns in which no two rows have the same value."""
    names = [name for name, type_ in schema if type_ in (*t.INTEGERS, t.STRING, *t.DATETIMES)]
    counts = (trees.call("count", exp.Distinct(expressions=[trees.column(name)])) for name in names)
    [(total, *distinct)] = engine.rows(engine.select(rows, trees.count_all(), *counts))
    return [name for name, count in zip(names, distinct, strict=True) if count == total]


def _are_equal(engine: Engine, rows: Frame, others: Frame) -> bool:
    return engine.count(rows) == engine.count(others) and not engine.count(minus(engine, rows, others))
