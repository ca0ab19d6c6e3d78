"""The values of `_metadata`: the path, name, size and time of each row's file."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from sqlglot import exp

from millpond.engines import Engine, Frame, trees
from millpond.engines.engine import FILE_COLUMN
from millpond.engines.frame import FILE_METADATA
from millpond.sql.types import BIGINT, Field
from millpond.stores.files.folders import Folder
from millpond.stores.partitions import per_file
from millpond.stores.selection import StoredFile

METADATA_FIELD = Field(FILE_COLUMN, FILE_METADATA)


def with_metadata(engine: Engine, numbered: Frame, files: Sequence[StoredFile], folder: Folder) -> Frame:
    """Adds `METADATA_FIELD` to rows that were read `numbered` from these files."""
    paths = [folder.uri(file.name) for file in files]
    milliseconds = per_file([str(file.modified_ns // 10**6) for file in files])
    fields = {
        "file_path": per_file(paths),
        "file_name": per_file([posixpath.basename(path) for path in paths]),
        "file_size": trees.cast(per_file([str(file.size) for file in files]), BIGINT),
        "file_modification_time": trees.call("timestamp_millis", trees.cast(milliseconds, BIGINT)),
    }
    return engine.select(numbered, exp.Star(), trees.named(trees.struct(fields), FILE_COLUMN))
