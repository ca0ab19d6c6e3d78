"""Transformers that add, drop and rename columns."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import ClassVar

from pydantic import Field as Setting
from sqlglot import exp

from millpond import sql
from millpond.actions.context import constants, plan
from millpond.actions.keyed.keys import extended
from millpond.actions.step import Step
from millpond.actions.transformers.base import Transformer
from millpond.diagnostics import Diagnostic, ProjectError, suggest
from millpond.engines import Engine, Frame, trees
from millpond.sql.types import ArrayType, Field, StructType

_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "Ä": "Ae", "Ö": "Oe", "Ü": "Ue", "ß": "ss"})


def renamed(engine: Engine, frame: Frame, names: Mapping[str, str]) -> Frame:
    """`names` are the new ones by the old in lower case."""
    return engine.select(
        frame, *(trees.named(trees.column(old), names.get(old.lower(), old)) for old in frame.schema.names)
    )


class ColumnsTransformer(Transformer):
    """Adds, renames and drops columns, in that order."""

    default_name: ClassVar[str] = "additionalColumns"

    additional_columns: Mapping[str, str] = {}
    """By name, expressions over the run, such as `runId`. An existing column is replaced."""
    additional_derived_columns: Mapping[str, str] = {}
    """By name, expressions over the row. Each sees those before it."""
    renamed_columns: Mapping[str, str] = {}
    """New names by the old."""
    dropped_columns: tuple[str, ...] = ()
    """Columns to leave out."""

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        engine = step.engine
        for column in self.additional_columns:
            facts = constants(step.lake.embedded, step.context.fields(step.partition_values))
            value = plan(step.lake.embedded, self.text_of("additional_columns", column), facts)
            [(_, type_)] = value.schema
            constant = None if step.context.phase == "Init" else step.lake.embedded.rows(value)[0][0]
            frame = extended(engine, frame, {column: trees.cast(trees.literal(constant), type_)})
        for column in self.additional_derived_columns:
            frame = extended(
                engine, frame, {column: sql.parse_expression(self.text_of("additional_derived_columns", column))}
            )
        for old in self.renamed_columns:
            if not frame.schema.find(old):
                hint = suggest(old, frame.schema.names, listing="the columns are")
                raise ProjectError(
                    f"column '{old}' is not among the columns", self.origin_of("renamed_columns", old), hint
                )
        frame = renamed(engine, frame, {old.lower(): new for old, new in self.renamed_columns.items()})
        return self.keeping(engine, frame, "dropped_columns", listed=False)


class WhitelistTransformer(Transformer):
    """Keeps only some columns, in the order in which they come."""

    effect = "by column"
    default_name: ClassVar[str] = "whitelist"

    column_whitelist: tuple[str, ...]
    """The columns to keep."""

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        return self.keeping(step.engine, frame, "column_whitelist", listed=True)


class BlacklistTransformer(Transformer):
    """Leaves columns out."""

    effect = "by column"
    default_name: ClassVar[str] = "blacklist"

    column_blacklist: tuple[str, ...]
    """The columns to leave out."""

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        return self.keeping(step.engine, frame, "column_blacklist", listed=False)


class StandardizeColNamesTransformer(Transformer):
    """Makes column names lower-case ASCII: `orderID` becomes `order_id`, and `Net Price` `net_price`."""

    effect = "by column"
    default_name: ClassVar[str] = "colNamesLowercase"

    camel_case_to_lower: bool = True
    """Put `_` before each run of capitals."""
    normalize_to_ascii: bool = True
    """Spell out German umlauts, strip accents, and remove what else is not ASCII."""
    remove_non_standard_sql_name_chars: bool | None = Setting(None, alias="removeNonStandardSQLNameChars")
    """Remove all but letters, digits and `_`. It is on unless they are replaced."""
    replace_non_standard_sql_name_chars_with_underscores: bool = Setting(
        False, alias="replaceNonStandardSQLNameCharsWithUnderscores"
    )
    """Turn each run of them into `_` instead."""

    def problems(self) -> Iterator[Diagnostic]:
        if self.remove_non_standard_sql_name_chars and self.replace_non_standard_sql_name_chars_with_underscores:
            yield self.problem("remove_non_standard_sql_name_chars", "characters are either removed or replaced")

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        olds: dict[str, str] = {}
        for old in frame.schema.names:
            if not (new := self._standard(old)) or olds.setdefault(new, old) != old:
                clash = (
                    f"'{olds[new]}' and '{old}' would both become '{new}'"
                    if new
                    else f"nothing would be left of '{old}'"
                )
                raise ProjectError(clash, self.origin, "rename it first, with a ColumnsTransformer")
        return renamed(step.engine, frame, {old.lower(): new for new, old in olds.items()})

    def _standard(self, name: str) -> str:
        if self.normalize_to_ascii:
            name = unicodedata.normalize("NFC", name).translate(_UMLAUTS)
            name = unicodedata.normalize("NFD", name).encode("ascii", "ignore").decode()
        if self.camel_case_to_lower:
            words = re.findall(r"[A-Z]+[^A-Z_]*|[^A-Z_]+", name)
            name = name[: len(name) - len(name.lstrip("_"))] + "_".join(words)
        if self.replace_non_standard_sql_name_chars_with_underscores:
            return re.sub(r"[^a-z0-9_]+", "_", name.lower())
        return (
            name.lower()
            if self.remove_non_standard_sql_name_chars is False
            else re.sub(r"[^a-z0-9_]", "", name.lower())
        )


class SparkFlattenDfTransformer(Transformer):
    """Turns the fields of structs, at any depth, into last columns named `parent_child`."""

    default_name: ClassVar[str] = "sparkFlattenDataFrame"

    enable_explode: bool = False
    """Also make a row of each element of an array. An empty array gives one row with null."""

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        kinds = (StructType, ArrayType) if self.enable_explode else StructType
        while nested := next((field for field in frame.schema if isinstance(field.type, kinds)), None):
            frame = self._flattened(step.engine, frame, nested)
        return frame

    def _flattened(self, engine: Engine, frame: Frame, nested: Field) -> Frame:
        column = trees.column(nested.name)
        if not isinstance(nested.type, StructType):
            return extended(engine, frame, {nested.name: trees.call("explode_outer", column)})
        members: dict[str, exp.Expr] = {
            f"{nested.name}_{name}": trees.member(column, name) for name in nested.type.names
        }
        if taken := next(filter(frame.schema.find, members), None):
            raise ProjectError(f"flattening '{nested.name}' would give a second column '{taken}'", self.origin)
        others = (trees.column(name) for name in frame.schema.names if name != nested.name)
        return engine.select(frame, *others, *(trees.named(value, name) for name, value in members.items()))
