"""Keeps a transfer from replacing a stored file that its source no longer has."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from millpond.actions.base import Runnable, Step
from millpond.actions.modes.file_move import FileIncrementalMoveMode
from millpond.actions.step import RUN_ID
from millpond.diagnostics import DataError
from millpond.diagnostics.wording import counted
from millpond.stores.files.folders import MAX_DEPTH, Folder
from millpond.stores.files.reader import FolderReader
from millpond.stores.files.source_files import SourceFile
from millpond.stores.files.writes import StagedFiles
from millpond.stores.selection import StoredFile

_CHUNK = 2**20


def refuse_losing_files(step: Step, source: FolderReader, staged: StagedFiles) -> None:
    """Raises if the source's files are taken away, and neither a new file nor an archive has the bytes that go."""
    pipeline = step.lake.pipeline
    readers = (pipeline.actions[id_] for id_ in pipeline.readers[source.store.id])
    takers = [one.mode for one in readers if isinstance(one, Runnable) and one.mode and one.mode.consumes]
    if not (takers or source.store.files_are_collected):
        return
    archives = [one for mode in takers if isinstance(mode, FileIncrementalMoveMode) for one in _archives(source, mode)]

    @cache
    def newest_first(archive: Folder) -> Sequence[StoredFile]:
        return sorted(archive.files(MAX_DEPTH) if archive.exists() else (), key=lambda file: -file.modified_ns)

    def is_archived(old: SourceFile) -> bool:
        copies = (
            archive.local([file.name])[0]
            for archive in archives
            for file in newest_first(archive)
            if file.size == old.stored.size and archive.show(file.name) != old.shown
        )
        return any(_begins_with(copy, old.path) for copy in copies)

    if lost := [old for old, new in staged.namesakes() if not (_begins_with(new, old.path) or is_archived(old))]:
        [output] = step.action.outputs
        more = f" (likewise {counted(len(lost) - 1, 'other file')})" if lost[1:] else ""
        message = (
            f"{lost[0].shown} would be replaced by another file of that name, and may be the only copy, as the files "
            f"of '{source.store.id}' are taken away{more}"
        )
        hint = (
            f"to keep both, rename one of them; to give each run a folder, add {RUN_ID} to the partitions of "
            f"'{output}', with a new path; if the old file may go, set overwrite = true on '{step.action.id}'"
        )
        raise DataError(message, step.action.origin, hint)


def _archives(source: FolderReader, mode: FileIncrementalMoveMode) -> Iterator[Folder]:
    """The folders below which a mode has put the source's earlier files."""
    if mode.archive_path is None:
        return
    if not mode.archive_inside_partition:
        yield source.folder.relative(mode.archive_path)
        return
    for partition in {posixpath.dirname(file.name) for file in source.files}:
        yield source.folder.relative(posixpath.join(partition, mode.archive_path))
    yield source.folder.relative(".")  # The file may have come from a partition that is empty now.


def _begins_with(path: Path | str, beginning: Path | str) -> bool:
    with Path(path).open("rb") as whole, Path(beginning).open("rb") as part:
        while chunk := part.read(_CHUNK):
            if whole.read(len(chunk)) != chunk:
                return False
    return True
