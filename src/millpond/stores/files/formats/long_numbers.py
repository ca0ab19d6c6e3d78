"""Keeps every digit of a JSON number that is read as text or as an integer. An engine takes it for a double."""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterator
from pathlib import Path

from millpond.engines import trees
from millpond.engines.scratch import fresh_path
from millpond.sql import types as t

_DOUBLE_LETTERS = (16, 25)
"""The least and the greatest length of a double's text that may lack digits of its number."""
_DOUBLE = r"^-?\d+\.\d+(e[-+]?\d+)?$"
_LONG_NUMBER = re.compile(rb"-?(?=[\d.]{17})\d+\.\d+([eE][-+]?\d+)?")
_NUMBERS = rb"-?\d[\d.eE+-]*|\[[][\s\d.,eE+nul-]*\]"


def may_lack_digits(type_: t.DataType, value: trees.Node | None = None, depth: int = 0) -> trees.Node:
    """Whether a row whose leaves are text, or a `value` in it, has a long double where `type_` wants all digits."""
    if isinstance(type_, t.StructType):
        members = ((trees.column(name) if value is None else trees.member(value, name), inner) for name, inner in type_)
        return trees.any_of(may_lack_digits(inner, member, depth) for member, inner in members)
    if value is None or not _is_exact(type_):
        return trees.literal(False)
    if isinstance(type_, t.ArrayType):
        item = trees.column(f"item{depth}")
        flags = trees.each(value, item.name, may_lack_digits(type_.element, item, depth + 1))
        return trees.call("array_contains", flags, trees.literal(True))
    is_long = trees.call("length", value.copy()).between(*_DOUBLE_LETTERS)
    return trees.when(is_long, trees.call("regexp_like", value.copy(), trees.literal(_DOUBLE)))


def quoted_copy(folder: Path, schema: t.Schema, path: str) -> str:
    """A copy of a file in plain UTF-8, in which the long numbers of those fields are text."""
    keys = b"|".join(re.escape(key.encode()) for key in set(_exact_keys(schema)))
    fields = re.compile(rb'"(?:%b)"\s*:\s*(%b)' % (keys, _NUMBERS), re.IGNORECASE)
    copy = fresh_path(folder, ".json")
    with Path(path).open("rb") as file:
        text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with text, copy.open("wb") as out:
        done = 0
        for start, end in (field.span(1) for field in fields.finditer(text)):
            out.write(text[done:start] + _LONG_NUMBER.sub(rb'"\g<0>"', text[start:end]))
            done = end
        out.write(text[done:])
    return str(copy)


def _is_exact(type_: t.DataType) -> bool:
    """Or may hold a field that is."""
    if isinstance(type_, t.ArrayType):
        return _is_exact(type_.element)
    return isinstance(type_, t.StructType) or type_ in (t.STRING, *t.INTEGERS)


def _exact_keys(type_: t.DataType) -> Iterator[str]:
    if isinstance(type_, t.ArrayType):
        yield from _exact_keys(type_.element)
    for name, inner in type_ if isinstance(type_, t.StructType) else ():
        yield from [name] if _is_exact(inner) else []
        yield from _exact_keys(inner)
