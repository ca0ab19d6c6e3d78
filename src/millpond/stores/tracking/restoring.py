"""The types by which a table is returned to an earlier version."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

from millpond.diagnostics import RunError


class PastIsGoneError(RunError):
    """A data object no longer has what it takes to compare it with an earlier version, or to return to one."""


class TableVersion(NamedTuple):
    """One version of a table that keeps its earlier ones."""

    table: str | None
    """Differs for a table that was deleted and made again. None while there is no table."""
    number: int
    """Counts the commits from 0, and is -1 while there is no table."""


class VersionSpan(NamedTuple):
    """The versions of a table that one action of a run has made."""

    action: str
    before: int
    after: int


class Restoration(ABC):
    """A checked plan to return a table, with its marks, to an earlier version."""

    version: int
    """The version to return to; negative if the table did not exist then."""
    is_done: bool
    """Whether the table already is as it was then."""

    @abstractmethod
    def commit(self) -> None:
        """Restores the table in one new commit."""
