"""The types that describe a write, whatever the store."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from millpond.engines import Frame
from millpond.stores.selection import EVERYTHING, PartitionValues, Selection

SaveMode = Literal[
    "Overwrite", "Append", "Merge", "OverwriteOptimized", "OverwritePreserveDirectories", "Error", "Ignore"
]


@dataclass(frozen=True)
class Partitions:
    """Says that a change replaces whole partitions."""

    values: Sequence[PartitionValues] | None = None
    """None stands for those that the new rows fall into. With a list, a new row outside them is an error."""
    also: Sequence[PartitionValues] = ()
    """More partitions that go, whether or not they get new rows."""


@dataclass(frozen=True)
class Keys:
    """Says that a change replaces the stored rows that have certain keys."""

    frame: Frame
    """The keys, already computed by `Engine.materialize`. All of its columns are the key; null matches null."""
    within: Selection = EVERYTHING
    """Only stored rows in this selection are concerned."""


Replaces = Literal["nothing", "everything"] | Partitions | Keys


@dataclass(frozen=True)
class Change:
    """Describes any kind of write, as the rows to add and the stored rows that they replace."""

    rows: Frame
    """The rows to add, in the columns that `Contents.accept` gave."""
    replaces: Replaces = "nothing"
    """Which stored rows go."""
    retired: Frame | None = None
    """More rows to add, which will never change again. In files of their own, they cost later loads nothing."""


class LooseFile(NamedTuple):
    """A local file on its way from one data object to another."""

    path: Path
    name: str
    partition: PartitionValues = {}
    page: int | None = None
