"""SQLite, through Python's own module. Any column can hold any value, so each is checked as it is read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2s
from os.path import normpath
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from millpond.diagnostics import DataError
from millpond.sql import types as t
from millpond.stores.tables.jdbc.dialect import SIZE, DatabaseColumn, Dialect, Hashing, Native, TableName
from millpond.stores.tables.jdbc.session import DatabaseSession
from millpond.stores.tables.jdbc.urls import DatabaseUrl, Parameters, UrlError

if TYPE_CHECKING:
    import pyarrow as pa

_WAIT_MS = 600_000
# The order is that of https://www.sqlite.org/datatype3.html#determination_of_column_affinity
DIALECT = Dialect(
    name="SQLite",
    natives=(
        Native(r"bool(ean)?", t.BOOLEAN),
        Native(r"date", t.DATE, compared="date({})"),
        Native(r"timestamptz|timestamp with time zone", t.TIMESTAMP, compared="datetime({})"),
        Native(r"(timestamp|datetime)(\(\d\))?", t.TIMESTAMP_NTZ, compared="datetime({})"),
        Native(rf"(decimal|decimal_text|numeric)(?= ?\(){SIZE}", t.UNKNOWN, "CAST({} AS TEXT)", None),
        Native(r".*int.*", t.BIGINT),
        Native(r".*(char|clob|text).*", t.STRING),
        Native(r".*blob.*", t.BINARY),
        Native(r".*(real|floa|doub).*", t.DOUBLE),
    ),
    other=Native("", t.UNKNOWN, compared=None),
    created={
        **dict.fromkeys(t.INTEGERS, "INTEGER"),
        **dict.fromkeys((t.FLOAT, t.DOUBLE), "REAL"),
        t.BOOLEAN: "BOOLEAN",
        t.STRING: "TEXT",
        t.BINARY: "BLOB",
        t.DATE: "DATE",
        t.TIMESTAMP: "TIMESTAMPTZ",
        t.TIMESTAMP_NTZ: "TIMESTAMP",
    },
    decimals={15: "DECIMAL", 38: "DECIMAL_TEXT"},  # A number keeps 15 digits; with TEXT in its type, it stays text.
    exact="{} COLLATE BINARY",
    hashing=Hashing("millpond_hash({})", most_values=127),  # No function takes more arguments.
    temporary=(
        "CREATE TEMP TABLE {temporary} AS SELECT {columns} FROM {table} WHERE 0",
        "CREATE INDEX {temporary}_key ON {temporary} ({index})",
    ),
    widen=(
        "ALTER TABLE {table} ADD millpond_wider {type}",
        "UPDATE {table} SET millpond_wider = {column}",
        "ALTER TABLE {table} DROP {column}",
        "ALTER TABLE {table} RENAME millpond_wider TO {column}",
    ),
    widening_drops_default=True,
    quotes="``",  # In double quotes, a name that is not there would be taken for text.
    ignores_case=True,
    name_parts=1,
    is_a_file=True,
    date="'{}'",
    timestamp="'{}'",
    refuses=frozenset({"nan"}),
)
_STORAGE_CLASSES = {"integer": t.BIGINT, "real": t.DOUBLE, "integer,real": t.DOUBLE, "blob": t.BINARY}
_KEEPS_TEXT = re.compile(r"^$|char|clob|text|blob", re.IGNORECASE)
_NUMBER = r"^\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*$"
_PLAIN_NUMBER = r"^(0|-?[1-9]\d{0,17}|-?(0|[1-9]\d{0,8})\.\d{0,5}[1-9])$"


class SqliteSession(DatabaseSession):
    """A connection to a SQLite file."""

    dialect = DIALECT
    driver = "sqlite3"

    @staticmethod
    def parse(url: str) -> DatabaseUrl:
        path, _, query = url.split(":", 2)[2].partition("?")
        path = unquote(path.removeprefix("file:").removeprefix("//")) if path.startswith("file:") else path
        if not path or path.startswith(":"):
            raise UrlError("the URL names no file, so nothing would be kept", "write jdbc:sqlite:path/to/file.db")
        parameters = Parameters.of_query(query)
        options = {
            "path": path,
            "mode": parameters.choice("mode", {mode: mode for mode in ("ro", "rw", "rwc")}),
            "wait": parameters.number("busy_timeout") or _WAIT_MS,
            "foreign_keys": parameters.flag("foreign_keys"),
            "journal_mode": parameters.choice("journal_mode", {m: m for m in ("delete", "truncate", "persist", "wal")}),
        }
        parameters.finish("cache cache_size synchronous temp_store transaction_mode date_class date_string_format")
        return DatabaseUrl(options, place=f"sqlite:{normpath(path)}")

    def connect(self, base: Path, *, writing: bool) -> Any:
        options = self.address.options
        path = (base / options["path"]).resolve()
        if writing:
            path.parent.mkdir(parents=True, exist_ok=True)
        # A reader does not ask for `ro`, with which it could not undo the write of a process that was killed.
        usual_mode = "rwc" if writing else "rw"
        mode = options["mode"] if options["mode"] in ("ro", "rw") else usual_mode
        connection = self.module.connect(
            f"{path.as_uri()}?mode={mode}" if writing or path.exists() else ":memory:",
            timeout=options["wait"] / 1000,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        connection.create_function("millpond_hash", -1, _hash, deterministic=True)
        for pragma in ("foreign_keys", "journal_mode"):
            if writing and options[pragma]:
                connection.execute(f"PRAGMA {pragma} = {options[pragma]}")
        return connection

    def describe(self, table: TableName) -> list[DatabaseColumn]:
        rows = self.rows(f"PRAGMA table_xinfo({DIALECT.quote(table.name)})")
        has_one_key = sum(bool(row[5]) for row in rows) == 1
        return [
            DIALECT.column(
                name,
                native,
                required=bool(required),
                filled=default is not None or hidden > 1 or (has_one_key and key and native.upper() == "INTEGER"),
            )
            for _, name, native, required, default, key, hidden in rows
            if hidden != 1
        ]

    def primary_key(self, table: TableName) -> list[str]:
        query = f"SELECT name FROM pragma_table_info({DIALECT.literal(table.name)}) WHERE pk ORDER BY pk"
        return [name for (name,) in self.rows(query)]

    def describe_query(self, query: str) -> list[DatabaseColumn]:
        self.execute(f"CREATE TEMP VIEW millpond_query AS {query}")
        return self.describe(TableName("millpond_query"))

    def resolve(self, source: str, columns: Sequence[DatabaseColumn]) -> Sequence[DatabaseColumn]:
        if not (untyped := [column.name for column in columns if column.type == t.UNKNOWN]):
            return columns
        kinds = ", ".join(f"group_concat(DISTINCT nullif(typeof({DIALECT.quote(name)}), 'null'))" for name in untyped)
        found = (",".join(sorted((text or "").split(","))) for text in self.rows(f"SELECT {kinds} FROM {source}")[0])
        types = {name: _STORAGE_CLASSES.get(kind, t.STRING) for name, kind in zip(untyped, found, strict=True)}
        return [replace(column, type=types.get(column.name, column.type)) for column in columns]

    def cascading_tables(self, table: TableName) -> list[TableName]:
        rows = self.rows(
            "SELECT m.name FROM sqlite_master m, pragma_foreign_key_list(m.name) k, pragma_foreign_keys p "
            f'WHERE p.foreign_keys AND k."table" = {DIALECT.literal(table.name)} COLLATE NOCASE '
            "AND m.name <> k.\"table\" COLLATE NOCASE AND k.on_delete NOT IN ('NO ACTION', 'RESTRICT')"
        )
        return [TableName(*row) for row in rows]

    def script(self, text: str) -> None:
        statement = ""  # `executescript` would commit first.
        for piece in text.split(";"):
            statement += f"{piece};"
            if self.module.complete_statement(statement):
                self.execute(statement)
                statement = ""
        self.execute(statement)

    def insert(self, table: str, columns: Sequence[DatabaseColumn], batches: Any) -> None:
        numbers = [index for index, column in enumerate(columns) if _is_rounded(column)]
        batches = (_with_text_kept(_with_few_digits(batch, numbers), columns) for batch in batches)
        super().insert(table, columns, batches)

    def parameters(self, values: pa.Array) -> list[Any]:
        import pyarrow as pa
        import pyarrow.compute as pc

        if pa.types.is_timestamp(values.type):  # As SQLite's own functions spell it.
            values = pc.replace_substring(values.cast(pa.timestamp("us")).cast(pa.string()), ".000000", "")
        elif pa.types.is_decimal(values.type) or pa.types.is_date(values.type):
            values = values.cast(pa.string())
        return list(values.to_pylist())

    def begin(self) -> None:
        self.execute("BEGIN IMMEDIATE")


def _hash(*values: Any) -> int:
    """SQLite has no hash function of its own."""
    return int.from_bytes(blake2s(ascii(values).encode(), digest_size=4).digest(), "big")


def _is_rounded(column: DatabaseColumn) -> bool:
    return isinstance(column.type, t.DecimalType) and column.type.precision > 15 and "text" not in column.native.lower()


def _with_few_digits(batch: pa.RecordBatch, numbers: Sequence[int]) -> pa.RecordBatch:
    """A wide decimal column that somebody else has declared still keeps only 15 digits."""
    import pyarrow as pa
    import pyarrow.compute as pc

    for index in numbers:
        texts = batch.column(index).cast(pa.string())
        digits = pc.utf8_trim(pc.replace_substring_regex(texts, r"E.*|\D", ""), "0")
        if len(long := texts.filter(pc.greater(pc.utf8_length(digits), 15))):
            message = f"SQLite would round {long[0]} in the column '{batch.schema.names[index]}' to 15 digits"
            raise DataError(message, hint="declare the column as DECIMAL_TEXT(precision, scale)")
    return batch


def _with_text_kept(batch: pa.RecordBatch, columns: Sequence[DatabaseColumn]) -> pa.RecordBatch:
    """A column of any other type than text, even STRING or UUID, makes a number of text that looks like one."""
    import pyarrow as pa
    import pyarrow.compute as pc

    for texts, column in zip(batch.columns, columns, strict=True):
        if texts.type == pa.string() and not _KEEPS_TEXT.search(column.native):
            numbers = texts.filter(pc.match_substring_regex(texts, _NUMBER))
            if len(changed := numbers.filter(pc.invert(pc.match_substring_regex(numbers, _PLAIN_NUMBER)))):
                message = f"SQLite would make a number of '{changed[0]}' in the {column.native} column '{column.name}'"
                raise DataError(message, hint="declare the column as TEXT, or cast the value to a number")
    return batch
