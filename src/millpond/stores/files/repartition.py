"""The setting that says how many files a write makes, in which order and under which names."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pydantic import Field as Setting
from sqlglot import exp

from millpond.diagnostics import Diagnostic
from millpond.engines import trees
from millpond.model import Settings
from millpond.sql.trees import call, literal
from millpond.sql.types import INT, STRING, Schema

_SORT = re.compile(r"\s*`?(.*?)`?(?:\s+(asc|desc))?\s*", re.IGNORECASE | re.DOTALL)


class Repartition(Settings):
    """The files of a write."""

    number_of_tasks_per_partition: int = Setting(ge=1, le=10_000)
    """How many files each partition gets at most."""
    key_cols: tuple[str, ...] = ()
    """Rows with the same values in these columns go into the same file."""
    sort_cols: tuple[str, ...] = ()
    """The order within a file, as `column`, `column asc` or `column desc`."""
    filename: str | None = None
    """The file's name. Several files get numbers: `out.1.csv`, `out.2.csv`."""

    @property
    def order(self) -> dict[str, bool]:
        """Whether each sort column descends."""
        matches = filter(None, map(_SORT.fullmatch, self.sort_cols))
        return {match[1]: (match[2] or "").lower() == "desc" for match in matches}

    def problems(self) -> Iterator[Diagnostic]:
        if self.filename is not None and not re.fullmatch(r"[^._/][^/]*", self.filename):
            yield self.problem("filename", "this must be a plain name that starts with neither '.' nor '_'")

    def task(self, schema: Schema) -> trees.Node:
        """The number of a row's file, from 1."""
        values = (trees.cast(trees.column(name), STRING) for name in self.key_cols or schema.names)
        digest = call("substr", call("md5", call("concat_ws", literal("|"), *values)), literal(1), literal(7))
        number = trees.cast(call("conv", digest, literal(16), literal(10)), INT)
        rest = call("pmod", number, literal(self.number_of_tasks_per_partition))
        return trees.cast(exp.Add(this=rest, expression=literal(1)), STRING)
