"""Compares the columns of rows with those of a table, down to nested fields, which are named like `address.zip`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from millpond.sql import types as t


def _element(type_: t.DataType) -> t.DataType:
    """What a type holds, below any arrays and maps."""
    if isinstance(type_, t.ArrayType):
        return _element(type_.element)
    return _element(type_.value) if isinstance(type_, t.MapType) else type_


def lacking(given: t.DataType, target: t.DataType, prefix: str = "") -> Iterator[str]:
    """The paths of the columns and fields that `target` has and `given` lacks."""
    given = _element(given)
    target = _element(target)
    if isinstance(given, t.StructType) and isinstance(target, t.StructType):
        for name, type_ in target:
            if found := given.find(name):
                yield from lacking(found.type, type_, f"{prefix}{name}.")
            else:
                yield prefix + name


def retyped(before: t.Schema, after: t.Schema, prefix: str = "") -> Iterator[str]:
    """Describes each column and field that both have, in different types."""
    for name, new in after:
        old = found.type if (found := before.find(name)) else new
        old_element = _element(old)
        new_element = _element(new)
        if isinstance(old_element, t.StructType) and isinstance(new_element, t.StructType):
            yield from retyped(old_element, new_element, f"{prefix}{name}.")
        elif old != new and t.UNKNOWN not in (old, new):
            yield f"'{prefix}{name}' from {old} to {new}"


def under_stored_names(type_: t.DataType, renamed: Mapping[str, str], prefix: str = "") -> t.DataType:
    """The type with the stored name for each renamed field. `renamed` has stored paths, each with its new name."""
    if isinstance(type_, t.ArrayType):
        return t.ArrayType(under_stored_names(type_.element, renamed, prefix))
    if isinstance(type_, t.MapType):
        return t.MapType(type_.key, under_stored_names(type_.value, renamed, prefix))
    if not isinstance(type_, t.StructType):
        return type_
    stored_names = {}
    for path, new_name in renamed.items():
        parent, dot, name = path.rpartition(".")
        if (parent + dot).lower() == prefix.lower():
            stored_names[new_name.lower().removeprefix(prefix.lower())] = name
    fields = []
    for name, inner in type_:
        stored_name = stored_names.get(name.lower(), name)
        if stored_name.lower() not in stored_names and stored_name != name and type_.find(stored_name):
            raise BothNamesError(f"the rows have both '{prefix}{stored_name}' and its new name '{name}'")
        fields.append(t.Field(stored_name, under_stored_names(inner, renamed, f"{prefix}{stored_name}.")))
    return t.StructType(tuple(fields))


class BothNamesError(ValueError):
    """Rows have a column under its stored name and under its new one."""
