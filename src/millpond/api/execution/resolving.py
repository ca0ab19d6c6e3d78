"""Gives the value of each field of one request. A relationship is fetched for all rows of a level in one query."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeAlias

from graphql import GraphQLResolveInfo
from graphql.pyutils import Path

from millpond.api.execution.inputs import Claims, accept, claim
from millpond.api.execution.mutations import Append
from millpond.api.execution.statements import Bound, Call
from millpond.api.execution.values import Convert, converter, instant_text
from millpond.api.live.database import Reader
from millpond.api.schema.building import find, is_list, is_page
from millpond.api.schema.service import MAX_ROWS, LimitExceeded, RequestError, Service
from millpond.diagnostics import MillpondError
from millpond.sql.flink.types import FlinkColumn
from millpond.sqrl.script import Function, Mutation

Info: TypeAlias = "GraphQLResolveInfo[Any]"
MAX_VALUES = 1_000_000
MAX_CHARACTERS = 64 * 2**20
_VALUES_BETWEEN_CHECKS = 1000


class Level:
    """The rows that one query has given."""

    def __init__(self, columns: tuple[FlinkColumn, ...], relationships: Mapping[str, Function]) -> None:
        self.readers = _readers(columns)
        self.relationships = relationships
        self.rows: list[ResultRow] = []
        self.fetched: dict[tuple[Function, str], list[list[ResultRow]]] = {}
        """What a relationship gives for each of the rows, by its arguments."""

    def add(self, values: Sequence[Any]) -> ResultRow:
        """They start with the number of a call."""
        self.rows.append(ResultRow(values, self, len(self.rows)))
        return self.rows[-1]


class ResultRow:
    """One row of a result, as the resolver holds it."""

    __slots__ = ("level", "position", "values")

    def __init__(self, values: Sequence[Any], level: Level, position: int) -> None:
        self.values = values
        self.level = level
        self.position = position


@cache
def _readers(columns: tuple[FlinkColumn, ...]) -> dict[str, tuple[int, Convert]]:
    return {column.name: (index, converter(column.type)) for index, column in enumerate(columns, 1)}


class Event(NamedTuple):
    """The root value for one message of a subscription."""

    row: ResultRow


class Resolver:
    """Gives the values of the fields of one request."""

    def __init__(self, service: Service, reader: Reader, append: Append, claims: Claims) -> None:
        self._service = service
        self._reader = reader
        self._append = append
        self._claims = claims
        self._rows = self._values = self._characters = 0
        self.stored: list[str] = []
        """The fields of a mutation that have been stored."""
        self._failure: MillpondError | None = None
        self.lists: list[tuple[Path, Function, list[ResultRow]]] = []
        """Where in the response the rows of each call stand."""

    def __call__(self, parent: Any, info: Info, /, **arguments: Any) -> Any:
        value = self._value(parent, info, arguments)
        self._count(value)
        return value

    def _value(self, parent: Any, info: Info, arguments: dict[str, Any]) -> Any:
        name = info.field_name
        if isinstance(parent, ResultRow):
            level = parent.level
            if name not in level.readers and (relationship := find(level.relationships, name)):
                return self._call(relationship, parent, info, arguments)
            index, convert = find(level.readers, name)  # type: ignore[misc]
            return convert(parent.values[index])
        if isinstance(parent, dict):
            return find(parent, name)
        if isinstance(parent, Event):
            return parent.row
        if isinstance(parent, _Page):
            return parent.field(name)
        if info.parent_type is info.schema.mutation_type and (mutation := find(self._service.mutations, name)):
            result = self._mutate(mutation, arguments)
            self.stored.append(str(info.path.key))
            return result
        function = find(self._service.queries, name)
        return function and self._call(function, None, info, arguments)

    def _count(self, value: Any) -> None:
        """Rows that are fetched once can be shown many times, so what is shown has limits of its own."""
        self._values += 1
        if isinstance(value, str):
            self._characters += len(value)
        elif isinstance(value, list | dict):
            for item in value.values() if isinstance(value, dict) else value:
                self._count(item)
        if self._values > MAX_VALUES:
            raise LimitExceeded(f"the response would have more than {MAX_VALUES:,} values")
        if self._characters > MAX_CHARACTERS:
            raise LimitExceeded(f"the response would have more than {MAX_CHARACTERS // 2**20} MiB of text")
        if not (self._values % _VALUES_BETWEEN_CHECKS or self.stored):  # The caller has to learn what is stored.
            self._reader.check_time()

    def _call(self, function: Function, parent: ResultRow | None, info: Info, arguments: dict[str, Any]) -> Any:
        as_page = is_page(info.return_type, function)
        as_list = is_list(info.return_type)
        limit, offset = _paging(function, arguments) if as_page or as_list else (1, _paging(function, arguments)[1])
        if not parent:
            rows = self._fetch(function, [call_of(function, arguments, self._claims)], limit, offset)[0]
        else:
            level = parent.level
            key = (function, repr((arguments, limit)))
            if key not in level.fetched:
                calls = (call_of(function, arguments, self._claims, row) for row in level.rows)
                level.fetched[key] = self._fetch(function, calls, limit, offset)
            rows = level.fetched[key][parent.position]
        if as_page:
            call = call_of(function, arguments, self._claims, parent)
            return _Page(rows, limit, offset, lambda: self._totals(function, call))
        if as_list:
            self.lists.append((info.path, function, rows))
        return rows if as_list else next(iter(rows), None)

    def _fetch(self, function: Function, calls: Iterable[Call], limit: int, offset: int) -> list[list[ResultRow]]:
        distinct: dict[str, tuple[Call, list[ResultRow]]] = {}
        results = [distinct.setdefault(repr(call), (call, []))[1] for call in calls]
        asked, groups = zip(*distinct.values(), strict=True)
        statement = self._reader.database.statements(function).page(asked, limit, offset, MAX_ROWS - self._rows + 1)
        found = self._run(function, statement)
        self._rows += len(found)
        if self._rows > MAX_ROWS:
            raise LimitExceeded(f"the response would have more than {MAX_ROWS:,} rows; page with limit and offset")
        level = Level(function.columns, self._service.relationships(function))
        for values in found:
            groups[values[0]].append(level.add(values))
        return results

    def _totals(self, function: Function, call: Call) -> tuple[Any, ...]:
        table = self._service.tables.get(function.name if function.kind == "table" else function.base or "")
        statement = self._reader.database.statements(function).totals(call, table.event_time if table else None)
        return self._run(function, statement)[0]

    def _run(self, function: Function, statement: Bound) -> list[tuple[Any, ...]]:
        if self._failure:  # It may have ended the transaction, and another one could see another version.
            raise RequestError("left out, as an earlier query of this request has failed")
        try:
            return self._reader.rows(function, statement)
        except MillpondError as error:
            self._failure = error
            raise

    def _mutate(self, mutation: Mutation, arguments: Mapping[str, Any]) -> ResultRow | list[ResultRow]:
        events = events_of(arguments)
        if self._reader.is_late:
            raise RequestError("not stored, as the request has run out of time")
        level = Level(mutation.columns, {})
        for record in self._append(mutation, events, self._claims):
            level.add((0, *(record[column.name] for column in mutation.columns)))
        return level.rows if isinstance(next(iter(arguments.values())), list) else level.rows[0]


def events_of(arguments: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The events in the only argument of a mutation."""
    given = next(iter(arguments.values()), None)
    events: list[Any] = given if isinstance(given, list) else [given]
    if None in events:
        raise RequestError("an event cannot be null")
    return events


def call_of(function: Function, arguments: Mapping[str, Any], claims: Claims, parent: ResultRow | None = None) -> Call:
    values = []
    for name, type_, source, path, _ in function.parameters:
        if source == "parent":
            assert parent
            values.append(parent.values[parent.level.readers[name][0]])
        else:
            values.append(claim(claims, path, type_) if path else accept(find(arguments, name), type_, name))
    return values


def _paging(function: Function, arguments: Mapping[str, Any]) -> tuple[int, int]:
    own = {parameter.name.lower() for parameter in function.parameters if parameter.source == "argument"}
    limit, offset = (None if name in own else arguments.get(name) for name in ("limit", "offset"))
    if min(limit or 0, offset or 0) < 0:
        raise RequestError("limit and offset cannot be negative")
    return MAX_ROWS + 1 if limit is None else limit, offset or 0


class _Page:
    def __init__(self, rows: list[ResultRow], size: int, offset: int, totals: Callable[[], tuple[Any, ...]]) -> None:
        self._rows = rows
        self._size = size
        self._offset = offset
        self._totals = totals

    def field(self, name: str) -> Any:
        return self._rows if name == "results" else self._pagination

    @cached_property
    def _pagination(self) -> dict[str, Any]:
        (total, first, last) = self._totals()
        size = self._size
        offset = self._offset
        has_next = offset + size < total
        return {
            "pageSize": size,
            "currentPage": offset // size + 1 if size else 1,
            "totalRecords": total,
            "totalPages": -(-total // size) if size else 0,
            "hasNextPage": has_next,
            "hasPreviousPage": offset > 0,
            "nextOffset": offset + size if has_next else None,
            "prevOffset": max(offset - size, 0) if offset else None,
            "firstEventTime": first and instant_text(first),
            "lastEventTime": last and instant_text(last),
        }
