"""Writes a source or a sink as Flink's CREATE TABLE."""

from __future__ import annotations

from pathlib import Path

from millpond.diagnostics import refuse_errors
from millpond.flink.passages import WITHOUT_FLINK, PassageWriter, refuse_foreign_type
from millpond.sql.flink import types as f
from millpond.sql.flink.syntax import nodes as n
from millpond.sqrl.connectors.connector import DATA_PATH
from millpond.sqrl.connectors.filesystem import FileSystem
from millpond.sqrl.declarations import Declaration, place_of
from millpond.sqrl.modules import ScriptFiles

# Flink would keep a file hidden for half an hour.
_ROLLING = {"sink.rolling-policy.rollover-interval": "1 min", "sink.rolling-policy.check-interval": "10 s"}
_IN_FLINK = {
    "connector": {"kafka-safe": "kafka", "upsert-kafka-safe": "upsert-kafka", "jdbc-sqrl": "jdbc"},
    "format": {"flexible-json": "json", "flexible-csv": "csv"},
}
"""Flink's own names for what DataSQRL has wrapped."""


class _AnyConnector(FileSystem):
    """Fills in options and finds paths as the embedded engine does, and leaves it to Flink to judge them."""

    known = ("*",)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def table_options(
    declaration: Declaration, files: ScriptFiles, base: Path, *, written: bool, filled: bool
) -> dict[str, str]:
    """With `filled`, environment variables are filled in. Without it they stay, as they may hold secrets."""
    table = declaration.table
    if "connector" not in table.options:
        raise table.at.error(f"'{table.name}' gets its rows from the API, and so cannot run on Flink", WITHOUT_FLINK)
    connector = _AnyConnector(declaration, table.name, files)
    options = {}
    for name, (text, _) in table.options.items():
        value = str(connector.option(name)) if filled or "${sqrl:" in text else text
        options[name.replace("flexible-", "")] = _IN_FLINK.get(name.rpartition(".")[2], {}).get(value, value)
    for name, (text, _) in table.options.items():
        if text == "flexible-json":
            options.setdefault(f"{name.removesuffix('format')}json.timestamp-format.standard", "ISO-8601")
    if filled:
        refuse_errors(connector.lacking)
    if options["connector"] != "filesystem":
        return options
    path = options.get("path", DATA_PATH)
    has_header = options.pop("csv.skip-header", "") == "true" or (DATA_PATH in path and not written)
    if options.get("format") == "csv" and has_header:
        hint = "use JSON, or files with no header"
        raise place_of(declaration, "format").error("Flink cannot read or write the header of a CSV file", hint)
    if "${" not in path.replace(DATA_PATH, ""):
        path = connector.path(written)
        options["path"] = path if ":" in path else str(base / path)
    if written:
        options |= {name: value for name, value in _ROLLING.items() if name not in options}
    return options


def create_table(name: str, declaration: Declaration, options: dict[str, str], writer: PassageWriter) -> str:
    table = declaration.table
    elements = [f"{f.quoted(column.name)} {_column(column, writer)}" for column in table.columns]
    if table.event_time and table.watermark:
        time, at = table.event_time
        elements.append(f"WATERMARK FOR {f.quoted(time)} AS {writer.expression(table.watermark, at)}")
    if table.key:
        elements.append(f"PRIMARY KEY ({', '.join(map(f.quoted, declaration.key))}) NOT ENFORCED")
    partitions = f" PARTITIONED BY ({', '.join(map(f.quoted, table.partitions))})" if table.partitions else ""
    settings = [f"{literal(key)} = {literal(value)}" for key, value in options.items()]
    return f"CREATE TEMPORARY TABLE {f.quoted(name)} {_listed(elements)}{partitions} WITH {_listed(settings)}"


def _column(column: n.ColumnDefinition, writer: PassageWriter) -> str:
    if column.computed:
        return f"AS {writer.expression(column.computed, column.at)}"
    assert column.type
    refuse_foreign_type(column.type, column.at)
    metadata = f" METADATA FROM {literal(column.metadata)} VIRTUAL" if column.metadata else ""
    return column.type.ddl() + metadata


def _listed(items: list[str]) -> str:
    return "(\n  " + ",\n  ".join(items) + "\n)"
