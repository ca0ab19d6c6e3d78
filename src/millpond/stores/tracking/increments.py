"""What a store gives to an action that reads it with a cursor: the rows or files that are new."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from millpond.diagnostics import Diagnostic
from millpond.engines import Frame
from millpond.stores.selection import PartitionValues, StoredFile


class Increment(NamedTuple):
    """The rows that are new since a cursor, and the cursor that comes after them."""

    rows: Frame
    cursor: Any
    """JSON that says how far these rows reach."""


class FileUse(NamedTuple):
    """What an action does with the files that it loads, which decides when one counts as new."""

    as_rows: bool = True
    """It reads their rows, and not just their bytes."""
    appends: bool = False
    """What it reads a second time is stored a second time."""
    consumes: bool = False
    """It takes them away afterwards."""
    keeps_rows: bool = True
    """What it has loaded of a file stays when the file is read again."""
    key: Sequence[str] = ()
    """The columns by which a row that it reads again replaces the stored one, if it does."""


class FileIncrement(ABC):
    """The files of a data object that have been delivered or changed since a cursor."""

    present: Sequence[StoredFile]
    """All selected files, whether they have been read before or not."""
    new: Sequence[StoredFile]
    """Those that have not been read as they are now."""
    replaced: Sequence[StoredFile]
    """The new ones that have taken the name of a loaded file, and do not begin with its rows."""
    waiting: Mapping[str, Diagnostic]
    """By name, a warning for each selected file that is still arriving. It is neither present nor new."""
    warnings: Sequence[Diagnostic]
    """Those, and all else that a run should say of the files."""

    @abstractmethod
    def cursor(self, *, redone: Sequence[PartitionValues] = ()) -> dict[str, Any]:
        """JSON that says which files are known once the new ones have been read.

        `redone` are partitions that are made anew from the files that they have now, so that none of theirs is lost.
        """

    @abstractmethod
    def pass_over(self, file: StoredFile) -> None:
        """Counts one of the replaced files as loaded. Call it before asking for rows."""

    @abstractmethod
    def lost(self) -> list[PartitionValues]:
        """The partitions of the loaded files that are gone, or replaced by other content."""

    @abstractmethod
    def added_rows(self) -> Frame | None:
        """The rows of the new files, less those that a file began with before it grew or was corrected, if any did."""

    @abstractmethod
    def unchanged(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        """Lists the files again, and gives those of the given ones that are still the same."""

    @abstractmethod
    def confirm(self) -> None:
        """Raises if one of the new files has changed since it was listed, or shows that a loaded row was cut off."""

    @abstractmethod
    def refuse_continuations(self) -> None:
        """Raises if a new file looks like the rest of one that was taken away in the middle of a row."""
