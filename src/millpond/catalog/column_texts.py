"""What is said of each column and of its fields. A plain copy inherits that from its original."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from markupsafe import Markup

from millpond.catalog.lineage import Lineage
from millpond.sql.types import ArrayType, DataType, MapType, StructType


class ColumnText(NamedTuple):
    """The description of a column, and the column that it is inherited from."""

    html: Markup
    inherited_from: str | None
    """The column for which it was written, if that is another."""


class ColumnTexts:
    """Looks up the texts of a column."""

    def __init__(self, lineage: Lineage, own: Mapping[str, Mapping[str, Markup]]) -> None:
        """`own` has the texts of each data object, by the lower-case path of a column or field."""
        self._lineage = lineage
        self._own = own

    def of(self, node: str) -> dict[str, ColumnText]:
        """By the path of a field in the column, which is empty for the column itself. The nearest text wins."""
        texts: dict[str, ColumnText] = {}
        seen = set()
        current: str | None = node
        while current and current not in seen:
            seen.add(current)
            id_, _, column = current.partition(".")
            column = column.lower()
            for path, html in self._own.get(id_, {}).items():
                if html and (path == column or path.startswith(f"{column}.")):
                    texts.setdefault(path[len(column) + 1 :], ColumnText(html, None if current == node else current))
            current = self._lineage.original_of(current)
        return texts


def has_path(type_: DataType, path: str) -> bool:
    """Whether a dotted path names a field, also through arrays and the values of maps."""
    if isinstance(type_, ArrayType):
        return has_path(type_.element, path)
    if isinstance(type_, MapType):
        return has_path(type_.value, path)
    if not isinstance(type_, StructType):
        return False
    first, _, rest = path.partition(".")
    field = type_.find(first)
    return bool(type_.find(path) or (field and has_path(field.type, rest)))
