"""Transformers that change the values or the types of columns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from millpond.actions.keyed.keys import extended
from millpond.actions.step import Step
from millpond.actions.transformers.base import Transformer
from millpond.diagnostics import Diagnostic
from millpond.engines import Frame, trees
from millpond.sql import types as t

# By the most digits that each is sure to hold. A larger whole number fails its cast; it is not cut.
_WHOLE = ((2, t.TINYINT), (4, t.SMALLINT), (9, t.INT), (38, t.BIGINT))
_FRACTIONAL = ((6, t.FLOAT), (15, t.DOUBLE))


class ConvertNullValuesTransformer(Transformer):
    """Replaces null in text and number columns."""

    effect = "by column"
    default_name: ClassVar[str] = "ConvertNullValuesTransformer"

    include_columns: tuple[str, ...] = ()
    """Only these columns."""
    exclude_columns: tuple[str, ...] = ()
    """All but these columns."""
    value_for_string: str = "na"
    """For text."""
    value_for_number: int = -1
    """For numbers."""

    def problems(self) -> Iterator[Diagnostic]:
        if self.include_columns and self.exclude_columns:
            yield self.problem("exclude_columns", "includeColumns and excludeColumns exclude each other")

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        field = "include_columns" if self.include_columns else "exclude_columns"
        values = {}
        for column, type_ in self.chosen(frame, field, listed=bool(self.include_columns)):
            if type_ in (t.STRING, *t.INTEGERS, t.FLOAT, t.DOUBLE) or isinstance(type_, t.DecimalType):
                filler = trees.literal(self.value_for_string if type_ == t.STRING else self.value_for_number)
                values[column] = trees.call("coalesce", trees.column(column), trees.cast(filler, type_))
        return extended(step.engine, frame, values)


class StandardizeSparkDatatypesTransformer(Transformer):
    """Turns decimals into the smallest integer or floating-point type that keeps their digits, if there is one."""

    effect = "by column"
    default_name: ClassVar[str] = "standardizeSparkDatatypes"

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        values = {}
        for column, type_ in frame.schema:
            if isinstance(type_, t.DecimalType):
                fitting = (to for digits, to in (_FRACTIONAL if type_.scale else _WHOLE) if type_.precision <= digits)
                values[column] = trees.cast(trees.column(column), next(fitting, type_))
        return extended(step.engine, frame, values)
