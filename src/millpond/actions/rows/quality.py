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
from millpond.stores.lake import Lake
from millpond.stores.store import Store

T = TypeVar("T")


def attempt(work: Callable[[], T], mistakes: list[Diagnostic]) -> T | None:
    """None if the work needs columns that are not known, or has mistakes, which are noted so that checking goes on."""
    try:
        return work()
    except ColumnsUnknownError:
        return None
    except ProjectError as error:
        mistakes.extend(error.diagnostics)
        return None


@dataclass
class Inspection:
    """One action's turn. While checking, everything is planned and nothing is evaluated."""

    step: Step
    mistakes: list[Diagnostic]
    set_aside: dict[str, Frame] = field(default_factory=dict)
    """By quarantine, the rows for it."""
    held: list[Frame] = field(default_factory=list)
    """The rows that have been taken out."""
    measures: dict[str, dict[str, Any]] = field(default_factory=dict)
    findings: list[Diagnostic] = field(default_factory=list)

    def sift(self, store: Store, frame: Frame, exempt: trees.Node | None = None) -> Frame:
        """The rows that need no quarantine. `exempt` tells rows that only announce a deletion, and names them `new`."""
        engine, by_quarantine = self.step.engine, dict[str, list[Constraint]]()
        for constraint in store.constraints:
            if constraint.quarantine_id in self.step.action.quarantine_ids:
                by_quarantine.setdefault(constraint.quarantine_id or "", []).append(constraint)
        every = [constraint for constraints in by_quarantine.values() for constraint in constraints]
        if not every or frame.known_schema is None:
            return frame
        if None in [attempt(partial(one.bad_rows, engine, frame), self.mistakes) for one in every]:
            return frame
        frame = frame if self.step.context.phase == "Init" or self.mistakes else engine.settle(frame)

        def those(condition: trees.Node) -> Frame:
            return engine.derive(trees.select(frame, alias="new", where=condition), frame)

        for id_, constraints in by_quarantine.items():
            self.set_aside[id_] = with_reasons(engine, those(any_broken(constraints, exempt)), constraints)
        self.held.append(those(any_broken(every, exempt)))
        return those(trees.not_(any_broken(every, exempt)))

    def rehearse(self, store: Store, subject: Subject, expectations: Sequence[Expectation] = ()) -> None:
        """Notes the mistakes in what `judge` will evaluate."""
        for constraint in _strict(store):
            attempt(partial(constraint.bad_rows, subject.engine, subject.job), self.mistakes)
        names: set[str] = set()
        for expectation in (*store.expectations, *expectations):
            if not isinstance(expectation, Unavailable):
                attempt(partial(expectation.plan, subject), self.mistakes)
                if expectation.name in names:
                    message = f"'{store.id}' has two expectations named '{expectation.name}'"
                    self.mistakes.append(expectation.problem("name", message, "give each its own name"))
                names.add(expectation.name)

    def judge(self, store: Store, rows: Frame, subject: Subject, expectations: Sequence[Expectation] = ()) -> None:
        for constraint in _strict(store):
            self.findings.extend(constraint.failures(subject.engine, rows, store.id, store.primary_key))
        for expectation in (*store.expectations, *expectations):
            metrics, finding = expectation.evaluate(subject)
            self.measures.setdefault(store.id, {}).update(metrics)
            self.findings += [finding] if finding else []

    def conclude(self) -> None:
        """Raises every failure at once."""
        if errors_in(self.findings):
            raise DataError(self.findings)


def _strict(store: Store) -> list[Constraint]:
    return [constraint for constraint in store.constraints if not constraint.quarantine_id]


def quarantine_problems(lake: Lake, action: Action) -> Iterator[Diagnostic]:
    pipeline, served = lake.pipeline, dict[str, str]()
    for item in pipeline.checked_by(action):
        readers = [] if item.id in action.declared_outputs else pipeline.readers.get(item.id, [])
        for id_, origin in item.quarantines():
            if not isinstance(target := pipeline.data_objects.get(id_), Store):
                continue
            hint = "give these rows a data object of their own"
            if id_ in (*action.declared_outputs, *action.inputs) or served.setdefault(id_, item.id) != item.id:
                yield Diagnostic(f"'{action.id}' uses '{id_}' for other rows too", origin, hint)
            elif not target.can("write rows") or target.quarantines():
                yield Diagnostic(f"'{id_}' cannot be a quarantine: it has to take any row", origin, hint)
            elif len(readers) > 1:
                message = f"each of the {len(readers)} actions that read '{item.id}' would quarantine the same rows"
                yield Diagnostic(message, origin, "copy it to a data object with this constraint, and read that")
