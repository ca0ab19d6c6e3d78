"""Compares the first load of a cursor with the rows that an appended output was given by other means."""

from __future__ import annotations

from dataclasses import dataclass, replace

from sqlglot import exp

from millpond.actions.base import Runnable
from millpond.actions.modes.base import Choice, Position
from millpond.actions.modes.comparison import Doubt, has_repeats
from millpond.actions.modes.late_rows import LateRows
from millpond.actions.step import NOTHING, InputSubset, Step
from millpond.diagnostics import Diagnostic, Origin, RunError
from millpond.diagnostics.wording import counted
from millpond.engines import Frame, trees
from millpond.stores import partitions as parts
from millpond.stores.rows.difference import matched, minus
from millpond.stores.selection import Selection


@dataclass(frozen=True)
class FirstLoad:
    """One input of an action that has no cursor yet."""

    step: Step
    action: Runnable
    id_: str
    position: Position
    choice: Choice
    origin: Origin | None

    def without_stored(self, subset: InputSubset) -> InputSubset:
        """Leaves out what another tool has loaded. Raises if equal rows may as well be chance."""
        source = self.step.source(self.id_)
        outputs = [id_ for id_ in self._filled_outputs() if not self.step.lake.open(id_).marks()]
        if outputs:
            self._refuse_narrowing(outputs[0])
        if not outputs or subset is NOTHING or not (rows := subset.rows or source.read(subset.selection)):
            return subset
        output = outputs[0]
        late = self._late(self._growing_column(rows), rows)
        if not (stored := late.stored(output)):
            return subset
        found = self._lacking(late, output, stored)
        if found is rows:
            return subset
        return InputSubset(subset.selection, found) if found else NOTHING

    def _growing_column(self, rows: Frame) -> str:
        name = getattr(self.step.lake.store(self.id_), "incremental_output_expr", None) or ""
        return name if rows.schema.find(name) else ""

    def _refuse_narrowing(self, output: str) -> None:
        """Later runs go by the cursor alone, and would take the stored rows of other partitions for new ones."""
        source = self.step.source(self.id_)
        asked = self.step.selection(self.id_).partitions
        if not asked or not (source.has_partition_cursors or source.listing() is not None):
            return
        is_asked = parts.matcher(asked, source.typing())
        others = [values for values in source.partitions() if not is_asked(values)]
        if not others or not (rows := source.read(Selection(others))):
            return
        trial = replace(self, step=replace(self.step, accepts_changes=True, partition_values=()), choice=Choice(None))
        late = trial._late(self._growing_column(rows), rows)
        if (stored := late.stored(output)) and trial._lacking(late, output, stored) is not rows:
            message = f"'{output}' was filled by other means, and has rows of other partitions of '{self.id_}' already"
            raise RunError(message, self.origin, "run once without partition values, so that all are compared")

    def _lacking(self, late: LateRows, output: str, stored: Frame) -> Frame | None:
        """The input rows to load."""
        engine = self.step.engine
        whole = engine.materialize(late.made[output])
        made = late.comparable(whole, stored)
        if not made.schema.fields:
            return late.passed
        others = engine.materialize(minus(engine, made, stored, made.schema.names))
        is_relabelled = False
        if engine.count(others) == engine.count(made) and (labels := late.labels(made)):
            # They may say when the rows were loaded, or else that these are other rows.
            late = replace(late, ignored={*late.ignored, *map(str.lower, labels)})
            if not (made := late.comparable(whole, stored)).schema.fields:
                return late.passed
            others = engine.materialize(minus(engine, made, stored, made.schema.names))
            is_relabelled = True
        equal = engine.count(made) - engine.count(others)
        key = late.key(output, made)
        identity = [*key, late.column] if made.schema.find(late.column) else key
        # An input's key says nothing of rows that have come from elsewhere.
        is_keyed = bool(key) and bool(equal or self.step.lake.store(output).primary_key)
        is_keyed = is_keyed and not any(has_repeats(engine, one, identity) for one in (made, stored))
        conflicts = engine.count(matched(engine, others, stored, identity)) if is_keyed else 0
        if not (equal or conflicts):
            return late.passed
        is_snapshot = is_relabelled or (self.step.source(self.id_).listing() is not None and late.is_stamped(whole))
        is_contained = equal in (engine.count(made), engine.count(stored))
        is_sure = not conflicts and not is_snapshot and (is_keyed or is_contained)
        lacking = replace(late, trusts_keys=is_keyed).find()
        found = (
            f"'{output}' was filled by other means, and has {counted(equal + conflicts, 'row')} of '{self.id_}' already"
        )
        if not self.step.accepts_changes and (isinstance(lacking, Doubt) or not is_sure):
            raise self._refusal(found + (f", {conflicts:,} with other values" if conflicts else ""), lacking)
        if isinstance(lacking, Doubt):
            self._warn(f"{found}; all count as loaded, as {lacking.reason}")
            return None
        self._warn(f"{found}, so it gets only the others")
        return lacking

    def _refusal(self, found: str, lacking: Frame | Doubt | None) -> RunError:
        accepted = "count all present input as loaded" if isinstance(lacking, Doubt) else "load only the others"
        hint = (
            f"to {accepted}, run with --accept-changes; to keep only what the input has now, run with --full-refresh"
            " --force; to append all, run once without the executionMode, and then with it and --accept-changes"
        )
        return RunError(found, self.origin, hint)

    def gaps(self, column: str, passed: Frame, *, fills: bool) -> Frame | None:
        """For the rows that are not above the output's highest value: with `fills` those that it lacks, or raises.

        A row below its lowest value has expired or was never wanted. One in between was missed, or deleted on purpose.
        """
        engine = self.step.engine
        output = self.action.main_output(self.step.lake)
        late = self._late(column, passed)
        if output not in self._filled_outputs() or not engine.count(passed) or not (stored := late.stored(output)):
            return None
        made = late.comparable(late.unexpired(output, late.transformed(passed)[output]), stored)
        if not made.schema.find(column):
            return None
        missing = engine.materialize(minus(engine, late.not_quarantined(made), stored, [column]))
        [(lowest,)] = engine.rows(engine.select(stored, trees.call("min", trees.column(column))))
        is_older = trees.is_true(exp.LT(this=trees.column(column), expression=trees.literal(lowest)))
        inside = engine.select(missing, where=trees.not_(is_older))
        count = engine.count(inside)
        if older := engine.count(missing) - count:
            self._warn(f"'{output}' does not get {counted(older, 'row')} of '{self.id_}' below its lowest '{column}'")
        if not count:
            return None
        found = f"'{output}' lacks {counted(count, 'row')} of '{self.id_}' whose '{column}' is not above its highest"
        ways = "to go on without them, run with --accept-changes"
        if fills:
            lacking = replace(late, passed=matched(engine, passed, inside, [column])).find()
            if isinstance(lacking, Frame):
                return lacking
            ways += "; to keep only what the input has now, run with --full-refresh --force"
            found += ", and its transformers hide which those are"
        else:
            ways += "; to load them, set loadMissingRows = true on the executionMode"
        if not self.step.accepts_changes:
            raise RunError(found, self.origin, ways)
        self._warn(found)
        return None

    def _filled_outputs(self) -> list[str]:
        action = self.action
        if self.position.rebuilds or action.recursive_inputs or action.needs_of_inputs != "read rows":
            return []
        stores = (self.step.lake.store(id_) for id_ in action.declared_outputs if id_ in self.step.outputs)
        appended = (self.step.lake.open(one.id) for one in stores if action.appends(one) and one.can("read rows"))
        return [one.store.id for one in appended if one.exists and not one.is_empty()]

    def _late(self, column: str, rows: Frame) -> LateRows:
        return LateRows(
            self.step, self.action, column, rows, None, None, has_updates=False, input_id=self.id_, ignores_random=True
        )

    def _warn(self, message: str) -> None:
        self.choice.warnings.append(Diagnostic(message, self.origin, severity="warning"))
