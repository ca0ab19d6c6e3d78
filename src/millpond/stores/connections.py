"""Connections that give several data objects one place."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from millpond.diagnostics import Diagnostic, Origin
from millpond.model import Connection
from millpond.stores.files.disks.disk import Connect
from millpond.stores.setting_checks import lacking_acl
from millpond.stores.store import Lake


class FileConnection(Connection):
    """What a file data object can name."""

    acl: Any = None
    """HDFS permissions, which Millpond cannot set."""

    @property
    def prefix(self) -> str | None:
        """What relative paths start from."""
        return None

    def locate(self, lake: Lake, path: str, origin: Origin | None) -> Path | str:
        """Where a data object with this path is stored."""
        return lake.locate(path, self.prefix, origin)

    def connector(self, lake: Lake, location: Path | str) -> Connect | None:
        """How it reaches a location, if that takes more than the path or URL says."""
        return None

    def lacks(self) -> Iterator[Diagnostic]:
        return lacking_acl(self, self.acl)


class HadoopFileConnection(FileConnection):
    """A folder that holds file data objects."""

    path_prefix: str
    """What their relative paths start from: a path, or a URL such as `s3a://bucket/lake`."""

    @property
    def prefix(self) -> str | None:
        return self.path_prefix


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

    @property
    def prefix(self) -> str | None:
        return self.path_prefix
