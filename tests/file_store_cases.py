"""File data objects for tests/stores/test_every_store.py."""

import os
from functools import partial

from file_servers import place
from store_cases import NESTED, StoreCase


def files(type_, where="local", settings=""):
    def configure(request):
        connection, path = place(where, request)
        return f'{connection}\ndataObjects.out {{ type = {type_}, connectionId = server, path = "{path}", {settings} }}'

    return configure


def delta_on(where, request):
    connection, _ = place(where, request)
    connection = connection.replace("HadoopFileConnection", "DeltaLakeTableConnection, db = default")
    return (
        f"{connection}\ndataObjects.out {{ type = DeltaLakeTableDataObject, connectionId = server, table.name = out }}"
    )


CASES = [
    StoreCase("csv", files("CsvFileDataObject"), {*NESTED, "binary"}),
    StoreCase("json", files("JsonFileDataObject")),
    StoreCase("parquet", files("ParquetFileDataObject")),
    StoreCase("avro", files("AvroFileDataObject")),
    StoreCase("xml", files("XmlFileDataObject"), {"array", "map"}),  # It cannot tell an empty array from none.
    StoreCase("excel", files("ExcelFileDataObject"), {*NESTED, "binary"}),
    StoreCase("hive", files("HiveTableDataObject", settings="table.name = out")),
    StoreCase("parquet-sftp", files("ParquetFileDataObject", "sftp")),
    StoreCase("parquet-s3", files("ParquetFileDataObject", "s3")),
    StoreCase("delta-s3", partial(delta_on, "s3")),
]
if os.environ.get("MILLPOND_TEST_OBJECT_STORES"):
    CASES += [
        StoreCase("parquet-azure", files("ParquetFileDataObject", "azure")),
        StoreCase("delta-azure", partial(delta_on, "azure")),
    ]
