"""Keeps a row that comes late from taking the place of a newer one of its key."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

from sqlglot import exp

from millpond.actions.keyed.keys import only
from millpond.actions.modes.comparison import Doubt, OutputComparison, shared_columns
from millpond.engines import Frame, trees
from millpond.stores.rows.difference import matched, minus, unmatched

_VALUE = "_mp_value"


@dataclass(frozen=True)
class OrderedRows(OutputComparison):
    """Puts input rows in order by what grows."""

    _: KW_ONLY
    neighbours: Frame | None = None
    """Rows of the input among which are all that are newer than one of these, where those are at hand."""
    value: trees.Node | None = None
    """What grows, where that is no plain column."""

    def newest(self, rows: Frame) -> Frame | Doubt:
        """For a write by key: those of the rows that would not overwrite a newer one."""
        engine = self.engine
        if getattr(self.action, "source_timestamp_column", None):  # It puts an older row in its place by itself.
            return rows
        if self.column or self.value:
            return self._newest(rows)
        if key := self._shared_key(rows):
            others = minus(engine, only(engine, self._every, key), only(engine, rows, key))
            if engine.count(matched(engine, rows, others, key)):
                hint = f"add the field of its cursor to the schema of '{self.input_}'"
                return Doubt("no column says whether they are newer than other rows of their keys", hint)
        return rows

    def not_overtaken(self) -> Frame | Doubt:
        """The same where all of its rows are new. A newer one that the transformers leave out does not count."""
        engine = self.engine
        rows = self.passed
        if isinstance(newest := self.newest(rows), Doubt) or newest is rows:
            return newest
        if not engine.count(overtaken := engine.materialize(minus(engine, rows, newest))):
            return rows
        id_ = self.outputs[0]
        key = self._shared_key(rows)
        newer = self._not_older(minus(engine, matched(engine, self._every, overtaken, key), rows), rows, key)
        later = replace(self, passed=engine.materialize(newer))
        kept = later.in_input_terms(id_, later.made[id_])
        if not kept or not all(map(kept.schema.find, key)):
            return newest
        return engine.union([newest, unmatched(engine, overtaken, kept, key)])

    @cached_property
    def _every(self) -> Frame:
        return self.neighbours or self.step.source(self.input_).read() or self.passed

    def _shared_key(self, rows: Frame) -> Sequence[str]:
        """The input's columns that make the output's key, unless no two of its rows can have the same."""
        id_ = self.outputs[0]
        key = self.step.lake.store(id_).primary_key
        if not key or not all(map(rows.schema.find, key)):
            sources = set().union(*(self.sources(id_).get(name.lower(), {None}) for name in key))
            key = sorted(filter(None, sources)) if sources and None not in sources else self.key(id_, rows)
        return () if self.unique and set(map(str.lower, self.unique)) <= set(map(str.lower, key)) else key

    def _newest(self, rows: Frame) -> Frame:
        """Leaves out a row if the input has a newer one of its key, which it would otherwise overwrite."""
        if not (key := self._shared_key(rows)):
            return rows
        source = self.step.source(self.input_)
        rows = self._not_older(rows, self._every, key)
        # A folder's newer row may have been cleared. In a table, a row whose value went down was updated.
        stored = self.stored(self.outputs[0]) if self.column and source.listing() is not None else None
        if stored and {self.column.lower(), *map(str.lower, key)} <= set(map(str.lower, shared_columns(rows, stored))):
            return self._not_older(rows, stored, key)
        return rows

    def _not_older(self, rows: Frame, others: Frame, key: Sequence[str]) -> Frame:
        """The rows for whose key `others` has no greater value. Null is below every value."""
        engine = self.engine
        value = trees.named(self.value or trees.column(self.column), _VALUE)
        left, right = (engine.select(one, exp.Star(), value.copy()) for one in (rows, others))
        own = trees.column(_VALUE, "rows")
        other = trees.column(_VALUE, "others")
        is_unset = trees.all_of([trees.is_null(own.copy()), trees.not_(trees.is_null(other.copy()))])
        is_older = trees.any_of([exp.LT(this=own, expression=other), is_unset])
        on = trees.all_of([trees.same_key(key, "rows", "others"), is_older])
        query = trees.join(trees.select(left, alias="rows"), "LEFT ANTI", right, "others", on)
        return only(engine, engine.derive(query, left, right), rows.schema.names)
