"""Connections that give several data objects one place."""

from millpond.model import Connection


class HadoopFileConnection(Connection):
    """A folder that holds file data objects."""

    path_prefix: str
    """What their relative paths start from."""


class DeltaLakeTableConnection(Connection):
    """A folder and a database that hold Delta tables."""

    path_prefix: str
    """What their relative paths start from."""
    db: str
    """The database of tables that name none."""
    catalog: str | None = None
    """Accepted; there is no metastore."""
    check_delta_lake_spark_options: bool = True
    """Accepted; it only concerns the JVM."""
