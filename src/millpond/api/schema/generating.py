"""The schema of an API that has no hand-written one."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from itertools import count

from millpond.api.schema.service import Service
from millpond.diagnostics import ProjectError
from millpond.sql.flink.types import FlinkColumn, Type
from millpond.sqrl.script import Function, Mutation

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
SCALARS = {
    "BOOLEAN": "Boolean",
    **dict.fromkeys(("TINYINT", "SMALLINT", "INT"), "Int"),
    "BIGINT": "Long",
    **dict.fromkeys(("FLOAT", "DOUBLE", "DECIMAL"), "Float"),
    **dict.fromkeys(("STRING", "INTERVAL", "INTERVAL_MONTHS"), "String"),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_LTZ"), "DateTime"),
    "DATE": "Date",
    "TIME": "LocalTime",
    **dict.fromkeys(("MAP", "JSONB"), "JSON"),
}
CUSTOM_SCALARS = {
    "Date": "A day, as 2024-01-31",
    "DateTime": "A time, as RFC 3339 writes it",
    "JSON": "Any JSON value",
    "LocalTime": "A time of day, as 23:59:59",
    "Long": "A whole number of 64 bits",
}
PAGE_INFO = {
    **dict.fromkeys(("pageSize", "currentPage"), "Int!"),
    "totalRecords": "Long!",
    "totalPages": "Int!",
    **dict.fromkeys(("hasNextPage", "hasPreviousPage"), "Boolean!"),
    **dict.fromkeys(("nextOffset", "prevOffset"), "Int"),
    **dict.fromkeys(("firstEventTime", "lastEventTime"), "DateTime"),
}
_TAKEN = ("Query", "Mutation", "Subscription", "ID", "OffsetPageInfo", *SCALARS.values())


def visible(columns: Iterable[FlinkColumn]) -> list[FlinkColumn]:
    """Those that have a name and a type in GraphQL."""
    return [column for column in columns if NAME.fullmatch(column.name) and _has_type(column.type)]


def _has_type(type_: Type) -> bool:
    if type_.kind in ("ARRAY", "MULTISET"):
        return _has_type(type_.items[0])
    return type_.kind in SCALARS or bool(visible(type_.fields))


def generate(service: Service) -> str:
    return _Generator(service).text()


class _Generator:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._definitions: dict[str, str] = {}
        self._names: dict[object, str] = {}

    def text(self) -> str:
        service = self._service
        roots = {
            "Query": self._fields(service.queries.values(), ""),
            "Mutation": [self._mutation(mutation) for mutation in service.mutations.values()],
            "Subscription": self._fields(service.subscriptions.values(), "", are_events=True),
        }
        roots["Query"] = roots["Query"] or ['"GraphQL needs a field here" _empty: Boolean']
        blocks = [_block("type", name, fields) for name, fields in roots.items() if fields]
        return "\n\n".join([*blocks, *(text for _, text in sorted(self._definitions.items()))]) + "\n"

    def _fields(self, functions: Iterable[Function], prefix: str, *, are_events: bool = False) -> list[str]:
        fields = []
        for function in (function for function in functions if not function.name.startswith("_")):
            _require_name(function.name, function)
            if not visible(function.columns) and not self._service.relationships(function):
                continue
            result = self._result(function, prefix)
            arguments = self._arguments(function, prefix)
            if not are_events and function.limit != 1:
                limit = function.limit if function.kind == "table" and function.limit else self._service.default_limit
                own = {parameter.name.lower() for parameter in function.parameters if parameter.source == "argument"}
                paging = {"limit": limit, "offset": 0}
                arguments += [f"{name}: Int = {value}" for name, value in paging.items() if name not in own]
                result = self._page(result) if self._service.is_paginated and not prefix else f"[{result}!]"
            listed = f"({', '.join(arguments)})" if arguments else ""
            fields.append(_described(f"{function.name}{listed}: {result}", function.doc))
        return fields

    def _arguments(self, function: Function, prefix: str) -> list[str]:
        arguments = []
        for name, type_, source, _, doc in function.parameters:
            if source == "argument":
                _require_name(name.lstrip("_"), function)
                text = f"{name}: {self._type(type_, f'{prefix}{function.name}_{name}', 'Input')}"
                arguments.append(_described(text, doc, " "))
        return arguments

    def _result(self, function: Function, prefix: str) -> str:
        table = self._service.tables.get(function.base or "")
        if (owner := table or function) not in self._names:
            name = self._claim(owner, table.name if table else prefix + function.name)
            fields = self._columns(owner.columns, name, "Output")
            fields += self._fields(self._service.relationships(function).values(), f"{name}_")
            self._definitions[name] = _described(_block("type", name, fields), owner.doc, "\n")
        return self._names[owner]

    def _page(self, row: str) -> str:
        fields = [
            f"{name}: {self._scalar(type_.rstrip('!'))}{'!' * ('!' in type_)}" for name, type_ in PAGE_INFO.items()
        ]
        self._definitions["OffsetPageInfo"] = _block("type", "OffsetPageInfo", fields)
        return self._define("type", f"{row}Page", [f"results: [{row}!]", "pagination: OffsetPageInfo"])

    def _mutation(self, mutation: Mutation) -> str:
        name = mutation.name.lstrip("_")
        _require_name(name, mutation)
        given = [column for column in mutation.columns if column.name not in mutation.generated]
        if not (fields := self._columns(given, name, "Input")):
            raise ProjectError(f"'{mutation.name}' has no column that a caller could give", mutation.origin)
        event = self._define("input", f"{name}Input", fields) + "!"
        fields = self._columns(mutation.columns, f"{name}Result", "Output")
        result = self._define("type", f"{name}ResultOutput", fields) + "!"
        if mutation.insert != "single":
            event = f"[{event}]!"
            result = f"[{result}]!"
        return _described(f"{mutation.name}(event: {event}): {result}", mutation.doc)

    def _columns(self, columns: Iterable[FlinkColumn], owner: str, side: str) -> list[str]:
        return [
            _described(f"{name}: {self._type(type_, f'{owner}_{name}', side)}", doc)
            for name, type_, doc in visible(columns)
        ]

    def _type(self, type_: Type, name: str, side: str) -> str:
        if type_.kind in ("ARRAY", "MULTISET"):
            text = f"[{self._type(type_.items[0], name, side)}]"
        elif visible(type_.fields):
            keyword = "input" if side == "Input" else "type"
            text = self._define(keyword, name + side, self._columns(type_.fields, name, side))
        else:
            text = self._scalar(SCALARS.get(type_.kind, "JSON"))
        return text if type_.nullable else f"{text}!"

    def _scalar(self, name: str) -> str:
        name = "Float" if name == "Long" and not self._service.has_long else name
        if name in CUSTOM_SCALARS:
            self._definitions[name] = _described(f"scalar {name}", CUSTOM_SCALARS[name], "\n")
        return name

    def _define(self, keyword: str, wanted: str, fields: Sequence[str]) -> str:
        if (key := (keyword, wanted, *fields)) not in self._names:
            name = self._claim(key, wanted)
            self._definitions[name] = _block(keyword, name, fields)
        return self._names[key]

    def _claim(self, owner: object, wanted: str) -> str:
        plain = re.sub(r"[^A-Za-z0-9_]|^_+", "_", wanted)
        names = (f"{plain}{number if number > 1 else ''}" for number in count(1))
        name = self._names[owner] = next(n for n in names if n not in self._definitions and n not in _TAKEN)
        self._definitions[name] = ""
        return name


def _require_name(name: str, owner: Function | Mutation) -> None:
    if not NAME.fullmatch(name):
        hint = "use letters, digits and _, or hide it with a leading _"
        raise ProjectError(f"'{name}' cannot be a name in GraphQL", owner.origin, hint)


def _block(keyword: str, name: str, fields: Iterable[str]) -> str:
    return f"{keyword} {name} {{\n" + "".join(f"  {field}\n" for field in fields) + "}"


def _described(text: str, doc: str | None, separator: str = "\n  ") -> str:
    return f"{json.dumps(doc, ensure_ascii=False)}{separator}{text}" if doc else text
