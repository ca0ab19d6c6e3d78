"""Tells from an output whether the values of an optional key now come under another key."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

from millpond.engines import Engine, Frame, trees
from millpond.sql import types as t
from millpond.stores.rows.difference import matched

_SAMPLE = 2000
_STORED_VERSIONS = 10 * _SAMPLE
_MANY = 10
"""So many records do not agree by chance."""
_SEVERAL = 3
_COMMON_VALUES: set[Hashable] = {"", "true", "false", 0, 1}
"""Unrelated keys often agree in these."""

Record = dict[str, Any]


class MovedValues:
    """Holds the first records of a file against an output, whose columns have the names of the declared keys."""

    def __init__(self, engine: Engine, records: Frame, stored: Frame, key: Sequence[str], declared: t.Schema) -> None:
        """`records` has all keys of the file, with text for their values. `key` is the output's primary key."""
        self._engine = engine
        self._records = records
        self._stored = stored
        self._columns = [name for name in declared.names if stored.schema.find(name)]
        plain = [
            field.name.lower()
            for field in records.schema
            if field.type == t.STRING and declared.find(field.name) and stored.schema.find(field.name)
        ]
        own = [name.lower() for name in key if name.lower() in plain]
        self._identity = own or plain
        """The columns by which a record finds its stored rows."""
        self._matches: dict[tuple[str, ...], list[Record]] = {}

    def have_moved(self, path: Sequence[str], new: Sequence[str], *, by_record_only: bool) -> bool:
        """Whether `new` has the values of `path`. By record, or else by which values come."""
        if not self._stored.schema.find(path[0]):
            return False
        delivered = [(record, values) for record in self._delivered if (values := _values(record, new))]
        if not delivered:
            return False
        identity = [name for name in self._identity if name != path[0]]
        before = defaultdict(set)
        for row in self._stored_rows_of(identity):
            if values := _values(row, path):
                before[_identify(row, identity)].add(values)
        pairs = [
            (values, before[id_]) for record, values in delivered if (id_ := _identify(record, identity)) in before
        ]
        if pairs:
            same = [values for values, earlier in pairs if values in earlier]
            is_telling = len(same) >= _MANY or any(values - _COMMON_VALUES for values in same)
            return is_telling and 2 * len(same) > len(pairs)
        return not by_record_only and self._resemble([values for _, values in delivered], path)

    def _resemble(self, delivered: Sequence[frozenset[Hashable]], path: Sequence[str]) -> bool:
        """Whether the values of new records are mostly texts that the optional key has had."""
        if not (stored := list(filter(None, (_values(row, path) for row in self._first_stored)))):
            return False
        texts = {one for values in delivered for one in values - _COMMON_VALUES if isinstance(one, str)}
        known = texts.intersection(one for values in stored for one in values)
        return len(known) >= _SEVERAL and 2 * len(known) > len(texts)

    @cached_property
    def _sample(self) -> Frame:
        return self._engine.materialize(self._first(self._records, _SAMPLE))

    @cached_property
    def _delivered(self) -> list[Record]:
        return self._fetch(self._sample)

    @cached_property
    def _first_stored(self) -> list[Record]:
        return self._fetch(self._first(self._stored, _SAMPLE, self._columns))

    def _stored_rows_of(self, identity: Sequence[str]) -> list[Record]:
        """The stored rows that have the identity of a delivered record."""
        if identity and tuple(identity) not in self._matches:
            engine = self._engine
            texts = {f"_mp_{name}": trees.cast(trees.column(name), t.STRING) for name in identity}
            stored, wanted = (
                engine.select(rows, *map(trees.column, kept), *(trees.named(v.copy(), k) for k, v in texts.items()))
                for rows, kept in ((self._stored, self._columns), (self._sample, ()))
            )
            found = self._first(matched(engine, stored, wanted, list(texts)), _STORED_VERSIONS, self._columns)
            self._matches[tuple(identity)] = self._fetch(found)
        return self._matches.get(tuple(identity), [])

    def _first(self, rows: Frame, count: int, columns: Sequence[str] = ()) -> Frame:
        return self._engine.derive(trees.select(rows, *map(trees.column, columns)).limit(count, copy=False), rows)

    def _fetch(self, rows: Frame) -> list[Record]:
        names = [name.lower() for name in rows.schema.names]
        return [dict(zip(names, row, strict=True)) for row in self._engine.rows(rows)]


def _identify(record: Record, columns: Sequence[str]) -> Hashable:
    return tuple(_comparable(record[name]) for name in columns)


def _values(record: Record, path: Sequence[str]) -> frozenset[Hashable]:
    """All plain values at or below a path."""
    return frozenset(map(_comparable, _leaves(record.get(path[0]), path[1:])))


def _leaves(value: object, path: Sequence[str]) -> Iterator[object]:
    if isinstance(value, dict):
        for name, inner in value.items():
            if not path or str(name).lower().rpartition(":")[2] == path[0]:
                yield from _leaves(inner, path[1:])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, path)
    elif value is not None and not path:
        yield value


def _comparable(value: object) -> Hashable:
    """A stored value and the text that it was read from give the same."""
    text = str(value).strip()
    with suppress(ArithmeticError):
        if (number := Decimal(text)).is_finite():
            return number
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        return time if time.tzinfo else time.replace(tzinfo=UTC)
    return text.lower()
