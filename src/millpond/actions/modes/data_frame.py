"""Reads the rows beyond the highest value of a column."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple

from sqlglot import exp

from millpond.actions.base import Runnable
from millpond.actions.conditions import Condition, is_true
from millpond.actions.context import partition_list
from millpond.actions.lake_action import LakeAction
from millpond.actions.modes.base import Choice, Comparing, ExecutionMode, Position, overwritten_partitions
from millpond.actions.modes.comparison import Doubt
from millpond.actions.modes.corrections import Corrections, check_ignoring, merging_hint
from millpond.actions.modes.first_load import FirstLoad
from millpond.actions.modes.known_rows import KnownRows, row_digest
from millpond.actions.modes.late_rows import LateRows
from millpond.actions.modes.shrinking import shrunk_partitions, with_shrunk_partitions
from millpond.actions.step import InputSubset, Step, restricted
from millpond.diagnostics import Diagnostic, ProjectError, RunError, suggest
from millpond.engines import Frame, trees
from millpond.sql import types as t
from millpond.stores import partitions as parts
from millpond.stores.rows.difference import minus
from millpond.stores.selection import EVERYTHING, PartitionValues, Selection
from millpond.stores.store import Contents
from millpond.stores.tracking.increments import FileUse
from millpond.stores.tracking.restoring import PastIsGoneError

_SORTABLE = (*t.INTEGERS, t.FLOAT, t.DOUBLE, t.STRING, *t.DATETIMES, t.UNKNOWN)
_PARSERS: Mapping[str, Any] = {
    **{"datetime": datetime.fromisoformat, "date": date.fromisoformat, "Decimal": Decimal},
    **{"int": int, "float": float, "str": str},
}


class _Arrivals(NamedTuple):
    """What an input itself can tell of the rows that were written since a cursor."""

    is_known: bool = False
    rows: Frame | None = None
    place: Any = None
    """The input's own cursor, for the next time."""


class DataFrameIncrementalMode(Comparing, ExecutionMode):
    """Reads the rows of the main input whose `compareCol` is above the highest so far, and rows that came late."""

    finds_work: ClassVar[bool] = True
    starts_from_output: ClassVar[bool] = True

    ignored_settings = "ignore_corrections load_missing_rows"

    compare_col: str
    """A column that grows, such as an id or the time of the last change."""
    apply_condition: Condition | None = None
    """Read everything unless this holds. It sees the run, `givenPartitionValues` and `isStartNode`."""
    ignore_corrections: bool = False
    """Let an append keep a row as it was loaded, and not stop, when it changes under the same key and `compareCol`."""
    load_missing_rows: bool = False
    """Let the first run of an append load the rows that the output lacks between its lowest and highest value."""

    @property
    def cursor_kind(self) -> str:
        return self.compare_col.lower()

    @property
    def goes_by_versions(self) -> bool:
        return self.apply_condition is None and self.end_of_chain is None

    def increments(self, step: Step, action: LakeAction) -> list[str]:
        return [action.main_input(step.lake)]

    def check(self, step: Step, action: LakeAction) -> Iterator[Diagnostic]:
        yield from filter(None, [self.unknown_alternative(step)])
        if self.ignore_corrections:
            yield from check_ignoring(step.lake, action, self.origin_of("ignore_corrections"))
        if action.needs_of_inputs != "read rows":
            yield Diagnostic(f"a {action.type} reads no rows", self.origin, "use a DataObjectStateIncrementalMode")
        self._applies(step, Position())

    def check_columns(self, id_: str, schema: t.Schema) -> None:
        self._column(id_, schema)

    def cursor_without(
        self, step: Step, action: LakeAction, cursor: Mapping[str, Any], values: Sequence[PartitionValues]
    ) -> dict[str, Any]:
        """There is one highest value for all partitions, so some are rebuilt up to it."""
        return dict(cursor) if values else {}

    def choose(self, step: Step, action: LakeAction, position: Position) -> Choice:
        if not self._applies(step, position):
            return Choice(step)
        id_ = action.main_input(step.lake)
        engine = step.engine
        source = step.source(id_)
        if not source.exists and id_ in step.lake.pipeline.writers:
            return Choice(None)
        step.lake.require(source)
        if position.rebuilds and step.partition_values:
            return self._rebuilding_partitions(step, action, position)
        step = replace(step, partition_values=())
        key = f"{self.cursor_kind}/{id_}"
        cursor = position.cursor.get(key)
        cursors = dict(position.cursor)
        choice = Choice(None, cursors)
        overwrites = overwritten_partitions(step, action) and not self.end_of_chain
        shrunk = shrunk_partitions(step, action, id_, choice) if overwrites else []
        arrivals = _arrivals(source, cursor, choice)
        if cursor and arrivals.is_known and not (arrivals.rows or shrunk or self.end_of_chain):
            cursors[key] = {**cursor, "place": arrivals.place}
            return choice
        if not (rows := step.lake.read(source)):
            return choice

        high = _high(cursor) if cursor and not self.end_of_chain else self._highest_stored(step, action, position)
        has_started = high is not None or bool(cursor and not self.end_of_chain)
        is_fresh = self._above(high) if has_started else exp.true()
        reached, fresh, gained, is_as_before = self._survey(source, rows, cursor, is_fresh, arrivals)
        pieces = [engine.select(rows, where=is_fresh.copy())] if fresh else []
        late = None
        known = KnownRows(step, id_, cursor)
        if cursor and has_started and not is_as_before:
            suspects = self._suspects(step, action, rows, trees.not_(is_fresh), arrivals, gained)
            late = suspects and self._late(suspects, known, choice, has_digest="digest" in cursor)
        elif not cursor and has_started and not self.end_of_chain:
            assert isinstance(action, Runnable)
            first = FirstLoad(step, action, id_, position, choice, self.origin)
            late = first.gaps(
                self.compare_col, engine.select(rows, where=trees.not_(is_fresh)), fills=self.load_missing_rows
            )
        pieces += [late] if late else []
        if high is not None and not fresh:
            reached |= {"type": _kind(high), "high": str(high)}
        if reached["digest"] and action.appends_any(step.lake) and not self.end_of_chain:
            reached = _with_known_rows(known, cursor, reached, rows, arrivals)
        # A stage is overwritten, so its late rows are looked for until the end of the chain has them.
        cursors[key] = cursor if late and self.end_of_chain else reached
        if pieces or shrunk:
            new = engine.union(pieces) if pieces else engine.empty(rows.schema)
            step = replace(step, subsets={id_: InputSubset(rows=new)}, is_increment=True)
            choice.step = step if self.end_of_chain else with_shrunk_partitions(step, action, shrunk)
        return choice

    def _survey(
        self, source: Contents, rows: Frame, cursor: Any, is_fresh: trees.Node, arrivals: _Arrivals
    ) -> tuple[dict[str, Any], int, int, bool]:
        """Gives the next cursor, the number of fresh rows, how many more the cursor has passed, and if none differ."""
        engine = source.lake.engine
        column = trees.column(self._column(source.store.id, rows.schema).name)
        is_passed = trees.not_(self._above(_high(cursor))) if cursor else exp.false()
        # A folder's new file may hold old rows again. A table that has increments needs no digest.
        has_digest = arrivals.place is None or source.listing() is not None
        digest = _row_digest(source, rows.schema) if has_digest else trees.literal(0)
        is_tied = trees.same(column.copy(), trees.literal(_high(cursor))) if cursor else exp.false()
        measures = [trees.call("max", column), trees.count_all()]
        measures += [trees.call("count_if", one.copy()) for one in (is_fresh, is_passed, is_tied)]
        measures += [trees.call("sum", one) for one in (digest, trees.when(is_passed, digest.copy()))]
        [(top, *counts)] = engine.rows(engine.select(rows, *measures))
        total, fresh, passed, tied, whole_digest, passed_digest = (int(count or 0) for count in counts)
        reached = {
            "type": "str" if top is None else _kind(top),
            "high": None if top is None else str(top),
            "rows": total,
            "digest": f"{whole_digest:x}" if has_digest else None,
            "place": arrivals.place,
        }
        if not cursor:
            return reached, fresh, 0, False
        counted_ties = "digest" not in cursor and source.store.location(source.lake) is None  # As release 0.1.0 did.
        gained = (tied if counted_ties else passed) - cursor["rows"]
        is_as_before = not passed or (not gained and cursor.get("digest") == f"{passed_digest:x}")
        return reached, fresh, gained, is_as_before

    def _suspects(
        self, step: Step, action: LakeAction, rows: Frame, is_passed: trees.Node, arrivals: _Arrivals, gained: int
    ) -> LateRows | None:
        """The rows that are not above the cursor, unless the input knows that none of them was written since."""
        assert isinstance(action, Runnable)
        engine = step.engine
        arrived = arrivals.rows and engine.materialize(engine.select(arrivals.rows, where=is_passed.copy()))
        if arrivals.is_known and not (arrived and engine.count(arrived)):
            return None
        return LateRows(
            step,
            action,
            self.compare_col,
            engine.select(rows, where=is_passed.copy()),
            arrived,
            gained,
            end_of_chain=self.end_of_chain,
            ignores_random=True,
            ignores_constants=True,
        )

    def _late(self, suspects: LateRows, known: KnownRows, choice: Choice, *, has_digest: bool) -> Frame | None:
        """Those that have not been loaded. Raises if they cannot be told. Release 0.1.0 kept a count and no digest."""
        step, action = suspects.step, suspects.action
        engine = step.engine
        # That release passed over corrections, so its outputs may differ in many rows.
        seeks_corrections = has_digest and not (self.ignore_corrections or self.end_of_chain)
        if seeks_corrections and action.appends_any(step.lake):
            written = replace(suspects, passed=suspects.arrived or suspects.passed)
            choice.warnings += Corrections(written, known, self.origin, suspects.gained).refuse()
        found = suspects.find(known)
        if not isinstance(found, Doubt):
            return found if found and engine.count(found := engine.materialize(found)) else None
        if not has_digest and (suspects.gained or 0) <= 0:
            return None
        output = action.main_output(step.lake)
        message = (
            f"'{action.main_input(step.lake)}' has rows that are not loaded and whose '{self.compare_col}'"
            f" has been passed, but {found.reason}"
        )
        if self.end_of_chain:
            hint = f"give '{self.end_of_chain}' a primaryKey; to go on without those rows, delete '{output}'"
            raise RunError(message, self.origin, hint)
        if step.accepts_changes:
            choice.warnings.append(Diagnostic(f"{message}; they count as loaded", self.origin, severity="warning"))
            return None
        ways = [found.hint] if found.hint else merging_hint(step.lake.store(output), suspects)
        ways += [f"rebuild '{output}' with --full-refresh", "to go on without those rows, run with --accept-changes"]
        raise RunError(message, self.origin, "; or, ".join(ways))

    def _rebuilding_partitions(self, step: Step, action: LakeAction, position: Position) -> Choice:
        """Reads what the asked partitions had given up to the cursor, which stays. The next run brings the rest."""
        id_ = action.main_input(step.lake)
        engine = step.engine
        source = step.source(id_)
        choice = Choice(step, dict(position.cursor))
        if not action.appends_any(step.lake) or not (rows := step.lake.read(source)):
            return choice
        cursor = position.cursor.get(f"{self.cursor_kind}/{id_}")
        high = _high(cursor) if cursor else self._highest_stored(step, action, replace(position, rebuilds=False))
        is_passed = trees.not_(self._above(high))
        passed = engine.select(rows, where=is_passed.copy())
        if arrived := _arrivals(source, cursor, choice).rows:
            passed = minus(engine, passed, engine.select(arrived, where=is_passed))
        if values := restricted(step.partition_values, source.store.partition_columns):
            passed = engine.select(passed, where=parts.condition(values, source.typing(rows.schema)))
        choice.step = replace(step, subsets={id_: InputSubset(Selection(values), passed)})
        return choice

    def _applies(self, step: Step, position: Position) -> bool:
        fields = {
            "givenPartitionValues": partition_list(step.partition_values),
            "isStartNode": trees.literal(position.is_start),
        }
        return not self.apply_condition or is_true(step, self.apply_condition.text_of("expression"), fields)

    def _above(self, high: Any) -> trees.Node:
        """Never null. Every value is above a cursor that has seen none."""
        column = trees.column(self.compare_col)
        if high is None:
            return trees.not_(trees.is_null(column))
        return trees.same(exp.Paren(this=exp.GT(this=column, expression=trees.literal(high))), exp.true())

    def _column(self, id_: str, schema: t.Schema) -> t.Field:
        origin = self.origin_of("compare_col")
        if not (field := schema.find(self.compare_col)):
            hint = suggest(self.compare_col, schema.names, listing="the columns are")
            raise ProjectError(f"'{id_}' has no column '{self.compare_col}'", origin, hint)
        if field.type not in _SORTABLE and not isinstance(field.type, t.DecimalType):
            raise ProjectError(f"column '{field.name}' is {field.type}, which has no useful order", origin)
        return field

    def _highest_stored(self, step: Step, action: LakeAction, position: Position) -> Any:
        """Where there is no cursor: the output was filled by other means, or stands in for the end of a chain."""
        id_ = self.compared(step, action)
        input_ = action.main_input(step.lake)
        if position.rebuilds or not (self.alternative_output_id or id_ in step.outputs):
            return None
        contents = step.lake.open(id_)
        if not (contents.store.can("read rows") and contents.exists) or not (rows := contents.read()):
            return None
        stored = self._column(id_, rows.schema)
        schema = step.source(input_).columns()
        given = self._column(input_, schema).type if schema else t.UNKNOWN
        if given != t.UNKNOWN and (given == t.STRING) != (stored.type == t.STRING):
            message = f"column '{stored.name}' is {given} in '{input_}', but {stored.type} in '{id_}'"
            raise ProjectError(message, self.origin_of("compare_col"), "declare the same type in both schemas")
        return step.engine.rows(step.engine.select(rows, trees.call("max", trees.column(stored.name))))[0][0]


def _arrivals(source: Contents, cursor: Any, choice: Choice) -> _Arrivals:
    place = cursor and cursor.get("place")
    is_known = place is not None
    if files := source.new_files(place, EVERYTHING, FileUse()):
        choice.confirm.append(files.confirm)
        rows = (files.added_rows() or source.read(Selection(files=files.new))) if is_known and files.new else None
        return _Arrivals(is_known, rows, files.cursor())
    if not source.has_partition_cursors:  # The increments of a database go by a growing value themselves.
        return _Arrivals()
    try:
        found = source.increment(place)
    except PastIsGoneError:
        return _arrivals(source, None, choice)
    if not found:
        return _Arrivals(is_known, None, place)
    return _Arrivals(is_known, found.rows if is_known else None, found.cursor)


def _with_known_rows(
    known: KnownRows, cursor: Any, reached: dict[str, Any], rows: Frame, arrivals: _Arrivals
) -> dict[str, Any]:
    """Once the run has published, all of these rows have been dealt with."""
    if cursor and "known" in cursor and cursor["digest"] == reached["digest"]:
        return {**reached, "known": cursor["known"]}
    if arrivals.rows and known.is_exact(rows.schema):
        known.learn(arrivals.rows)
    else:
        known.learn_all(rows)
    return known.noted_in(reached)


def _row_digest(source: Contents, schema: t.Schema) -> trees.Node:
    """A number for each row, whose sum does not depend on the order of the rows, or on the names of their files."""
    digest = row_digest(schema, schema.names, getattr(source.store, "filename_column", None))
    return trees.cast(digest, t.DecimalType(28, 0))


def _high(cursor: Mapping[str, Any]) -> Any:
    return None if cursor["high"] is None else _PARSERS[cursor["type"]](cursor["high"])


def _kind(value: Any) -> str:
    return next(kind.__name__ for kind in type(value).__mro__ if kind.__name__ in _PARSERS)
