"""Rows in flight. A frame is a plan: nothing is read until an engine is asked for its rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any

from millpond.diagnostics import MillpondError, Origin, Text
from millpond.sql.types import BIGINT, STRING, TIMESTAMP, Field, Schema, StructType

if TYPE_CHECKING:
    from millpond.sql import Query

FILE_METADATA = StructType(
    (
        Field("file_path", STRING),
        Field("file_name", STRING),
        Field("file_size", BIGINT),
        Field("file_modification_time", TIMESTAMP),
    )
)
"""The type of `_metadata`."""

_numbers = count(1)


class ColumnsUnknownError(MillpondError):
    """`check` has reached a step that needs columns which only a run can tell."""


@dataclass(eq=False)
class Frame:
    """A set of rows, described by a query over other frames or by the files to scan. An `Engine` computes it."""

    known_schema: Schema | None
    """None only while checking."""
    query: Query | None = None
    inputs: Mapping[str, Frame] = field(default_factory=dict)
    """What `query` reads, by the names that it uses."""
    handle: Any = None
    """The engine's own form of the frame."""
    is_materialized: bool = False
    """Reading it again is cheap and gives the same rows."""
    row_count: int | None = None
    """Where a log, a footer or an earlier count tells."""
    origin: Origin | None = None
    """Where the user wrote `query`."""
    data_object: str | None = None
    """While checking, the data object that a frame with no query stands for."""
    explain: Callable[[str], MillpondError | None] | None = None
    """Given the message of a failed query over this frame, looks for the cause in the files that it reads."""
    with_files: Callable[[], Frame | None] | None = None
    """Gives the same rows with a last column of `FILE_METADATA`, or None. Unset, that follows from `query`."""
    file_column: str | None = None
    """Its column of `FILE_METADATA`, if it was given one for a query."""
    name: str = field(default_factory=lambda: f"_mp_{next(_numbers)}")

    @property
    def schema(self) -> Schema:
        """The columns. Raises `ColumnsUnknownError` where only a run can tell them."""
        if self.known_schema is None:
            raise ColumnsUnknownError("the columns are not known yet")
        return self.known_schema

    def for_query(self, text: Text) -> Frame:
        """A frame that may leave out rows and columns which this query of the user's does not need."""
        return self

    def known_count(self) -> int | None:
        """The number of rows, if it can be had without the engine."""
        return self.row_count

    def columns_from_file_metadata(self) -> set[str]:
        """The columns, in lower case, that its queries compute from `input_file_name()` or `_metadata`."""
        found: dict[Frame, set[str]] = {}
        for frame in self.ancestry():
            found[frame] = {frame.file_column} if frame.file_column else set()
            for name, sources in frame.query.lineage.items() if frame.query else ():
                if any(column.lower() in found[frame.inputs[table]] for table, column in sources):
                    found[frame].add(name.lower())
        return found[self]

    def sources_in(self, root: Frame) -> dict[str, set[str | None]] | None:
        """For each column, those of an ancestor that it is computed from, all in lower case. None is any other frame's.

        Gives None if no queries lead back to that frame, as after Python code.
        """
        found: dict[Frame, dict[str, set[str | None]]] = {}
        for frame in self.ancestry():
            if frame is root or not frame.query:
                found[frame] = {name.lower(): {name.lower() if frame is root else None} for name in frame.schema.names}
            else:
                found[frame] = {
                    name.lower(): set().union(*(found[frame.inputs[table]][one.lower()] for table, one in sources))
                    for name, sources in frame.query.lineage.items()
                }
        return found[self] if root in found else None

    def ancestry(self) -> list[Frame]:
        """This frame and all that it is made from, each after its inputs."""
        ordered: dict[Frame, None] = {}
        pending = [self]
        while pending:
            if waiting := [frame for frame in pending[-1].inputs.values() if frame not in ordered]:
                pending.extend(waiting)
            else:
                ordered[pending.pop()] = None
        return list(ordered)
