"""JSON lines as Flink reads them."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from millpond.sql.types import Schema
from millpond.stores.files import Batch, SourceFile
from millpond.stores.formats.json import JsonFileDataObject
from millpond.stores.lake import Lake

_EDGE_BYTES = 256


class JsonLines(JsonFileDataObject):
    """Flink ignores what follows a line's record, so files cut from a JSON array often still end in its `]`."""

    def decode(self, lake: Lake, files: Sequence[SourceFile], schema: Schema | None) -> list[Batch]:
        return super().decode(lake, [_without_bracket(lake, file) for file in files], schema)


def _without_bracket(lake: Lake, file: SourceFile) -> SourceFile:
    path = Path(file.path)
    with path.open("rb") as content:
        head = content.read(_EDGE_BYTES)
        start = content.seek(max(path.stat().st_size - _EDGE_BYTES, 0))
        tail = content.read().rstrip()
    if not (head.lstrip().startswith(b"{") and tail.endswith(b"]")):
        return file
    with shutil.copyfile(path, lake.scratch.folder() / path.name).open("r+b") as copy:
        copy.truncate(start + len(tail) - 1)
    return file._replace(path=copy.name)
