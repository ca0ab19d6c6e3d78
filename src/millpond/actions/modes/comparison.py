"""Puts what an action makes of some input rows beside what its outputs hold."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from millpond.actions.base import Runnable
from millpond.actions.keyed.keys import only
from millpond.actions.step import NOTHING, InputSubset, Step
from millpond.engines import Engine, Frame, trees
from millpond.sql import types as t
from millpond.stores import partitions as parts
from millpond.stores.columns.evolution import conform
from millpond.stores.rows.difference import minus, unmatched

_SAMPLE_ROWS = 100
_LEAST_DISTINCT_SHARE = 0.9


class Doubt(NamedTuple):
    """Why the late rows cannot be told, as the end of a sentence."""

    reason: str
    hint: str | None = None
    """A way out that only this doubt has."""


@dataclass(frozen=True)
class OutputComparison:
    """Compares what the action makes of the rows with what is stored, so that its transformers hide nothing."""

    step: Step
    action: Runnable
    column: str
    """The `compareCol`, or empty if no plain column grows."""
    passed: Frame
    """The input's rows that may have been loaded: all of them, or all that have certain values."""
    _: KW_ONLY
    end_of_chain: str | None = None
    """Compare the rows, as they are, with this data object."""
    trusts_keys: bool = True
    """False where a new row may have the key of an old one."""
    input_id: str | None = None
    """The input that the rows are of, unless that is the main one."""
    unique: Sequence[str] = ()
    """Columns that tell the rows of the input apart, where it can vouch for that."""
    ignored: Collection[str] = ()
    """Columns of the outputs, in lower case, that are not compared."""
    ignores_random: bool = False
    """Whether the same holds for those that get other values each time."""
    ignores_constants: bool = False
    """Likewise, those that use no column and so have one value in a run, such as its date."""
    are_corrected: bool = False
    """Whether these are just the rows that have changed, which may all have got the day's date for that reason."""

    @property
    def engine(self) -> Engine:
        return self.step.engine

    @property
    def input_(self) -> str:
        return self.input_id or self.action.main_input(self.step.lake)

    @property
    def input_key(self) -> Sequence[str]:
        return self.unique or self.step.lake.store(self.input_).primary_key

    @cached_property
    def outputs(self) -> list[str]:
        declared = list(self.action.declared_outputs)
        return [self.end_of_chain] if self.end_of_chain else [o for o in declared if o in self.step.outputs] or declared

    def stored(self, id_: str) -> Frame | None:
        """The rows that an output was given. One that another tool has deleted or updated since is not late."""
        contents = self.step.lake.open(id_)
        if not (contents.store.can("read rows") and contents.exists) or not (rows := contents.read()):
            return None
        removed = [unmatched(self.engine, one, rows, rows.schema.names) for one in contents.removed_by_others()]
        return self.engine.union([rows, *removed]) if removed else rows

    def key(self, id_: str, *frames: Frame) -> Sequence[str]:
        """The primary key of an output, or else the input's by any name, if all these frames have it."""
        if not self.trusts_keys:
            return ()
        keys = (*(self.step.lake.store(one).primary_key for one in (id_, self.input_)), self.unique)
        candidates = chain(keys, (self._renamed(id_, key) for key in keys[1:] if key))
        return next((one for one in candidates if one and all(f.schema.find(n) for f in frames for n in one)), ())

    def _renamed(self, id_: str, key: Sequence[str]) -> list[str]:
        """What the transformers call these columns of the input. Empty unless they pass on all of them."""
        names = [next(self.copies(id_, name), "") for name in key]
        return names if all(names) else []

    def identity(self, id_: str, made: Frame) -> list[str]:
        """The key of these rows and, if they have it by any name, the column that grows. Empty if they have no key."""
        if not (key := list(self.key(id_, made))):
            return []
        names = chain([self.column], self.copies(id_, self.column)) if self.column else ()
        return [*{name.lower(): name for name in (*key, *islice(filter(made.schema.find, names), 1))}.values()]

    def in_input_terms(self, id_: str, rows: Frame) -> Frame | None:
        """Those columns of an output's rows that are copies of the input's, in its names and types."""
        values = []
        for name, type_ in self.passed.schema:
            if copy := next(filter(rows.schema.find, self.copies(id_, name)), None):
                values.append(trees.named(trees.cast(trees.column(copy), type_), name))
        return self.engine.select(rows, *values) if values else None

    def stores_any(self, columns: Collection[str]) -> bool:
        """Whether an output has a column that may be computed from one of these of the input, in lower case."""
        for id_ in self.outputs:
            if stored := self.stored(id_):
                sources = (found for name, found in self.sources(id_).items() if stored.schema.find(name))
                if not all(found.isdisjoint(columns) for found in sources):
                    return True
        return False

    def identities(self, id_: str, made: Frame) -> Frame:
        """The `identity` of each row, also of those that the transformers leave out, if the input has its columns."""
        values = []
        for name, type_ in filter(None, map(made.schema.find, identity := self.identity(id_, made))):
            if source := next((one for one in self.passed.schema.names if name.lower() in self.copies(id_, one)), None):
                values.append(trees.named(trees.cast(trees.column(source), type_), name))
        return self.engine.select(self.passed, *values) if len(values) == len(identity) else made

    def copies(self, id_: str, column: str) -> Iterator[str]:
        """The columns that the transformers make for an output with just the values of a column of the input."""
        made = self.made[id_]
        for name, sources in self.sources(id_).items():
            if sources == {column.lower()}:
                own, given = _as_text(self.engine, made, name), _as_text(self.engine, self.passed, column)
                if not self.engine.count(unmatched(self.engine, own, given, own.schema.names)):
                    yield name

    def sources(self, id_: str) -> Mapping[str, set[str | None]]:
        """As `Frame.sources_in` gives them for an output. After Python code, only the names can tell."""
        made = self.made[id_]
        names = map(str.lower, made.schema.names)
        return made.sources_in(self.passed) or {
            name: {name if self.passed.schema.find(name) else None} for name in names
        }

    @cached_property
    def made(self) -> Mapping[str, Frame]:
        """By output, what the transformers make of all the rows."""
        return self.transformed(self.passed)

    @cached_property
    def _unsteady(self) -> set[str]:
        found = self._random_columns() if self.ignores_random else set()
        for id_ in self.outputs if self.ignores_constants else ():
            found |= {name for name, sources in self.sources(id_).items() if not sources}
        return found

    def transformed(self, rows: Frame) -> Mapping[str, Frame]:
        if self.end_of_chain:
            return {self.end_of_chain: rows}
        mode = self.action.mode
        subsets = dict.fromkeys(mode.increments(self.step, self.action) if mode else (), NOTHING)
        step = replace(self.step, subsets=subsets | {self.input_: InputSubset(rows=rows)}, is_increment=True)
        return self.action.plan(step, self.action.read_inputs(step) or {})

    def not_quarantined(self, rows: Frame) -> Frame:
        for held in filter(None, map(self.stored, self.action.quarantine_ids)):
            if shared := shared_columns(rows, held):
                rows = minus(self.engine, rows, held, shared)
        return rows

    def comparable(self, made: Frame, stored: Frame) -> Frame:
        """In the stored types, and without the columns that differ from run to run or with a file's name."""
        engine = self.engine
        file_column = getattr(self.step.lake.store(self.input_), "filename_column", None) or ""
        unlike = {*self.ignored, *self._unsteady, file_column.lower(), *made.columns_from_file_metadata()}
        made = engine.materialize(made)
        fields = [one for one in map(stored.schema.find, made.schema.names) if one]
        if self.end_of_chain:
            fields = [one for one in fields if one.name.lower() in map(str.lower, shared_columns(made, stored))]
        fields = [one for one in fields if one.name.lower() not in unlike and not self._is_stamp(made, one)]
        if not fields:
            return engine.empty(t.Schema(()))
        schema = t.Schema(tuple(fields))
        return conform(engine, only(engine, made, schema.names), schema)

    def _is_stamp(self, made: Frame, field: t.Field) -> bool:
        """Whether the transformers have added this column, and given it the run's time or id in every row."""
        if self.passed.schema.find(field.name):
            return False
        value = trees.column(field.name)
        now = trees.literal(self.step.lake.now)
        stamps = [trees.cast(now, t.TIMESTAMP)]
        if not self.are_corrected:
            stamps += [trees.cast(now.copy(), t.DATE), trees.literal(str(self.step.context.run_id))]
        if field.type not in (*t.DATETIMES, t.STRING) and "run" not in field.name.lower():
            return False
        text = trees.cast(value, t.STRING)
        is_stamp = trees.any_of(trees.same(text.copy(), trees.cast(stamp, t.STRING)) for stamp in stamps)
        return not self.engine.count(self.engine.select(made, where=trees.not_(is_stamp)))

    def unexpired(self, id_: str, made: Frame) -> Frame:
        """What housekeeping has taken out of a partition is not missing."""
        contents = self.step.lake.open(id_)
        gone = [*contents.expired(), *contents.archived()] if contents.exists else []
        if not gone or not all(map(made.schema.find, contents.store.partition_columns)):
            return made
        return self.engine.select(made, where=trees.not_(parts.condition(gone, contents.typing(made.schema))))

    def is_stamped(self, made: Frame) -> bool:
        """Whether the transformers have given these rows the run's time or id."""
        return any(self._is_stamp(made, field) for field in made.schema.fields)

    def labels(self, made: Frame) -> list[str]:
        """The columns that the transformers add with one value for all rows, such as a formatted date."""
        added = (name for name in made.schema.names if not self.passed.schema.find(name))
        return [name for name in added if count_distinct(self.engine, made, [name]) == 1]

    def _random_columns(self) -> set[str]:
        """The columns, in lower case, that get other values each time that the same rows are transformed."""
        engine = self.engine
        sample = self.passed
        if not engine.with_files(sample):  # The transformers may ask for a row's file, which a sample has lost.
            sample = engine.materialize(engine.derive(trees.select(sample).limit(_SAMPLE_ROWS, copy=False), sample))
        first, second = self.transformed(sample), self.transformed(sample)
        found = set()
        for id_ in self.outputs:
            if added := [name for name in first[id_].schema.names if not self.passed.schema.find(name)]:
                one, other = (engine.cache(only(engine, made[id_], added)) for made in (first, second))
                found |= {name.lower() for name in added if engine.count(unmatched(engine, one, other, [name]))}
        return found


def _as_text(engine: Engine, rows: Frame, column: str) -> Frame:
    return engine.select(rows, trees.named(trees.cast(trees.column(column), t.STRING), "text"))


def shared_columns(rows: Frame, others: Frame) -> list[str]:
    return [name for name, type_ in rows.schema if (other := others.schema.find(name)) and other.type == type_]


def repeats_often(engine: Engine, rows: Frame, columns: Sequence[str]) -> bool:
    """Whether so many rows share these columns with another that it cannot be a slip."""
    return count_distinct(engine, rows, columns) < _LEAST_DISTINCT_SHARE * engine.count(rows)


def has_repeats(engine: Engine, rows: Frame, columns: Sequence[str]) -> bool:
    return count_distinct(engine, rows, columns) < engine.count(rows)


def count_distinct(engine: Engine, rows: Frame, columns: Sequence[str]) -> int:
    fields = filter(None, map(rows.schema.find, dict.fromkeys(map(str.lower, columns))))
    values = (trees.named(trees.comparable(trees.column(name), type_), name) for name, type_ in fields)
    return engine.count(engine.derive(trees.select(rows, *values).distinct(copy=False), rows))
