"""What the packages of scripts say about protocols and stored operations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from millpond.api.schema.service import switch
from millpond.diagnostics import Origin, ProjectError, Source, suggest
from millpond.sqrl.compiled import Script
from millpond.sqrl.packages import Package

_API = ("compiler", "api")
_PROTOCOLS = ("GRAPHQL", "REST", "MCP")
_ENDPOINTS = ("FULL", "GRAPHQL", "OPS_ONLY")
_DEFAULT_DEPTH = 3
_MAX_DEPTH = 15


@dataclass(frozen=True)
class OperationSettings:
    """A package's settings for protocols and stored operations."""

    protocols: frozenset[str] = frozenset(_PROTOCOLS)
    """It has `GRAPHQL` only if callers may send operations of their own."""
    generates: bool = True
    """Whether each field of `Query` and `Mutation` becomes an operation."""
    adds_prefix: bool = True
    max_depth: int = _DEFAULT_DEPTH
    files: tuple[Source, ...] = ()
    """Those with hand-written operations."""
    origin: Origin | None = None


def operation_settings(scripts: Sequence[Script]) -> OperationSettings:
    """Scripts share one server, so what one of them closes is closed. Names and depth are those of the first."""
    if not scripts:
        return OperationSettings()
    protocols = set(_PROTOCOLS)
    endpoints: set[str] = set()
    for script in scripts:
        protocols &= _choices(script.package, "protocols", _PROTOCOLS, default=list(_PROTOCOLS))
        endpoints |= _choices(script.package, "endpoints", _ENDPOINTS, default="FULL")
    if "OPS_ONLY" in endpoints:
        protocols.discard("GRAPHQL")
    first = scripts[0].package
    files = {source.name: source for script in scripts for source in _files(script)}
    return OperationSettings(
        protocols=frozenset(protocols),
        generates=endpoints == {"FULL"},
        adds_prefix=switch(first, *_API, "add-prefix", default=True),
        max_depth=_depth(first),
        files=tuple(files.values()),
        origin=first.origin(*_API),
    )


def _choices(package: Package, name: str, known: Sequence[str], default: str | list[str]) -> set[str]:
    given = package.get(*_API, name, default=default)
    chosen = {str(item).upper() for item in (given if isinstance(given, list) else [given])}
    for word in sorted(chosen - set(known)):
        hint = suggest(word, known, listing="the choices are")
        raise ProjectError(f"'{name}' cannot be '{word}'", package.origin(*_API, name), hint)
    return chosen


def _depth(package: Package) -> int:
    path = (*_API, "max-result-depth")
    depth = package.get(*path, default=_DEFAULT_DEPTH)
    if type(depth) is not int or not 1 <= depth <= _MAX_DEPTH:
        raise ProjectError(f"'max-result-depth' must be a number from 1 to {_MAX_DEPTH}", package.origin(*path))
    return depth


def _files(script: Script) -> Iterator[Source]:
    package = script.package
    versions = [("script", "api", version, "operations") for version in package.get("script", "api", default={})]
    for path in (("script", "operations"), *versions):
        for given in package.get(*path, default=[]):
            assert script.files
            name = package.name_of(str(given))
            if not (source := script.files.tree.source(name)):
                raise ProjectError(f"there is no file of operations {name}", package.origin(*path))
            yield source
