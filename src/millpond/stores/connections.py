"""Connections that give several data objects one place."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from millpond.diagnostics import Diagnostic, Origin
from millpond.model import Connection
from millpond.stores.files.folders import Folder, open_folder
from millpond.stores.store import lacking_acl

if TYPE_CHECKING:
    from millpond.stores.lake import Lake


class FileConnection(Connection):
    """What a file data object can name."""

    acl: Any = None
    """HDFS permissions, which Millpond cannot set."""

    def locate(self, lake: Lake, path: str, origin: Origin | None) -> Path | str:
        return lake.locate(path, self.__dict__.get("path_prefix"), origin)

    def open(self, lake: Lake, location: Path | str, *, may_be_file: bool) -> Folder:
        return open_folder(lake, location, may_be_file=may_be_file)

    def lacks(self) -> Iterator[Diagnostic]:
        return lacking_acl(self, self.acl)


class HadoopFileConnection(FileConnection):
    """A folder that holds file data objects."""

    path_prefix: str
    """What their relative paths start from: a path, or a URL such as `s3a://bucket/lake`."""


class DeltaLakeTableConnection(FileConnection):
    """A folder and a database that hold Delta tables."""

    path_prefix: str
    """What their relative paths start from."""
    db: str
    """The database of tables that name none."""
    catalog: str | None = None
    """Accepted; there is no metastore."""
    check_delta_lake_spark_options: bool = True
    """Accepted; it only concerns the JVM."""
