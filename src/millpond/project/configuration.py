"""Which files make up the configuration, and in what order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from millpond import hocon
from millpond.diagnostics import Diagnostic, ProjectError
from millpond.render import Tree


class Configuration(NamedTuple):
    """A project's HOCON: the merged result, and the files that went into it."""

    merged: hocon.Object
    files: list[hocon.Document]


def read_configuration(tree: Tree, locations: Sequence[str], overrides: Sequence[str]) -> Configuration:
    """Parses and merges the files at `locations`, or all configuration files, then the profile's and the overrides."""
    names = [name for location in locations for name in _given(tree, location)] if locations else _found(tree)
    if tree.profile and tree.source(environment := f"envConfig/{tree.profile}.conf"):
        names.append(environment)
    files = []
    mistakes: list[Diagnostic] = []
    for name in sorted(dict.fromkeys(names), key=lambda name: _precedence(PurePosixPath(name))):
        try:
            files.append(tree.document(name))
        except ProjectError as error:
            mistakes += error.diagnostics
    if mistakes:
        raise ProjectError(mistakes)
    return Configuration(hocon.resolve([*files, *map(hocon.parse_override, overrides)], env=tree.env), files)


def is_declaration(name: str) -> bool:
    """Whether a file of this name makes its folder a project."""
    extensions = hocon.EXTENSIONS if name.startswith("config/") else ()
    return name.lower().endswith((".conf", ".sqrl", ".xml", ".mustache", *extensions))


def _precedence(path: PurePosixPath) -> int:
    suffix = path.suffix.lower()
    return hocon.EXTENSIONS.index(suffix if suffix in hocon.EXTENSIONS else ".conf")


def _found(tree: Tree) -> list[str]:
    return _in_walking_order(
        name
        for name in tree.find()
        if not name.startswith(("tests/", "envConfig/"))
        and name.lower().endswith(hocon.EXTENSIONS if name.startswith("config/") else ".conf")
    )


def _given(tree: Tree, location: str) -> list[str]:
    """A file that is named is read whatever its extension."""
    path = (tree.root / location).resolve()
    prefix = f"{path.relative_to(tree.root).as_posix()}/".removeprefix("./") if path.is_relative_to(tree.root) else None
    names = [name for name in tree.find() if name.startswith(prefix)] if prefix is not None else []
    if not names and path.is_dir():
        inside = (file for file in path.rglob("*") if not any(part[0] == "." for part in file.relative_to(path).parts))
        names = [str(file) for file in inside if file.is_file()]
    if found := _in_walking_order(name for name in names if name.lower().endswith(hocon.EXTENSIONS)):
        return found
    if path.is_dir() or not tree.source(location):
        raise ProjectError(f"there is no configuration {'in' if path.is_dir() else 'at'} {location}")
    return [prefix[:-1] if prefix else str(path)]


def _in_walking_order(names: Iterator[str]) -> list[str]:
    """A folder's own files, then those of its subfolders, so that the deeper one wins."""
    paths = (Path(name) for name in names)
    return [
        path.as_posix() for path in sorted(paths, key=lambda p: (p.parent.parts, p.name)) if "log4j" not in path.name
    ]
