"""Applies the constraints and expectations of an action and of its data objects."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from millpond.actions.step import Step
from millpond.diagnostics import DataError, Diagnostic, ProjectError, errors_in
from millpond.engines import ColumnsUnknownError, Frame, trees
from millpond.model import Action, Unavailable
from millpond.quality.constraints import Constraint, any_broken, with_reasons
from millpond.quality.expectation import Expectation, Subject
from millpond.stores.store import Lake, Store

T = TypeVar("T")


def attempt(work: Callable[[], T], mistakes: list[Diagnostic]) -> T | None:
    """Calls `work` and adds its mistakes to the list, so that checking goes on.

    Gives None if it had any, or if it needs columns that are not known.
    """
    try:
        return work()
    except ColumnsUnknownError:
        return None
    except ProjectError as error:
        mistakes.extend(error.diagnostics)
        return None


@dataclass
class QualityChecks:
    """Runs the constraints and expectations for one execution of an action, and gathers what they find."""

    step: Step
    mistakes: list[Diagnostic]
    quarantine_rows: dict[str, Frame] = field(default_factory=dict)
    """By quarantine, the rows to write to it, with the reasons."""
    quarantined: dict[str, Frame] = field(default_factory=dict)
    """By checked data object, the rows that have been taken out, as they were read."""
    measures: dict[str, dict[str, Any]] = field(default_factory=dict)
    findings: list[Diagnostic] = field(default_factory=list)

    def quarantine(self, store: Store, frame: Frame, exempt: trees.Node | None = None) -> Frame:
        """Takes out the rows that break a constraint with a quarantine, and gives the others.

        Rows that meet `exempt` always stay. That condition refers to the frame as `new`.
        """
        engine = self.step.engine
        by_quarantine: dict[str, list[Constraint]] = {}
        for constraint in store.constraints:
            if constraint.quarantine_id in self.step.action.quarantine_ids:
                by_quarantine.setdefault(constraint.quarantine_id or "", []).append(constraint)
        every = [constraint for constraints in by_quarantine.values() for constraint in constraints]
        if not every or frame.known_schema is None:
            return frame
        if None in [attempt(partial(one.bad_rows, engine, frame), self.mistakes) for one in every]:
            return frame
        if self.step.context.phase == "Exec" and not self.mistakes:
            frame = engine.materialize(frame)

        def rows_where(condition: trees.Node) -> Frame:
            return engine.derive(trees.select(frame, alias="new", where=condition), frame)

        for id_, constraints in by_quarantine.items():
            self.quarantine_rows[id_] = with_reasons(engine, rows_where(any_broken(constraints, exempt)), constraints)
        self.quarantined[store.id] = rows_where(any_broken(every, exempt))
        return rows_where(trees.not_(any_broken(every, exempt)))

    def plan(self, store: Store, subject: Subject, expectations: Sequence[Expectation] = ()) -> None:
        """Plans the checks without reading data, and notes the mistakes in them."""
        for constraint in _failing_constraints(store):
            attempt(partial(constraint.bad_rows, subject.engine, subject.job), self.mistakes)
        names: set[str] = set()
        for expectation in (*store.expectations, *expectations):
            if not isinstance(expectation, Unavailable):
                attempt(partial(expectation.plan, subject), self.mistakes)
                if expectation.name in names:
                    message = f"'{store.id}' has two expectations named '{expectation.name}'"
                    self.mistakes.append(expectation.problem("name", message, "give each its own name"))
                names.add(expectation.name)

    def evaluate(self, store: Store, rows: Frame, subject: Subject, expectations: Sequence[Expectation] = ()) -> None:
        """Runs the constraints on `rows` and the expectations on `subject`, and notes findings and metrics."""
        for constraint in _failing_constraints(store):
            self.findings.extend(constraint.failures(subject.engine, rows, store.id, store.primary_key))
        for expectation in (*store.expectations, *expectations):
            metrics, finding = expectation.evaluate(subject)
            self.measures.setdefault(store.id, {}).update(metrics)
            if finding:
                self.findings.append(finding)

    def raise_failures(self) -> None:
        """Raises every failure at once."""
        if errors_in(self.findings):
            raise DataError(self.findings)


def _failing_constraints(store: Store) -> list[Constraint]:
    """The constraints that fail the action, as they have no quarantine."""
    return [constraint for constraint in store.constraints if not constraint.quarantine_id]


def quarantine_problems(lake: Lake, action: Action) -> Iterator[Diagnostic]:
    """Finds the mistakes in the choice of data objects as quarantines."""
    pipeline = lake.pipeline
    owners: dict[str, str] = {}
    for item in pipeline.checked_by(action):
        readers = [] if item.id in action.declared_outputs else pipeline.readers.get(item.id, [])
        for id_, origin in item.quarantines():
            if not isinstance(target := pipeline.data_objects.get(id_), Store):
                continue
            hint = "give these rows a data object of their own"
            if id_ in (*action.declared_outputs, *action.inputs) or owners.setdefault(id_, item.id) != item.id:
                yield Diagnostic(f"'{action.id}' uses '{id_}' for other rows too", origin, hint)
            elif not target.can("write rows") or target.quarantines():
                yield Diagnostic(f"'{id_}' cannot be a quarantine: it has to take any row", origin, hint)
            elif len(readers) > 1:
                message = f"each of the {len(readers)} actions that read '{item.id}' would quarantine the same rows"
                yield Diagnostic(message, origin, "copy it to a data object with this constraint, and read that")
