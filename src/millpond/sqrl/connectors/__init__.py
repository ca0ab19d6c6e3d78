"""Flink's connectors, as our data objects. A new one is one module and one line in `CONNECTORS`."""

from __future__ import annotations

from importlib import import_module

from millpond.diagnostics import suggest
from millpond.sqrl.connectors.connector import Connector
from millpond.sqrl.declarations import Declaration
from millpond.sqrl.modules import ScriptFiles

CONNECTORS = {
    "filesystem": "filesystem.FileSystem",
    **dict.fromkeys(("kafka", "kafka-safe", "upsert-kafka", "upsert-kafka-safe"), "kafka.Kafka"),
    **dict.fromkeys(("jdbc", "jdbc-sqrl"), "tables.Jdbc"),
    "iceberg": "tables.Iceberg",
    "datagen": "datagen.DataGen",
    "print": "printing.Print",
    "blackhole": "printing.BlackHole",
}


def connector_for(declaration: Declaration, id_: str, files: ScriptFiles) -> Connector:
    if "connector" not in declaration.table.options:
        raise declaration.table.at.error(f"the table '{declaration.table.name}' has no option 'connector'")
    name, at = declaration.table.options["connector"]
    if name not in CONNECTORS:
        raise at.error(f"the connector '{name}' is not supported", suggest(name, CONNECTORS, listing="there are"))
    module, _, class_ = CONNECTORS[name].partition(".")
    connector: Connector = getattr(import_module(f"{__name__}.{module}"), class_)(declaration, id_, files)
    return connector
