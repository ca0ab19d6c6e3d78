"""A Delta table's columns, under the names that users see and those that its files and its log use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any
from uuid import uuid4

from millpond.sql.types import Schema
from millpond.stores.selection import PartitionValues
from millpond.stores.tables.delta.format.partition_values import logged_partition_text
from millpond.stores.tables.delta.format.schema import schema_from_delta, to_delta

PHYSICAL_NAME = "delta.columnMapping.physicalName"
FIELD_ID = "delta.columnMapping.id"
LAST_FIELD_ID = "delta.columnMapping.maxColumnId"
_OF_A_TYPE = ("delta.typeChanges", "__CHAR_VARCHAR_TYPE_STRING")
"""Metadata that no longer holds once a column has been written again in another type."""
_PARTS = {"array": ("element",), "map": ("key", "value")}


@dataclass(frozen=True)
class DeltaColumns:
    """The schema of a table as its log has it, with what follows from it."""

    struct: Mapping[str, Any]
    """The parsed `schemaString`."""
    partition_columns: Sequence[str]
    mapping: str
    """The mode of column mapping: `none`, `name` or `id`."""
    time_zone: str
    """The zone in which a partition value with no offset is read."""

    @cached_property
    def schema(self) -> Schema:
        return schema_from_delta(self.struct)

    @cached_property
    def physical(self) -> Schema:
        """The same columns in the same order, with the names that data files use at every depth."""
        return schema_from_delta(self.struct, self.physical_name) if self.is_mapped else self.schema

    @property
    def is_mapped(self) -> bool:
        return self.mapping != "none"

    def physical_name(self, field: Mapping[str, Any]) -> str:
        """The name of a field of `struct` in data files, statistics and partition values."""
        return str(metadata_of(field).get(PHYSICAL_NAME, field["name"]) if self.is_mapped else field["name"])

    @cached_property
    def physical_names(self) -> dict[str, str]:
        """The physical name of each column, by its name in lower case."""
        return {field["name"].lower(): self.physical_name(field) for field in self.struct["fields"]}

    def fields(self) -> Iterator[tuple[tuple[str, ...], Mapping[str, Any]]]:
        """The fields of `struct` at every depth, each with its physical path."""

        def inside(type_: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Mapping[str, Any]]]:
            if isinstance(type_, str):
                return
            for part in _PARTS.get(type_["type"], ()):
                yield from inside(type_[f"{part}Type"], (*path, part))
            for field in type_.get("fields", ()):
                place = (*path, self.physical_name(field))
                yield place, field
                yield from inside(field["type"], place)

        return inside(self.struct, ())

    @cached_property
    def field_ids(self) -> dict[tuple[str, ...], int]:
        """With column mapping, the id of each field by its physical path."""
        return {path: metadata_of(field)[FIELD_ID] for path, field in self.fields()} if self.is_mapped else {}

    def partition(self, logged: PartitionValues) -> PartitionValues:
        """A file's partition values as the log has them, under their columns' names and in one spelling."""
        given = tuple(logged.items())
        if given not in self._partitions:
            folded = {name.lower(): text for name, text in given}
            values = {}
            for name, type_ in filter(None, map(self.schema.find, self.partition_columns)):
                text = folded.get(self.physical_names[name.lower()].lower())
                values[name] = logged_partition_text(text, type_, self.time_zone) if text else None
            self._partitions[given] = values
        return self._partitions[given]

    @cached_property
    def _partitions(self) -> dict[tuple[tuple[str, str | None], ...], PartitionValues]:
        return {}

    def changed_to(self, schema: Schema, partition_columns: Sequence[str], last_field_id: int) -> DeltaColumns:
        """The columns once the table has this schema. A field that stays keeps its rules, comment and mapping."""
        if self.struct["fields"] and schema == self.schema:
            return self
        ids = count(max([last_field_id, *self.field_ids.values()]) + 1)
        struct = self._merged(to_delta(schema), self.struct, ids)
        spelled = [field.name for field in filter(None, map(schema.find, partition_columns))]
        return DeltaColumns(struct, spelled, self.mapping, self.time_zone)

    def _merged(self, new: Any, old: Any, ids: Iterator[int]) -> Any:
        if isinstance(new, str):
            return new
        if not isinstance(old, Mapping) or old["type"] != new["type"]:
            old = {}
        for part in _PARTS.get(new["type"], ()):
            new[f"{part}Type"] = self._merged(new[f"{part}Type"], old.get(f"{part}Type"), ids)
        for flag in new.keys() & old.keys() & {"containsNull", "valueContainsNull"}:
            new[flag] = old[flag]
        stored = {field["name"].lower(): field for field in old.get("fields", ())}
        for field in new.get("fields", ()):
            before = stored.get(field["name"].lower(), {})
            if before:
                field |= {"nullable": before["nullable"], "metadata": dict(metadata_of(before))}
            elif self.is_mapped:
                field["metadata"] = {FIELD_ID: next(ids), PHYSICAL_NAME: f"col-{uuid4()}"}
            field["type"] = self._merged(field["type"], before.get("type"), ids)
            if field["type"] != before.get("type"):
                field["metadata"] = {key: value for key, value in field["metadata"].items() if key not in _OF_A_TYPE}
        return new


def metadata_of(field: Mapping[str, Any]) -> Mapping[str, Any]:
    return field.get("metadata") or {}
