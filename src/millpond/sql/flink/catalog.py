"""What a query is translated against, and what comes of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from sqlglot import exp

from millpond.sql.flink.types import FlinkColumn, Type

if TYPE_CHECKING:
    from millpond.diagnostics import Diagnostic
    from millpond.sql.flink.syntax import nodes

ARRIVAL = "_arrival"
"""A stream's last column. It grows in the order in which the rows came, which settles ties.

For an unbounded source, it is a thousand times the millisecond of arrival, plus a count."""
WATERMARK = "_watermark"
"""For an unbounded source whose watermark follows its rows: that watermark when the row arrived, in milliseconds."""
MADE = "_made_at"
"""For a row of a changelog, or under a window for one of a union or a join: the arrival that made it."""
RETRACTED = "_retracted_at"
"""For a row that a later arrival may replace or delete: that arrival, or else the end of time."""


@dataclass(eq=False)
class Stream:
    """An unbounded source, as far as a window over it is concerned."""

    log: str
    """The data object that stores its rows."""
    delay: int | None = 0
    """The milliseconds by which its watermark is behind. None if that is no constant."""
    watermark: Stored | None = None
    """The table whose one value is its watermark. Without one, the watermark follows the clock."""
    rows: Stored | None = None
    """The table of all rows that have moved its watermark. It is set once that table is defined."""
    idle_timeout: int | None = None
    """The milliseconds with no arrival after which it no longer holds other streams back."""
    lag: int = 0
    """The milliseconds by which a join or a session on the way holds its watermark back."""
    is_punctual: bool = False
    """The time is that of a closed window, whose rows all appear before the watermark passes it."""


def idle_timeout_of(streams: Sequence[Stream]) -> int | None:
    """The timeout of these streams, if one of them can hold another back."""
    if len({stream.log for stream in streams}) < 2:
        return None
    return next((stream.idle_timeout for stream in streams if stream.watermark), None)


class WindowClosing(NamedTuple):
    """When the windows of a query close."""

    streams: tuple[Stream, ...]
    step: int
    """On the local clock, each window ends at a multiple of so many milliseconds."""
    is_final: bool = False
    """Each window is computed from its own rows alone, and no row is added to one that has closed."""
    oldest_open: exp.Query | None = None
    """For sessions, a query for the millisecond at which the oldest one that is still open has begun."""
    probe: str | None = None
    """For a temporal join, the data object of its left side, whose late rows are joined as they arrive."""


class SortKey(NamedTuple):
    """A column that a table is ordered by, with its direction."""

    column: str
    descending: bool = False
    nulls_first: bool = True

    def node(self, value: exp.Expr | None = None) -> exp.Ordered:
        value = value or exp.column(self.column, quoted=True)
        return exp.Ordered(this=value, desc=self.descending, nulls_first=self.nulls_first)


class VersionedSource(NamedTuple):
    """Where the history of a keyed table is: each row of `source` is valid from its `time` to the key's next."""

    source: Stored
    key: tuple[str, ...]
    time: str
    only_changes: bool = False
    ties: tuple[SortKey, ...] = ()
    """Of the rows of one time, the last in this order counts."""


@dataclass(frozen=True, eq=False)
class TableShape:
    """The columns of a script's table, and what is known of its key and its order."""

    columns: tuple[FlinkColumn, ...]
    extra: tuple[FlinkColumn, ...] = ()
    """Columns after those, which only keep the order."""
    key: tuple[str, ...] = ()
    order: tuple[SortKey, ...] = ()
    event_time: str | None = None
    clock_columns: frozenset[str] = frozenset()
    """Those that hold processing time."""
    streams: Mapping[str, tuple[Stream, ...]] = field(default_factory=dict)
    """By column that holds an event time or an arrival, the unbounded sources that it comes from."""

    @property
    def has_arrival(self) -> bool:
        return any(column.name == ARRIVAL for column in self.extra)


@dataclass(frozen=True, eq=False)
class Stored:
    """A table that has its rows in a data object."""

    name: str
    data_object: str
    shape: TableShape
    versions: VersionedSource | None = None
    definition: View | None = None
    """Its query, from which a temporal join or TO_CHANGELOG works out its earlier states."""
    collapses: bool = False
    """It may hold several rows for its declared key, of which a request sees the last."""
    is_unbounded: bool = False
    """Some of its rows come from an unbounded source."""
    updates: bool = False
    """More rows in its sources may change or remove those that it has."""
    repeats_rows: bool = False
    """Several of its rows may have the same arrival."""
    mixes_streams: bool = False
    """Its query reads unbounded rows in more than one place."""


@dataclass(frozen=True, eq=False)
class View:
    """A query that is written out wherever it is used."""

    name: str
    query: nodes.QueryNode
    catalog: FlinkCatalog
    parameters: tuple[nodes.ColumnDefinition, ...] = ()
    returns: tuple[FlinkColumn, ...] | None = None
    """The declared columns of a query that is written for Postgres."""


class AlreadyReportedError(Exception):
    """A query reads a table whose own definition is wrong."""


class UserFunction(NamedTuple):
    """A function that the project defines in Python."""

    name: str
    """What the engine calls it. It takes a first argument that means nothing."""
    returns: Type
    least_arguments: int
    most_arguments: int | None


@dataclass
class FlinkCatalog:
    """The tables and functions that a Flink query can name."""

    tables: dict[str, Stored | View | None] = field(default_factory=dict)
    """By dotted name. None stands for a definition whose mistake has been reported."""
    functions: dict[str, str] = field(default_factory=dict)
    """Imported functions: the rule's name, by the name that the script uses, in lower case."""
    is_incomplete: bool = False
    """An import has failed, so an unknown table may be one of its own."""
    user_functions: dict[str, UserFunction | None] = field(default_factory=dict)
    """By the name that the script uses, in lower case. None stands for one whose import has failed."""


class Translated(NamedTuple):
    """A Flink query as Spark SQL, with its columns and the data objects that it reads."""

    tree: exp.Query
    shape: TableShape
    reads: Mapping[str, Stored]
    """By data object."""
    limit: int | None = None
    like: Stored | None = None
    """The right-most table of its FROM clause that has the result's columns."""
    lacking: tuple[Diagnostic, ...] = ()
    """Calls that have a type and cannot be computed."""
    definition: View | None = None
    """What was translated."""
    closings: tuple[WindowClosing, ...] = ()
    """One for each of its windows over an unbounded source."""
    updates: bool = False
    repeats_rows: bool = False
    mixes_streams: bool = False
