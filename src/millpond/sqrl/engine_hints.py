"""The hint `engine(iceberg)`, which keeps a copy of a table in the Iceberg catalog that the package names."""

from __future__ import annotations

from millpond.sql.flink.syntax.tokens import Place
from millpond.sqrl.declarations import Declaration
from millpond.sqrl.hints import Preface
from millpond.sqrl.packages import Package
from millpond.sqrl.script import ScriptTable
from millpond.sqrl.statements import CreateTable
from millpond.sqrl.units import WAREHOUSE


def iceberg_hint(preface: Preface) -> Place | None:
    """The place of the hint that asks for Iceberg, if one does."""
    names = (name for name in ("engine", "exec") if "iceberg" in map(str.lower, preface.hints.get(name, ())))
    return next((preface.places[name] for name in names), None)


def iceberg_sink(table: ScriptTable, package: Package, at: Place) -> Declaration:
    """The table in Iceberg, as CREATE TABLE would declare it."""
    given = {key: str(value) for key, value in package.get("connectors", "iceberg", default={}).items()}
    options = {"catalog-name": "default_catalog", **given, "connector": "iceberg"}
    if "catalog-impl" not in options and options.setdefault("catalog-type", "hadoop") == "hadoop":
        options["warehouse"] = options.get("warehouse", f"{WAREHOUSE}/iceberg")
    types = {name: type_ for name, type_, _ in table.columns}
    key = [] if any(types[name].nullable for name in table.key) else [(name, at) for name in table.key]
    partitions = [name for name in types if name.lower() in map(str.lower, table.hints.get("partition_key", ()))]
    placed = {name: (value, at) for name, value in options.items()}
    name = table.name.replace(".", "_")
    return Declaration(CreateTable(at, name, key=key, partitions=partitions, options=placed), "")
