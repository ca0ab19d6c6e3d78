"""How the rows of a change feed say what happened, and in which order."""

from __future__ import annotations

from typing import NamedTuple

from sqlglot import exp

from millpond.engines import trees
from millpond.sql.types import STRING, Schema

CHANGE_TYPE = "_change_type"
COMMIT_TIME = "_commit_timestamp"
ORDINALS = ("_commit_version", "_change_ordinal")
_BEFORE = ("update_preimage", "update_before")
_KNOWN = ("insert", "update_postimage", "update_after", "update", "create", "read", "delete", *_BEFORE)


class Events(NamedTuple):
    """The column in which a change feed says what happened to each row, and how to read it."""

    column: str
    deleted_value: str | None = None
    """None for the words of Delta's and Iceberg's change feeds."""

    def _word(self) -> trees.Node:
        text = trees.cast(trees.column(self.column), STRING)
        return text if self.deleted_value is not None else trees.call("lower", text)

    def is_deletion(self) -> trees.Node:
        return self._word().eq(trees.literal("delete" if self.deleted_value is None else self.deleted_value))

    def is_old_image(self) -> trees.Node:
        return self._is_among(_BEFORE) if self.deleted_value is None else exp.false()

    def brings_no_row(self) -> trees.Node:
        return trees.any_of([self.is_deletion(), self.is_old_image()])

    def is_unclear(self) -> trees.Node:
        is_null = trees.is_null(trees.column(self.column))
        return trees.any_of([is_null, trees.not_(self._is_among(_KNOWN))]) if self.deleted_value is None else is_null

    def _is_among(self, words: tuple[str, ...]) -> trees.Node:
        return exp.In(this=self._word(), expressions=[*map(trees.literal, words)])

    def order(self, schema: Schema) -> list[str]:
        return [name for name in (*ORDINALS, COMMIT_TIME) if schema.find(name)]
