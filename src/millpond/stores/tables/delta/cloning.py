"""Copies a Delta table with its past and its marks."""

from __future__ import annotations

from pathlib import Path

from millpond.stores.files.cloning import link_files
from millpond.stores.files.folders import MAX_DEPTH
from millpond.stores.tables.delta.format.log import is_absolute
from millpond.stores.tables.delta.reader import DeltaReader
from millpond.stores.tables.delta.tracking import marks
from millpond.stores.tables.delta.writes import pending


def clone_table(table: DeltaReader, target: Path) -> None:
    """The log is listed first, as the files that it names are there before it does."""
    source = table.folder
    names = []
    for inner in ("_delta_log", "_delta_log/_sidecars", marks.FOLDER):
        names += [f"{inner}/{file.name}" for file in pending.listing(source, inner)]
    # The listing adds replaced files and deletion vectors, which a reader of changes needs.
    data = {file.name for file in source.files(MAX_DEPTH)}
    data |= {file.name for file in table.files if not is_absolute(file.name)}
    link_files(source, [*names, *sorted(data)], target)
