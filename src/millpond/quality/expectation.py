"""What all expectations share: a measure of many rows, and a test of its value."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from sqlglot import exp

from millpond.diagnostics import DataError, Diagnostic, ProjectError, Text
from millpond.engines import Engine, Frame, trees
from millpond.model import Typed
from millpond.quality import terms
from millpond.quality.showing import listing, sample
from millpond.sql.types import STRING

VALUE = "value"
_FAILURES_SHOWN = 5


@dataclass(frozen=True)
class Subject:
    """The rows that an expectation can measure."""

    engine: Engine
    id: str
    job: Frame
    """The rows that this run delivers."""
    everything: Callable[[], Frame]
    """Gives the whole data object as it will be after the write."""
    key: Sequence[str] = ()
    partition_columns: Sequence[str] = ()
    partition_count: int = 0
    read: Frame | None = None
    """What the writing action has read of its main input."""
    readable: Callable[[], Frame] | None = None
    """All of that input."""


class Expectation(Typed):
    """A check that measures many rows together, such as their count, and tests the value before they are published."""

    kind: ClassVar[str] = "expectation"

    name: str
    """The name of its metric."""
    description: str | None = None
    """What it guards against."""
    expectation: str | None = None
    """What follows the value to form a condition, such as `> 0`. Without it, the value is only recorded."""
    failed_severity: Literal["Error", "Warn"] = "Error"
    """`Warn` publishes the data all the same."""
    scope: Literal["Job", "JobPartition", "All"] = "Job"
    """The rows that this run delivers, those partition by partition, or the whole data object as it will be."""

    @abstractmethod
    def measure(self, subject: Subject, rows: Frame, groups: Sequence[str]) -> Frame:
        """A row for each group: its values, then the measure as `VALUE`, then any further metrics."""

    def failing_rows(self, subject: Subject, rows: Frame) -> Frame | None:
        """The rows to show with a failure, if single rows can be blamed for it."""
        return None

    def plan(self, subject: Subject) -> Frame:
        """Plans the measures, with a last column that says whether each fails. Raises if its SQL is wrong."""
        if self.scope == "JobPartition" and not subject.partition_columns:
            raise ProjectError(f"'{subject.id}' has no partitions", self.origin_of("scope"), "use scope = Job")
        measured = self.measure(subject, self._rows(subject), self._groups(subject))
        fails: trees.Node = exp.false()
        if self.expectation:
            text = self.text_of("expectation")
            lead = f"{VALUE} "
            fails = trees.is_false(
                terms.expression(Text(lead + text.value, lambda at: text.locate(max(at - len(lead), 0))))
            )
        plan = subject.engine.select(measured, exp.Star(), trees.named(fails, "_mp_fails"))
        plan.origin = self.origin
        return plan

    def evaluate(self, subject: Subject) -> tuple[dict[str, Any], Diagnostic | None]:
        """Runs the check. Gives its metrics, and a diagnostic if it fails."""
        engine = subject.engine
        plan = self.plan(subject)
        groups = self._groups(subject)
        rows = engine.rows(plan if groups else engine.derive(trees.select(plan).limit(2, copy=False), plan))
        if not groups and len(rows) != 1:
            raise DataError(
                f"the query of '{self.name}' gives {'several' if rows else 'no'} rows, not one", self.origin
            )
        metrics = {}
        failures = []
        for row in sorted(rows, key=lambda row: str(row[: len(groups)])):
            group = ["null" if text is None else text for text in row[: len(groups)]]
            value, *more, fails = row[len(groups) :]
            metrics["#".join([self.name, *group])] = value
            metrics |= dict(zip(plan.schema.names[len(groups) + 1 : -1], more, strict=True))
            place = ",".join(map("=".join, zip(groups, group, strict=True)))
            if fails:
                failures.append(f"{value} for {place}" if place else str(value))
        return metrics, self._failure(subject, failures) if failures else None

    def _failure(self, subject: Subject, values: Sequence[str]) -> Diagnostic:
        more = f" and {len(values) - _FAILURES_SHOWN} more" if len(values) > _FAILURES_SHOWN else ""
        message = f"'{self.name}' of '{subject.id}' is {', '.join(values[:_FAILURES_SHOWN])}{more}"
        message += f", but should be {self.expectation}" + (f" ({self.description})" if self.description else "")
        if failing := self.failing_rows(subject, self._rows(subject)):
            message += listing(*sample(subject.engine, failing))
        return self.problem("expectation", message, severity="error" if self.failed_severity == "Error" else "warning")

    def _rows(self, subject: Subject) -> Frame:
        return subject.everything() if self.scope == "All" else subject.job

    def _groups(self, subject: Subject) -> Sequence[str]:
        return subject.partition_columns if self.scope == "JobPartition" else ()


def aggregate(engine: Engine, rows: Frame, groups: Sequence[str], value: trees.Node) -> Frame:
    labels = (trees.named(trees.cast(trees.column(name), STRING), f"_mp_{name}") for name in groups)
    # The count makes it an aggregation, in which a bare column is a mistake.
    query = trees.select(rows, *labels, trees.named(value, VALUE), trees.named(trees.count_all(), "_mp_rows"))
    both = engine.derive(query.group_by(*map(trees.column, groups), copy=False) if groups else query, rows)
    return engine.select(both, *map(trees.column, both.schema.names[:-1]))
