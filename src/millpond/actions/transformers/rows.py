"""Transformers that filter, validate or show rows."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from typing import ClassVar

from pydantic import PositiveInt
from sqlglot import exp

from millpond import sql
from millpond.actions.keyed.keys import extended, one_per_key
from millpond.actions.step import Step
from millpond.actions.transformers.base import ManyToManyTransformer, Transformer
from millpond.diagnostics import ProjectError, suggest
from millpond.engines import Frame, trees
from millpond.model import Typed, Unavailable
from millpond.sql.types import STRING, ArrayType
from millpond.stores.setting_checks import missing_columns
from millpond.stores.store import Store

_DIRECTION = re.compile(r"\s+(asc|desc)\s*$", re.IGNORECASE)
_RANK = "_mp_rank"


class FilterTransformer(Transformer):
    """Keeps the rows for which a condition is true."""

    sql_settings = "filter_clause"
    effect = "by column"
    default_name: ClassVar[str] = "filter"

    filter_clause: str
    """A Spark SQL condition."""

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        return step.engine.select(frame, where=sql.parse_expression(self.text_of("filter_clause")))


class DeduplicateTransformer(Transformer):
    """Keeps one row of each key: that with the highest rank. Among equals, the greatest by its columns in order."""

    sql_settings = "ranking_expression"
    default_name: ClassVar[str] = "DeduplicateTransformer"

    ranking_expression: str | None = None
    """The rank, of which null is the lowest. Without it, identical rows collapse and differing ones are an error."""
    primary_key_columns: tuple[str, ...] = ()
    """The key; without it, the output's primary key."""

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        engine = step.engine
        key = self._key(step, frame)
        if self.ranking_expression is None:
            return (
                frame
                if step.context.phase == "Init"
                else one_per_key(engine, engine.materialize(frame), key, self.origin)
            )
        text = self.text_of("ranking_expression")
        if (direction := _DIRECTION.search(text.value)) and direction[1].lower() == "asc":
            raise ProjectError("the highest rank always wins", text.locate(direction.start(1)), "negate the expression")
        rank = sql.parse_expression(text._replace(value=_DIRECTION.sub("", text.value)))
        ties = (trees.comparable(trees.column(column), type_) for column, type_ in frame.schema)
        order = exp.Order(
            expressions=[exp.Ordered(this=value, desc=True, nulls_first=False) for value in (rank, *ties)]
        )
        window = exp.Window(this=trees.call("row_number"), partition_by=[*map(trees.column, key)], order=order)
        ranked = extended(engine, frame, {_RANK: window})
        return engine.select(ranked, *map(trees.column, frame.schema.names), where=trees.column(_RANK).eq(1))

    def _key(self, step: Step, frame: Frame) -> list[str]:
        output = step.lake.pipeline.data_objects.get(step.action.outputs[0])
        if not (key := self.primary_key_columns or (output.primary_key if isinstance(output, Store) else ())):
            raise ProjectError("this transformer has no key", self.origin, "give it primaryKeyColumns = [...]")
        if missing := list(missing_columns(self, "primary_key_columns", key, frame.schema, "key column")):
            raise ProjectError(missing)
        return list(key)


class ValidationRule(Typed):
    """A rule of a DataValidationTransformer."""

    kind: ClassVar[str] = "validation rule"

    condition: str
    """A Spark SQL condition on a row. Null passes."""
    error_msg: str | None = None
    """What to say of a row for which it is false."""


class RowLevelValidationRule(ValidationRule):
    """A condition on each row."""


class DataValidationTransformer(Transformer):
    """Adds a column that lists the rules which each row breaks. It drops no row."""

    effect = "by column"
    default_name: ClassVar[str] = "dataValidation"

    rules: tuple[ValidationRule, ...]
    """The rules."""
    errors_column: str = "errors"
    """The name of the new column, an array of messages."""

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        messages = (
            trees.when(
                trees.not_(sql.parse_expression(rule.text_of("condition"))),
                trees.literal(rule.error_msg or f'validation rule "{rule.condition}" failed!'),
            )
            for rule in self.rules
            if not isinstance(rule, Unavailable)
        )
        broken = trees.call("array_compact", trees.cast(trees.call("array", *messages), ArrayType(STRING)))
        return extended(step.engine, frame, {self.errors_column: broken})


class SparkRepartitionTransformer(Transformer):
    """Accepted; it only tunes Spark, and changes no row."""

    effect = "none"
    default_name: ClassVar[str] = "sparkRepartition"

    number_of_tasks_per_partition: PositiveInt
    """Accepted."""
    key_cols: tuple[str, ...] = ()
    """Accepted."""

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        return frame


class DebugTransformer(Transformer):
    """Prints what passes through it to standard error, and changes nothing."""

    effect = "none"
    default_name: ClassVar[str] = "debug"

    print_schema: bool = True
    """Print the columns."""
    show: bool = False
    """Print the first rows."""
    explain: bool = False
    """Print where the queries so far were written."""
    show_options: Mapping[str, str] = {}
    """`numRows` says how many rows, 10 unless given."""
    print_schema_options: Mapping[str, str] = {}
    """Accepted."""
    explain_options: Mapping[str, str] = {}
    """Accepted."""
    log_level: str = "info"
    """Accepted."""
    title_marker: str = "###"
    """Stands before the title."""

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        if not (count := self.show_options.get("numRows", "10")).isdigit():
            raise ProjectError("numRows must be a whole number", self.origin_of("show_options", "numRows"))
        if step.context.phase == "Exec":
            lines = [f"{self.title_marker} {step.action.id}: {name}"]
            lines += [f"{column}: {type_}" for column, type_ in frame.schema if self.print_schema]
            lines += [f"query at {one.origin}" for one in frame.ancestry() if one.origin and self.explain]
            if self.show:
                lines += map(repr, step.engine.rows(step.engine.derive(trees.select(frame).limit(int(count)), frame)))
            print("\n".join(lines), file=sys.stderr)
        return frame


class DfTransformerWrapperDfsTransformer(ManyToManyTransformer):
    """Applies a one-to-one transformer to several frames, each of which its result replaces."""

    transformer: Transformer
    """The transformer."""
    sub_feeds_to_apply: tuple[str, ...] = ()
    """The names of the frames; without any, all."""

    def apply(self, step: Step, frames: Mapping[str, Frame]) -> dict[str, Frame]:
        for index, name in enumerate(self.sub_feeds_to_apply):
            if name not in frames:
                hint = suggest(name, frames, listing="there are")
                raise ProjectError(f"unknown input '{name}'", self.origin_of("sub_feeds_to_apply", index), hint)
        if isinstance(self.transformer, Unavailable):
            return dict.fromkeys(self.sub_feeds_to_apply or frames, step.engine.empty(None))
        return {name: self.transformer.apply(step, frames[name], name) for name in self.sub_feeds_to_apply or frames}
