"""The cluster's settings: `sysoptions` in the root `.conf`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from millpond import hocon
from millpond.diagnostics import Origin, ProjectError, suggest
from millpond.render import Tree

_TAG = re.compile(r"\{\{[{&]?\s*([\w.-]+)\s*\}?\}\}")


def system_options(tree: Tree, section: str) -> dict[str, str]:
    """The leaves of `sysoptions.SECTION`, by dotted name. A value may hold `{{variables}}`."""
    variables = dict(_leaves(tree.variables()))
    prefix = f"sysoptions.{section}."

    def fill(key: str) -> str:
        def variable(tag: re.Match[str]) -> str:
            if tag[1] not in variables:
                raise ProjectError(f"there is no variable '{tag[1]}'", origin_of(tree, key), suggest(tag[1], variables))
            return variables[tag[1]]

        return _TAG.sub(variable, variables[key])

    return {key.removeprefix(prefix): fill(key) for key in variables if key.startswith(prefix)}


def origin_of(tree: Tree, key: str) -> Origin | None:
    """Where the root `.conf` sets a key, or the nearest block around it."""
    with suppress(ProjectError):
        variables = hocon.parse(hocon.read_source(tree.root / ".conf", ".conf"))
        path = key.split(".")
        for length in range(len(path), 0, -1):
            for block in (tree.profile.split(".") if tree.profile else [], []):
                if origin := variables.keys(*block, *path[: length - 1]).get(path[length - 1]):
                    return origin
    return None


def _leaves(block: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in block.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield prefix + key, ",".join(map(str, value))
        elif value is not None:
            yield prefix + key, str(value).lower() if isinstance(value, bool) else str(value)
