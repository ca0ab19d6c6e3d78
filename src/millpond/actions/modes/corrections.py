"""Finds rows that have changed in place since an append took them. To take them again would double them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from millpond.actions.keyed.keys import only
from millpond.actions.lake_action import LakeAction
from millpond.actions.modes.comparison import OutputComparison, count_distinct
from millpond.actions.modes.known_rows import KnownRows
from millpond.diagnostics import Diagnostic, Origin, RunError
from millpond.diagnostics.wording import counted
from millpond.engines import Frame
from millpond.sql import types as t
from millpond.stores.rows.difference import matched, unmatched
from millpond.stores.store import Lake, Store


@dataclass(frozen=True)
class Corrections:
    """Any difference from an output counts, unless the row is known to be unchanged."""

    suspects: OutputComparison
    known: KnownRows
    origin: Origin | None
    gained: int | None = None
    """If late rows are still among the suspects, how many more rows the cursor has passed than before."""
    is_first_check: bool = False
    """Whether nothing says that any row has changed since the last run."""

    def refuse(self) -> list[Diagnostic]:
        """Raises if an output has one of the rows in another state, or warns where the run may leave them out."""
        suspects = replace(self.suspects, are_corrected=True)
        beside = outputs_beside_an_append(suspects.step.lake, suspects.action)
        unknown = replace(suspects, passed=self.known.unknown(suspects))
        warnings = []
        for id_ in sorted(suspects.outputs, key=lambda id_: id_ not in beside):
            # Any other output than an append may need a known row again, as when an update is undone.
            if not (count := self._count(suspects if id_ in beside else unknown, id_)):
                continue
            changed = f"{counted(count, 'changed row')} of '{suspects.input_}'"
            if id_ in beside and not self.is_first_check:
                message = f"'{id_}' needs {changed} behind the cursor, which the append beside it cannot take"
                raise RunError(message, self.origin, own_action_hint(id_))
            if not (suspects.step.accepts_changes or self.is_first_check):
                message = f"'{id_}' is appended to, and an append cannot take {changed} behind the cursor"
                raise RunError(message, self.origin, self._hint(id_))
            message = f"left out {changed}, so '{id_}' stays as it was first loaded"
            warnings.append(Diagnostic(message, self.origin, severity="warning"))
        return warnings

    def _count(self, suspects: OutputComparison, output: str) -> int:
        engine = suspects.engine
        may_be_late = self.gained is not None
        if not engine.count(suspects.passed):
            return 0
        if not suspects.step.lake.store(output).can("read rows"):
            return 0 if may_be_late or self.is_first_check else engine.count(suspects.passed)
        if not (stored := suspects.stored(output)):
            return 0
        made = suspects.comparable(suspects.unexpired(output, suspects.made[output]), stored)
        if not (names := made.schema.names):
            return 0
        stored = only(engine, stored, names)
        differing = suspects.not_quarantined(unmatched(engine, made, stored, names))
        if not (identity := suspects.identity(output, made)):
            if self._may_hide_among_others(suspects, made):
                return engine.count(suspects.not_quarantined(made))
            return 0 if may_be_late else engine.count(differing)
        earlier = engine.materialize(matched(engine, stored, suspects.identities(output, made), identity))
        if may_be_late:
            differing = matched(engine, differing, earlier, identity)
        changed = [only(engine, differing, identity)]
        if self._has_transformers:  # They may now give fewer rows for one, or none.
            changed.append(only(engine, unmatched(engine, earlier, made, names), identity))
        return count_distinct(engine, engine.union(changed), identity)

    @property
    def _has_transformers(self) -> bool:
        return bool(getattr(self.suspects.action, "transformers", None))

    def _may_hide_among_others(self, suspects: OutputComparison, made: Frame) -> bool:
        """Where nothing is stored to know rows by, one that equals a changed row may be another's."""
        if self.is_first_check or made.schema.find(suspects.column):
            return False
        if self.gained is None:
            return True
        return bool(suspects.input_key) and suspects.engine.count(suspects.passed) > self.gained

    def _hint(self, output: str) -> str:
        reuse = " (if ids were used again, put a column in the key that tells new rows from old ones)"
        ways = [
            *(way + reuse for way in merging_hint(self.suspects.step.lake.store(output), self.suspects)),
            "to keep only what the source has now, run with --full-refresh --force",
            "to keep rows as they were first loaded, set ignoreCorrections = true on the executionMode",
        ]
        if self._has_transformers:
            ways.append("if only a lookup or an edit makes them differ, run with --accept-changes")
        return "; or, ".join(ways)


def merging_hint(store: Store, source: OutputComparison | None = None) -> list[str]:
    """The way out by a merge, if the store has it."""
    if not store.can("change rows"):
        return []
    key = "a primaryKey"
    if source and _has_versions(source):
        key += " that its rows do not repeat, such as the id and the time,"
    return [f"give '{store.id}' {key} and saveMode = Merge and run with --accept-changes"]


def _has_versions(comparison: OutputComparison) -> bool:
    """Whether an append may have a row several times, with other values of the column that grows."""
    column = comparison.passed.schema.find(comparison.column)
    if key := comparison.input_key:
        return comparison.column.lower() not in map(str.lower, key)
    return not column or column.type not in t.INTEGERS


def outputs_beside_an_append(lake: Lake, action: LakeAction) -> list[str]:
    """Those that could take a correction, but are given the same rows as an output that cannot."""
    others = [id_ for id_ in action.declared_outputs if not action.appends(lake.store(id_))]
    return others if len(others) < len(action.declared_outputs) else []


def check_ignoring(lake: Lake, action: LakeAction, origin: Origin | None) -> Iterator[Diagnostic]:
    """The mistakes of a mode that has `ignoreCorrections`."""
    for id_ in outputs_beside_an_append(lake, action):
        yield Diagnostic(f"'{id_}' is not appended to, and would miss corrections too", origin, own_action_hint(id_))


def own_action_hint(id_: str) -> str:
    return f"write '{id_}' in an action of its own"
