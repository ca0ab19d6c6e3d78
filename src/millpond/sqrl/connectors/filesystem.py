"""The connector `filesystem`."""

from __future__ import annotations

from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from sqlglot import exp

from millpond import sql
from millpond.diagnostics import MillpondError
from millpond.model import DataObject
from millpond.sql.flink import types as f
from millpond.sql.flink.rules.operators import EPOCH
from millpond.sql.flink.terms import fill
from millpond.sql.trees import Node, column, connected
from millpond.sqrl.connectors.connector import DATA_PATH, Connector, select
from millpond.sqrl.declarations import place_of, retyped
from millpond.sqrl.folders import PLACE
from millpond.stores.store import Store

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
    """Reads or writes a file or a folder."""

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

    @property
    def _skips_bad_records(self) -> bool:
        names = (f"{name}.ignore-parse-errors" for name in (self.format, self.format.removeprefix("flexible-")))
        return self.format.endswith(("json", "csv")) and (self.option(*names) or "").lower() == "true"

    @property
    def is_folder(self) -> bool:
        path = self.option("path", default=DATA_PATH) or DATA_PATH
        if DATA_PATH in path:
            return False
        place = self.files.path(self.files.package.name_of(path))
        return place.is_dir() if ":" not in path and place.exists() else not PurePosixPath(path).suffix

    @property
    def is_unbounded(self) -> bool:
        return "source.monitor-interval" in self.table.options and self.is_folder

    def position(self) -> Node:
        return column(PLACE) if self.is_folder and not self.is_unbounded else super().position()

    def store(self, *, written: bool) -> DataObject:
        if self.format == "avro":
            self.choice(["avro.encoding"], ["binary"], "binary")
        row = f.row(self.declaration.physical)
        row = retyped(row, "TIMESTAMP", "TIMESTAMP_LTZ") if self._has_utc_clocks and not written else row
        is_lenient = self._skips_bad_records and not written
        if is_lenient:
            row = _as_text(row)
        settings: dict[str, Any] = {
            "type": _TYPES[self.format],
            "path": self.path(written),
            "schema": sql.spark_ddl(row.spark),
            "partitions": self.table.partitions,
        }
        if self.format.endswith("csv"):
            settings["csvOptions"] = self._csv_options()
            if not written and settings["csvOptions"]["header"] and (header := self._other_header(settings)):
                self.names_in_store = {x.name: name for x, name in zip(row.fields, header, strict=True)}
                renamed = (x._replace(name=name) for x, name in zip(row.fields, header, strict=True))
                settings["schema"] = sql.spark_ddl(f.schema(renamed))
        if self.format.endswith("json") and not written:
            settings["allowMissingColumns"] = ["*"]  # As in Flink, a missing field is null.
        store = self.element(DataObject, settings, "path")
        if is_lenient:
            from millpond.sqrl.lenient_files import LenientCsv, LenientJsonLines

            return (LenientCsv if self.format.endswith("csv") else LenientJsonLines).model_construct(**dict(store))
        if self.format.endswith("json") and not written:
            from millpond.sqrl.json_lines import JsonLines

            return JsonLines.model_construct(**dict(store))
        return store

    def _other_header(self, settings: dict[str, Any]) -> list[str] | None:
        """Flink goes by position, so a header may have other names. Those that it shares have to be in their places."""
        own = [given.name.lower() for given in self.declaration.physical]
        store = self.element(DataObject, {**settings, "schema": None}, "path")
        with suppress(MillpondError, OSError):  # The run reports a file that cannot be read.
            if isinstance(store, Store) and self.files.tree.env != {} and store.is_local(self.files.lake):
                header = schema.names if (schema := store.open(self.files.lake).columns()) else []
                pairs = list(zip(own, map(str.lower, header), strict=False))
                if len(header) == len(own) and all(name == given or given not in own for name, given in pairs):
                    return header
        return None

    def path(self, written: bool) -> str:
        """A source is a part of the project. A sink is data, which a release keeps apart from its files."""
        files = self.files
        at = place_of(self.declaration, "path")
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
        if self._skips_bad_records:
            return self._leniently(steps["_read"])
        for cast in list(steps["_read"].find_all(exp.Cast)) if self._has_utc_clocks else ():
            if str(cast.to.args.get("kind")) == str(f.TIMESTAMP.spark):
                cast.replace(fill(f"{EPOCH} + INTERVAL '0.000001' SECOND * unix_micros($0)", cast.this))
        return steps

    def _leniently(self, read: exp.Query) -> dict[str, exp.Query]:
        """As in Flink, a value that does not fit its column is null. A row is skipped if that cannot be."""
        for cast in list(read.find_all(exp.Cast)):
            cast.replace(exp.TryCast(**cast.args))
        required = [fill("$0 IS NOT NULL", column(x.name)) for x in self.declaration.stored if not x.type.nullable]
        values = {name: column(name) for name in read.named_selects}
        return {"_read": read, "_sound": select("_read", values, connected(exp.And, required) if required else None)}


def _as_text(row: f.Type) -> f.Type:
    """With text in place of each type whose values may fail to parse."""
    for kind in (*f.NUMBERS, *f.DATETIMES, "BOOLEAN"):
        row = retyped(row, kind, "STRING")
    return row
