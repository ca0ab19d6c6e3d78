"""The connector `filesystem`."""

from __future__ import annotations

from typing import Any

from sqlglot import exp

from millpond import sql
from millpond.model import DataObject
from millpond.sql.flink import types as f
from millpond.sql.flink.terms import fill
from millpond.sqrl.connectors.connector import DATA_PATH, Connector
from millpond.sqrl.declarations import place_of, retyped

_TYPES = {
    **dict.fromkeys(("json", "flexible-json"), "JsonFileDataObject"),
    **dict.fromkeys(("csv", "flexible-csv"), "CsvFileDataObject"),
    "avro": "AvroFileDataObject",
    "parquet": "ParquetFileDataObject",
}
_CSV_OPTIONS = {
    "field-delimiter": "delimiter",
    "quote-character": "quote",
    "escape-character": "escape",
    "null-literal": "nullValue",
}


class FileSystem(Connector):
    known = (
        *("path", "format", "source.monitor-interval", "source.report-statistics", "auto-compaction", "compaction.*"),
        *(f"{format_}.{name}" for format_ in ("csv", "flexible-csv") for name in (*_CSV_OPTIONS, "skip-header")),
        *("*json.timestamp-format.standard", "*json.fail-on-missing-field", "*json.encode.*", "*json.map-null-key.*"),
        *("avro.codec", "avro.encoding", "avro.timestamp_mapping.legacy", "parquet.*", "partition.time-extractor.*"),
    )

    @property
    def format(self) -> str:
        return self.choice(["format"], list(_TYPES))

    @property
    def _has_utc_clocks(self) -> bool:
        """Avro's older mapping reads an instant as the time on a clock in UTC."""
        return self.format == "avro" and self.option("avro.timestamp_mapping.legacy") == "true"

    def store(self, *, written: bool) -> DataObject:
        if self.format == "avro":
            self.choice(["avro.encoding"], ["binary"], "binary")
        row = f.row(self.declaration.physical)
        row = retyped(row, "TIMESTAMP", "TIMESTAMP_LTZ") if self._has_utc_clocks and not written else row
        settings: dict[str, Any] = {
            "type": _TYPES[self.format],
            "path": self._path(written),
            "schema": sql.spark_ddl(row.spark),
            "partitions": self.table.partitions,
        }
        if self.format.endswith("csv"):
            settings["csvOptions"] = self._csv_options()
        return self.element(DataObject, settings, "path")

    def _path(self, written: bool) -> str:
        """A source is a part of the project. A sink is data, which a release keeps apart from its files."""
        files, at = self.files, place_of(self.declaration, "path")
        if "path" not in self.table.options and self.declaration.data_file and not written:
            return str(files.path(self.declaration.data_file))
        path = self.required("path")
        if DATA_PATH in path:
            name = path.partition(DATA_PATH)[2].strip("/")
            if written:
                return files.package.name_of(f"data/{name}")
            return str(files.path(files.data_file(name, self.declaration.folder, at)))
        if ":" in path or path.startswith("/"):
            return path
        name = files.package.name_of(path)
        return str(files.path(name)) if not written and files.path(name).exists() else name

    def _csv_options(self) -> dict[str, Any]:
        given = {ours: self.option(f"{self.format}.{name}") for name, ours in _CSV_OPTIONS.items()}
        path = self.option("path", default=DATA_PATH) or ""
        # Upstream takes the header off a file that it copies to the data path.
        header = DATA_PATH in path or self.option(f"{self.format}.skip-header") == "true"
        return {"header": header, **{name: value for name, value in given.items() if value is not None}}

    def rows(self) -> dict[str, exp.Query]:
        steps = super().rows()
        for cast in list(steps["_read"].find_all(exp.Cast)) if self._has_utc_clocks else ():
            if str(cast.to.args.get("kind")) == str(f.TIMESTAMP.spark):
                cast.replace(fill("convert_timezone(current_timezone(), 'UTC', CAST($0 AS timestamp_ntz))", cast.this))
        return steps
