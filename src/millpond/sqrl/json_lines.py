"""JSON lines as Flink reads them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from millpond.engines.scratch import copy_beginning
from millpond.sql.types import Schema
from millpond.stores.files.formats.json import JsonFileDataObject
from millpond.stores.files.source_files import Batch, SourceFile
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.store import Lake

_EDGE_BYTES = 256


class JsonLines(JsonFileDataObject):
    """Flink ignores what follows a line's record, so files cut from a JSON array often still end in its `]`."""

    def decode(
        self, lake: Lake, files: Sequence[SourceFile], schema: Schema | None, around: Surroundings
    ) -> list[Batch]:
        return super().decode(lake, [_without_bracket(lake, file) for file in files], schema, around)


def _without_bracket(lake: Lake, file: SourceFile) -> SourceFile:
    path = Path(file.path)
    with path.open("rb") as content:
        head = content.read(_EDGE_BYTES)
        start = content.seek(max(path.stat().st_size - _EDGE_BYTES, 0))
        tail = content.read().rstrip()
    if not (head.lstrip().startswith(b"{") and tail.endswith(b"]")):
        return file
    shorten = partial(copy_beginning, path, start + len(tail) - 1, lake.scratch.folder())
    return file._replace(path=lake.engine.run_task(shorten))
