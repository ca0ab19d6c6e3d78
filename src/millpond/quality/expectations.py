"""The types of expectation."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import Field as Setting
from sqlglot import exp

from millpond.diagnostics import Diagnostic, ProjectError, Text
from millpond.engines import Engine, Frame, trees
from millpond.quality import terms
from millpond.quality.expectation import VALUE, Expectation, Subject, aggregate
from millpond.sql.types import BIGINT, DOUBLE

_TOKEN = re.compile(r"%\{([^{}]*)\}")
_VIEW = "inputviewname"


class SQLExpectation(Expectation):
    """Measures an aggregate."""

    agg_expression: str
    """A Spark SQL aggregate, such as `max(price)`."""

    def measure(self, subject: Subject, rows: Frame, groups: Sequence[str]) -> Frame:
        return aggregate(subject.engine, rows, groups, terms.expression(self.text_of("agg_expression")))


class CountExpectation(Expectation):
    """Measures the number of rows."""

    name: str = "count"
    """The name of its metric."""

    def measure(self, subject: Subject, rows: Frame, groups: Sequence[str]) -> Frame:
        return aggregate(subject.engine, rows, groups, trees.count_all())


class AvgCountPerPartitionExpectation(Expectation):
    """Measures the rows for each partition value of the run, rounded down. A run with none passes."""

    scope: Literal["Job"] = "Job"
    """Always the rows that this run delivers."""

    def measure(self, subject: Subject, rows: Frame, groups: Sequence[str]) -> Frame:
        partitions = trees.cast(trees.literal(subject.partition_count or None), BIGINT)
        return aggregate(subject.engine, rows, (), exp.IntDiv(this=trees.count_all(), expression=partitions))


class Share(Expectation):
    precision: int = Setting(default=4, ge=0, le=8)
    """The decimal places of the value."""

    def ratio(self, engine: Engine, part: Frame, whole: Frame) -> Frame:
        """Rounded down, so that it is 1 only if no row is missing."""
        counts = [aggregate(engine, rows, (), trees.count_all()) for rows in (part, whole)]
        scale = 10**self.precision
        scaled = exp.IntDiv(
            this=exp.Paren(this=trees.column(VALUE, "part") * scale),
            expression=_unless_zero(trees.column(VALUE, "whole")),
        )
        value = exp.Div(this=trees.cast(scaled, DOUBLE), expression=trees.literal(scale))
        query = trees.select(counts[0], trees.named(value, VALUE), alias="part")
        return engine.derive(trees.join(query, "INNER", counts[1], "whole", exp.true()), *counts)


class SQLFractionExpectation(Share):
    """Measures the share of rows, from 0 to 1, that meet a condition."""

    count_condition_expression: str
    """The Spark SQL condition of the rows to count."""
    global_condition_expression: str | None = None
    """Only rows that meet this condition take part."""

    def measure(self, subject: Subject, rows: Frame, groups: Sequence[str]) -> Frame:
        part = trees.call("count_if", trees.all_of([self._is_counted(), self._takes_part()]))
        share = exp.Div(this=part, expression=_unless_zero(trees.call("count_if", self._takes_part())))
        return aggregate(subject.engine, rows, groups, trees.call("round", share, trees.literal(self.precision)))

    def failing_rows(self, subject: Subject, rows: Frame) -> Frame | None:
        test = "".join((self.expectation or "").split())
        if test.startswith(">") or test in ("=1", "=1.0"):
            return subject.engine.select(rows, where=trees.all_of([trees.not_(self._is_counted()), self._takes_part()]))
        if (test.startswith("<") and not test.startswith("<>")) or test in ("=0", "=0.0"):
            return subject.engine.select(rows, where=trees.all_of([self._is_counted(), self._takes_part()]))
        return None

    def _is_counted(self) -> trees.Node:
        return trees.is_true(terms.expression(self.text_of("count_condition_expression")))

    def _takes_part(self) -> trees.Node:
        if self.global_condition_expression is None:
            return exp.true()
        return trees.is_true(terms.expression(self.text_of("global_condition_expression")))


class UniqueKeyExpectation(Share):
    """Measures distinct keys over rows. Null is a value like any other."""

    key: tuple[str, ...] = ()
    """The columns of the key; without them, the primary key."""
    expectation: str | None = "= 1"
    """What follows the value to form a condition."""
    scope: Literal["Job", "All"] = "Job"
    """The rows that this run delivers, or the whole data object as it will be."""
    approximate: bool = False
    """Accepted; the count is always exact."""
    approximate_rsd: float | None = None
    """Accepted; the count is always exact."""

    def measure(self, subject: Subject, rows: Frame, groups: Sequence[str]) -> Frame:
        if not (key := self.key or subject.key):
            raise ProjectError(f"'{subject.id}' has no primary key", self.origin, "add key = [...] to the expectation")
        terms.require_columns(self, "key", rows, "key column")
        keys = subject.engine.derive(trees.select(rows, *map(trees.column, key)).distinct(copy=False), rows)
        return self.ratio(subject.engine, keys, rows)

    def failing_rows(self, subject: Subject, rows: Frame) -> Frame | None:
        return terms.repeated_keys(subject.engine, rows, self.key or subject.key)


class TransferRateExpectation(Share):
    """Measures the rows that the action delivers over those that it has read from its main input."""

    name: str = "pctTransfer"
    """The name of its metric."""
    expectation: str | None = "= 1"
    """What follows the value to form a condition."""
    scope: Literal["Job"] = "Job"
    """Always the rows of this run."""

    def measure(self, subject: Subject, rows: Frame, groups: Sequence[str]) -> Frame:
        if not subject.read:
            raise _needs_an_input(self, subject)
        return self.ratio(subject.engine, rows, subject.read)


class CompletenessExpectation(Share):
    """Measures all rows of the output, as it will be, over all rows of the action's main input."""

    name: str = "pctComplete"
    """The name of its metric."""
    expectation: str | None = "= 1"
    """What follows the value to form a condition."""
    scope: Literal["All"] = "All"
    """Always the whole data object."""

    def measure(self, subject: Subject, rows: Frame, groups: Sequence[str]) -> Frame:
        if not subject.readable:
            raise _needs_an_input(self, subject)
        return self.ratio(subject.engine, rows, subject.readable())


class SQLQueryExpectation(Expectation):
    """Measures with a query of one row: its only column, or the one with this name. The others become metrics."""

    code: str
    """Spark SQL over `%{inputViewName}`."""
    scope: Literal["Job", "All"] = "Job"
    """The rows that this run delivers, or the whole data object as it will be."""

    def measure(self, subject: Subject, rows: Frame, groups: Sequence[str]) -> Frame:
        code = self.text_of("code")
        if unknown := list(_unknown_tokens(code, ["inputViewName", f"inputViewName_{subject.id}"])):
            raise ProjectError(unknown)
        # A name of the token's length leaves every mistake at its place.
        text = Text(_TOKEN.sub(lambda token: _VIEW.rjust(len(token[0])), code.value), code.locate)
        result = subject.engine.sql(text, dict.fromkeys((_VIEW, subject.id.replace("-", "_").lower()), rows))
        names = result.schema.names
        if not (own := result.schema.fields[0] if len(names) == 1 else result.schema.find(self.name)):
            message = f"the query has several columns, and none is named '{self.name}'"
            raise ProjectError(message, self.origin_of("code"), "give the one to test the expectation's name")
        others = (
            trees.named(trees.column(n), f"{self.name}#{n}" if n.lower() == VALUE else n)
            for n in names
            if n != own.name
        )
        return subject.engine.select(result, trees.named(trees.column(own.name), VALUE), *others)


def _unknown_tokens(code: Text, known: Sequence[str]) -> Iterator[Diagnostic]:
    for token in _TOKEN.finditer(code.value):
        if token[1] not in known:
            yield Diagnostic(f"unknown token '{token[1]}'", code.locate(token.start()), "use %{inputViewName}")


def _unless_zero(count: trees.Node) -> trees.Node:
    return trees.call("nullif", count, trees.literal(0))


def _needs_an_input(expectation: Expectation, subject: Subject) -> ProjectError:
    message = f"a {expectation.type} compares with an action's input, and no action makes '{subject.id}' from rows"
    return ProjectError(message, expectation.origin, "move it to the action")
