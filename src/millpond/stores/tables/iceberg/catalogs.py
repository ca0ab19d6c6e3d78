"""Where a table's current metadata is found, and how the next is committed: once, and only on what was read."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pyiceberg import exceptions
from pyiceberg.catalog import load_catalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io import load_file_io
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import CommitTableResponse, CreateTableTransaction, StagedTable, Table, Transaction
from pyiceberg.table.metadata import TableMetadata, TableMetadataV1, new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import AssertRefSnapshotId, TableRequirement, TableUpdate, update_table_metadata

from millpond.diagnostics import MillpondError, ProjectError, RunError, WriteConflictError
from millpond.diagnostics.masking import names_secret
from millpond.stores.files.disks import services
from millpond.stores.files.disks.disk import Disk
from millpond.stores.files.disks.local import LocalDisk
from millpond.stores.store import Lake
from millpond.stores.tables.iceberg.settings import IcebergTableSettings

_VERSION = re.compile(r"v(\d+)(\.gz)?\.metadata\.json")


@contextmanager
def reporting(verb: str, store: IcebergTableSettings) -> Iterator[None]:
    try:
        yield
    except MillpondError:
        raise
    except exceptions.CommitStateUnknownException as error:
        message = f"the catalog did not say whether '{store.id}' was written: {error}"
        raise RunError(message, store.origin, "run again; the table tells how far it has come") from None
    except Exception as error:  # pyiceberg's errors have no common base, and each catalog adds those of its client.
        raise RunError(f"cannot {verb} '{store.id}': {' '.join(str(error).split())}", store.origin) from error


def _conflict(store: IcebergTableSettings) -> WriteConflictError:
    """Not pyiceberg's own exception, on which it would commit the same rows on top of the other write."""
    return WriteConflictError(f"'{store.id}' changed during this run; nothing was written", hint="run again")


def _storage(lake: Lake, location: Path | str | None) -> dict[str, Any]:
    if not isinstance(location, str) or (address := services.StorageUrl.of(location)).scheme not in services.S3:
        return {}
    s3 = services.s3_settings(lake, address.authority)
    if s3.encryption:
        raise ProjectError("Iceberg files cannot ask S3 for encryption", hint="make it the bucket's default")
    names = ("access-key-id", "secret-access-key", "session-token", "endpoint", "region", "anonymous")
    return {f"s3.{name}": str(value) for name, value in zip(names, s3, strict=False) if value}


def _for_endpoint(properties: dict[str, Any]) -> dict[str, Any]:
    """Keeps Arrow's S3 client from taking a private endpoint for AWS."""
    if not properties.get("s3.endpoint"):
        return properties
    # Servers such as Ceph reject the checksums that AWS's SDK now sends unasked. Arrow has no option for this.
    os.environ.setdefault("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
    # Without a region, pyiceberg would ask AWS where the bucket is.
    regions = (properties.get("client.region"), os.environ.get("AWS_REGION"), os.environ.get("AWS_DEFAULT_REGION"))
    return {"s3.region": next(filter(None, regions), "us-east-1"), **properties}


class FolderCatalog(NoopCatalog):
    """The layout of Iceberg's Hadoop catalog. Whoever creates `metadata/v7.metadata.json` has committed version 7."""

    def __init__(self, store: IcebergTableSettings, lake: Lake, location: Path | str) -> None:
        super().__init__("folder")
        self._store = store
        self._location = str(location).rstrip("/")
        self._io = load_file_io(
            {**_for_endpoint(_storage(lake, location)), "py-io-impl": "pyiceberg.io.pyarrow.PyArrowFileIO"}
        )
        is_local = isinstance(location, Path)
        place = (
            (LocalDisk(), self._location)
            if is_local
            else services.connect(lake, services.StorageUrl.of(self._location))
        )
        self._disk: Disk = place[0]
        self._path = place[1]
        self._version = 0

    def _names(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError):
            return [entry.name for entry in self._disk.entries(folder)]
        return []

    def current(self) -> Table | None:
        names = self._names(f"{self._path}/metadata")
        versions = {int(match[1]): name for name in names if (match := _VERSION.fullmatch(name))}
        if not versions and any(name.endswith(".metadata.json") for name in names):
            message = f"only its catalog knows the current version of the table '{self._store.id}'"
            raise ProjectError(message, self._store.origin, "set catalogOptions on an IcebergTableConnection")
        if not versions:
            return None
        self._version = max(versions)
        file = f"{self._location}/metadata/{versions[self._version]}"
        return Table((self._store.id,), FromInputFile.table_metadata(self._io.new_input(file)), file, self._io, self)

    def creation(self, schema: Schema, spec: PartitionSpec) -> Transaction:
        if any(name not in ("data", "metadata") and name[0] != "." for name in self._names(self._path)):
            message = f"the folder of '{self._store.id}' holds other files, and no Iceberg table"
            raise RunError(message, self._store.origin_of("path"))
        metadata = new_table_metadata(schema, spec, UNSORTED_SORT_ORDER, self._location, dict(self._store.options))
        return CreateTableTransaction(StagedTable((self._store.id,), metadata, "", self._io, self))

    def commit_table(
        self, table: Table, requirements: tuple[TableRequirement, ...], updates: tuple[TableUpdate, ...]
    ) -> CommitTableResponse:
        is_new = not self._version
        empty = TableMetadataV1.model_construct(location="", last_column_id=-1, schema=Schema())
        base: TableMetadata = empty if is_new else table.metadata
        metadata = update_table_metadata(base, updates, is_new, table.metadata_location or None)
        name = f"metadata/v{self._version + 1}.metadata.json"
        self._disk.make_folder(f"{self._path}/metadata")
        try:
            self._disk.create(f"{self._path}/{name}", metadata.model_dump_json(exclude_none=True).encode())
        except FileExistsError:
            raise _conflict(self._store) from None
        self._version += 1
        with suppress(OSError):  # Readers go on from the hint to any later version.
            self._disk.write(f"{self._path}/metadata/version-hint.text", str(self._version).encode())
        return CommitTableResponse(metadata=metadata, **{"metadata-location": f"{self._location}/{name}"})


class NamedCatalog(NoopCatalog):
    """Any of pyiceberg's catalogs."""

    def __init__(self, store: IcebergTableSettings, lake: Lake) -> None:
        super().__init__("named")
        connection = store.connection(lake)
        self._location = store.location(lake)
        self._store = store
        properties = {
            name: lake.secrets.reveal(value, credential=value.is_reference or names_secret(name))
            for name, value in connection.catalog_options.items()
        }
        name = store.table.catalog or connection.catalog or "default"
        self._catalog = load_catalog(name, **_for_endpoint({**_storage(lake, self._location), **properties}))
        self._identifier = (*(store.table.db or connection.db).split("."), store.table.name)

    def current(self) -> Table | None:
        with suppress(exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
            table = self._catalog.load_table(self._identifier)
            table.catalog = self
            return table
        return None

    def creation(self, schema: Schema, spec: PartitionSpec) -> Transaction:
        self._catalog.create_namespace_if_not_exists(self._identifier[:-1])
        location = str(self._location) if self._location else None
        try:
            transaction = self._catalog.create_table_transaction(
                self._identifier, schema, location, spec, properties=dict(self._store.options)
            )
        except exceptions.TableAlreadyExistsError:
            raise _conflict(self._store) from None
        transaction._table.catalog = self
        return transaction

    def commit_table(
        self, table: Table, requirements: tuple[TableRequirement, ...], updates: tuple[TableUpdate, ...]
    ) -> CommitTableResponse:
        if not isinstance(table, StagedTable):
            unmoved = {"ref": "main", "snapshot-id": table.metadata.current_snapshot_id}
            requirements += (AssertRefSnapshotId.model_validate(unmoved),)
        try:
            return self._catalog.commit_table(table, requirements, updates)
        except (exceptions.CommitFailedException, exceptions.TableAlreadyExistsError):
            raise _conflict(self._store) from None


def open_catalog(store: IcebergTableSettings, lake: Lake) -> FolderCatalog | NamedCatalog:
    location = store.location(lake)
    if location is None or store.connection(lake).catalog_options:
        return NamedCatalog(store, lake)
    return FolderCatalog(store, lake, location)
