"""What an API offers, whether it comes from scripts or from the `api` section."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from millpond.diagnostics import ProjectError, Source
from millpond.model.graph import reachable
from millpond.sql.types import Schema
from millpond.sqrl.compiled import Script
from millpond.sqrl.packages import Package
from millpond.sqrl.script import Function, Mutation, ScriptTable

DEFAULT_LIMIT = 10
MAX_ROWS = 100_000
"""For all lists of one request together."""

Named = TypeVar("Named", Function, Mutation, ScriptTable)


class RequestError(Exception):
    """The caller's mistake, which fails one field."""


class LimitExceeded(BaseException):
    """Ends the whole request. GraphQL would take an `Exception` for one field's, and go on with the others."""


@dataclass
class Service:
    """The queries, subscriptions and mutations that an API offers, and the tables behind them."""

    queries: dict[str, Function] = field(default_factory=dict)
    subscriptions: dict[str, Function] = field(default_factory=dict)
    mutations: dict[str, Mutation] = field(default_factory=dict)
    tables: dict[str, ScriptTable] = field(default_factory=dict)
    default_limit: int = DEFAULT_LIMIT
    has_long: bool = True
    is_paginated: bool = False
    written: Source | None = None
    """The schema, where it is not to be generated."""

    def add(self, other: Service) -> None:
        _merge(self.queries, other.queries)
        _merge(self.subscriptions, other.subscriptions)
        _merge(self.mutations, other.mutations)
        _merge(self.tables, other.tables)
        if self.written and other.written:
            message = f"both {self.written.name} and {other.written.name} define the API"
            raise ProjectError(message, hint="name the package of one of them")
        self.written = self.written or other.written

    def relationships(self, function: Function) -> Mapping[str, Function]:
        return self.tables[function.base].relationships if function.base in self.tables else {}

    def functions(self) -> list[Function]:
        """All that a request can reach."""
        roots = [*self.queries.values(), *self.subscriptions.values()]
        return reachable(roots, lambda function: self.relationships(function).values())

    def stored(self) -> dict[str, Schema]:
        """The columns of each data object that a request can read."""
        read = {id_ for function in self.functions() for id_ in function.reads}
        return {table.data_object: table.stored for table in self.tables.values() if table.data_object in read}


def _merge(into: dict[str, Named], more: Mapping[str, Named]) -> None:
    for name, item in more.items():
        if (first := into.setdefault(name, item)) is not item:
            raise ProjectError(f"the API has '{name}' already, from {first.origin}", item.origin, "rename one")


def service_of(script: Script, *, generated: bool = False) -> Service:
    package = script.package
    limit = package.get("compiler", "api", "default-limit", default=DEFAULT_LIMIT)
    if type(limit) is not int or not 1 <= limit <= MAX_ROWS:
        origin = package.origin("compiler", "api", "default-limit")
        raise ProjectError(f"'default-limit' must be a number from 1 to {MAX_ROWS:,}", origin)
    written = None if generated else _written(script)
    return Service(
        # A written schema may also offer a subscription's rows as a query.
        {**script.subscriptions, **script.queries} if written else dict(script.queries),
        dict(script.subscriptions),
        dict(script.mutations),
        dict(script.tables),
        limit,
        switch(package, "compiler", "extended-scalar-types", default=True),
        switch(package, "compiler", "api", "paginated-results", default=False),
        written,
    )


def joined(services: Sequence[Service]) -> Service:
    """Paging and scalars are those of the first."""
    whole, *others = services or [Service()]
    for other in others:
        whole.add(other)
    return whole


def switch(package: Package, *path: str, default: bool) -> bool:
    value: Any = str(package.get(*path, default=default)).lower()
    if value not in ("true", "false"):
        raise ProjectError(f"'{path[-1]}' must be true or false", package.origin(*path))
    return bool(value == "true")


def _written(script: Script) -> Source | None:
    package = script.package
    versions = [("script", "api", version, "schema") for version in package.get("script", "api", default={})]
    if not (named := [path for path in (("script", "graphql"), *versions) if package.get(*path)]):
        return None
    if len({package.get(*path) for path in named}) > 1:
        raise ProjectError("an API has one schema", package.origin(*named[-1]), "give each version a package")
    assert script.files
    name = package.name_of(str(package.get(*named[0])))
    if not (source := script.files.tree.source(name)):
        raise ProjectError(f"there is no schema file {name}", package.origin(*named[0]))
    return source
