"""Regular expressions that find whatever could make DuckDB read a JSON document otherwise than Spark.

They look at a name at any depth, and inside strings too. So they also match harmless documents, which then take the
careful way.
"""

from __future__ import annotations

import re

from millpond.sql import types as t

# DuckDB takes a trailing comma, `nan` and `inf`. An escape could hide a name.
_ALWAYS = (r",\s*[\]}]", r"[:,\[]\s*-?(?i:nan|inf)", r"\\u", r"^\s*[^\s{]")
_NUMBER = r"[-+.\deE]+"
_STRING = r'"(?:[^"\\]|\\.)*"'
_MOST_NAMES = 64


def doubts_about_scalar(name: str) -> str:
    """For a member that is read as text. Only strings, booleans and plain whole numbers are written alike."""
    return _any_of([rf'"{name}"\s*:\s*(?:[\[{{]|-0|-?\d+[.eE]|-?\d{{19}})'])


def doubts_about_struct(schema: t.DataType) -> str | None:
    """None for a schema that has no such expression, as it has maps, decimals or arrays of more than scalars."""
    members = _members(schema) if isinstance(schema, t.StructType) else []
    if not 0 < len(members) <= _MOST_NAMES or len(dict(members)) < len(members):
        return None
    doubts = []
    for name, type_ in members:
        if not re.fullmatch(r"[\w -]+", name) or not (misfit := _misfit(type_)):
            return None
        doubts += [rf'"{name}"\s*:\s*(?:{misfit})', rf'"{name}"\s*:.*"{name}"\s*:']
    return _any_of(doubts)


def _any_of(doubts: list[str]) -> str:
    return "(?s)" + "|".join([*_ALWAYS, *doubts])


def _members(schema: t.StructType) -> list[t.Field]:
    inner = (_members(type_) for _, type_ in schema if isinstance(type_, t.StructType))
    return [*schema, *(field for fields in inner for field in fields)]


def _misfit(type_: t.DataType) -> str | None:
    """Matches the start of a value that is neither null nor of this type."""
    if type_ in (t.STRING, t.BINARY, *t.DATETIMES):
        return r'[^\s"n\]]'
    if type_ in t.INTEGERS:
        return r"[^\s\dn\]-]|-?\d+[.eE]|-?\d{19}"
    if type_ == t.DOUBLE:
        return r"[^\s\dn\]-]|-0[^.]|-?\d{19}"
    if type_ == t.BOOLEAN:
        return r"[^\stfn\]]"
    if isinstance(type_, t.StructType):
        return r"[^\s{n]"
    if isinstance(type_, t.ArrayType) and isinstance(type_.element, t.Primitive) and (item := _misfit(type_.element)):
        return rf"[^\s\[n]|\[(?:\s*(?:{_STRING}|{_NUMBER}|true|false|null)\s*,)*\s*(?:{item})"
    return None
