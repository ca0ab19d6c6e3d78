"""The earlier versions of a table, for those stores that keep them."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple, Protocol, TypeVar

Contents_co = TypeVar("Contents_co", covariant=True)


class PastVersion(NamedTuple):
    """One entry in the history of a table."""

    number: int
    time: datetime
    """When it was committed, by the clock of the machine and not that of the run."""
    operation: str | None
    run: str | None = None
    """The token of the run that has published it, if that is known."""


class Past(Protocol[Contents_co]):
    """Reads a table's history."""

    def versions(self) -> Iterator[PastVersion]:
        """The versions that the table still lists, the newest first."""

    def at(self, number: int) -> Contents_co:
        """The table as it was at one of those versions. Raises `PastIsGoneError` if it can no longer be read."""
