"""JSON lines as Flink reads them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from millpond.engines.scratch import copy_beginning, fresh_path
from millpond.sql.types import Schema
from millpond.stores.files.formats.json import JsonFileDataObject
from millpond.stores.files.formats.packing import open_text
from millpond.stores.files.source_files import Batch, SourceFile
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.store import Lake

_EDGE_BYTES = 256
_BLOCK_CHARACTERS = 2**20
_MANY_DIGITS = re.compile(r"\d[\d.]{16}")
_TEXT_OR_LONG_FRACTION = re.compile(r'"(?:[^"\\]++|\\.)*+"|(-?(?=[\d.]{17})\d++\.\d++)(?![eE])')


class JsonLines(JsonFileDataObject):
    """Flink ignores what follows a line's record, so files cut from a JSON array often still end in its `]`."""

    def decode(
        self, lake: Lake, files: Sequence[SourceFile], schema: Schema | None, around: Surroundings
    ) -> list[Batch]:
        return super().decode(lake, [_without_bracket(lake, file) for file in files], schema, around)


class JsonLinesAsText(JsonLines):
    """For reading numbers as text with all their digits. An engine would pass a fraction through a double."""

    def decode(
        self, lake: Lake, files: Sequence[SourceFile], schema: Schema | None, around: Surroundings
    ) -> list[Batch]:
        return super().decode(lake, [_with_quoted_fractions(lake, file) for file in files], schema, around)


def _with_quoted_fractions(lake: Lake, file: SourceFile) -> SourceFile:
    if not any(map(_MANY_DIGITS.search, _blocks(file))):
        return file
    with fresh_path(lake.scratch.folder(), ".json").open("w", encoding="utf-8") as copy:
        for block in _blocks(file):
            copy.write(_TEXT_OR_LONG_FRACTION.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], block))
    return file._replace(path=copy.name)


def _blocks(file: SourceFile) -> Iterator[str]:
    """Of whole lines."""
    with open_text(file, "utf-8") as text:
        while block := text.read(_BLOCK_CHARACTERS):
            yield block + text.readline()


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
