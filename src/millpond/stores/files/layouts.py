"""Partition values in names of any form, such as `%town%/sales_%year:[0-9]+%_`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from millpond.diagnostics import DataError
from millpond.stores.selection import PartitionValues

_TOKEN = re.compile(r"%(\w+)(?::([^%]+))?%")


class PartitionLayout:
    """What stands between a data object's path and the name of a file. Raises `ValueError`."""

    def __init__(self, text: str, columns: Sequence[str]) -> None:
        self._text = text.lstrip("/")
        self._columns = columns
        named = {token[1] for token in _TOKEN.finditer(text)}
        if named != set(columns):
            raise ValueError(f"it names [{', '.join(sorted(named))}], but the partitions are [{', '.join(columns)}]")
        pattern = ""
        end = 0
        for token in _TOKEN.finditer(self._text):
            group = f"column{columns.index(token[1])}"
            anything = "[^/]+?" if token.end() < len(self._text) else "[^/.]+"
            value = f"(?P={group})" if f"<{group}>" in pattern else f"(?P<{group}>{token[2] or anything})"
            pattern = pattern + _literal(self._text[end : token.start()]) + value
            end = token.end()
        try:
            self._pattern = re.compile(f"{pattern}{_literal(self._text[end:])}[^/]*")
        except re.error as error:
            raise ValueError(error.msg) from error
        self.depth = _TOKEN.sub("", self._text).count("/")

    def partition_of(self, name: str) -> PartitionValues | None:
        match = self._pattern.fullmatch(name)
        return match and {column: match[f"column{index}"] for index, column in enumerate(self._columns)}

    def name_of(self, partition: PartitionValues, file: str) -> str:
        name = _TOKEN.sub(lambda token: partition[token[1]] or "", self._text) + file
        is_hidden = any(part.startswith((".", "_")) for part in name.split("/"))
        if is_hidden or self.partition_of(name) != {column: partition[column] for column in self._columns}:
            raise DataError(f"the partition values could not be read back from the name '{name}'")
        return name


def _literal(text: str) -> str:
    return re.escape(text).replace(r"\*", "[^/]*")
