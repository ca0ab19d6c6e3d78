"""Finds the files that scripts name: in the project, in its dependencies, and in the projects that it includes."""

from __future__ import annotations

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from millpond import sql
from millpond.diagnostics import ProjectError, Text, suggest
from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.engines.scratch import Scratch
from millpond.model import Pipeline
from millpond.render import Tree
from millpond.sql.flink.syntax.tokens import Place
from millpond.sqrl.packages import Package, joined, read_package
from millpond.stores.store import Lake

TABLE_FILE = ".table.sql"
DATA_FILE = re.compile(r"([^.]+)\.(jsonl|csv)(\.gz|\.gzip)?", re.IGNORECASE)


class Location(NamedTuple):
    """A path without its extension, and the template values of the scripts there."""

    path: str
    config: Mapping[str, Any]


class ScriptFiles:
    """Files go by their path from the project, which for an included project may start with `..`."""

    def __init__(self, tree: Tree, package: Package) -> None:
        self.tree = tree
        self.package = package
        self._lake: Lake | None = None
        self.root = Location(package.prefix, package.get("script", "config", default={}))
        self.mounts = dict(self._mounts())

    @property
    def lake(self) -> Lake:
        """The lake in which discovery reads data files. It is opened on first use, and lasts until `close`."""
        if self._lake is None:
            engine = DuckDBEngine(sql.Session(now=datetime.now(UTC)), Scratch(None))
            self._lake = Lake(Pipeline(self.tree.root), engine)
        return self._lake

    def close(self) -> None:
        if lake := self._lake:
            self._lake = None
            lake.engine.close()
            lake.scratch.close()

    def _mounts(self) -> Iterator[tuple[tuple[str, ...], Location]]:
        package = self.package
        config = self.root.config
        for alias, given in package.get("dependencies", default={}).items():
            written = str(given.get("folder", given.get("name", alias)))
            folder = written if self.path(package.name_of(written)).is_dir() else written.replace(".", "/")
            yield tuple(alias.lower().split(".")), Location(self._folder(folder, "dependencies", alias), config)
        for name, given in package.get("script", "shared", default={}).items():
            folder = self._folder(str(given.get("path", name)), "script", "shared", name)
            own = [file] if self.tree.source(file := joined(folder, "package.json")) else []
            yield (name.lower(),), Location(folder, {**config, **self._config(own), **given.get("config", {})})
        for name, given in package.get("script", "include", default={}).items():
            file = package.name_of(str(given.get("package", "")))
            if not self.tree.source(file):
                raise ProjectError(f"there is no package file {file}", package.origin("script", "include", name))
            values = {**config, **self._config([file]), **given.get("config", {})}
            yield (name.lower(),), Location(posixpath.dirname(file), values)

    def _config(self, files: list[str]) -> dict[str, Any]:
        return dict(read_package(self.tree, files).get("script", "config", default={})) if files else {}

    def _folder(self, written: str, *setting: str) -> str:
        folder = self.package.name_of(written)
        if not self.path(folder).is_dir():
            raise ProjectError(f"there is no folder {folder}", self.package.origin(*setting))
        return folder

    def path(self, name: str) -> Path:
        return self.tree.original(name)

    @cached_property
    def folders(self) -> dict[str, dict[str, str]]:
        """The files of each folder, by both names in lower case."""
        names = self.tree.find()
        for outside in {x.path for x in (self.root, *self.mounts.values()) if x.path.startswith(("..", "/"))}:
            for folder, inner, files in os.walk(top := self.path(outside)):
                inner[:] = [name for name in inner if name[0] != "."]
                within = Path(folder).relative_to(top).as_posix()
                names += [joined(outside, within, name) for name in files if name[0] != "."]
        folders: dict[str, dict[str, str]] = defaultdict(dict)
        for name in sorted(names):
            folder, file = posixpath.split(name.lower())
            folders[folder].setdefault(file, name)
        return folders

    def find(self, path: str) -> str | None:
        """In any letter case."""
        folder, file = posixpath.split(path.lower())
        found = self.folders.get(folder, {}).get(file)
        return path if found and found != path and self.path(path).is_file() else found

    def listing(self, folder: str) -> list[str]:
        return list(self.folders.get(folder.lower(), {}).values())

    def text(self, name: str, config: Mapping[str, Any] | None = None) -> Text:
        source = self.tree.source(name, config or None)
        assert source
        return Text.of(source)

    def locations(self, parts: Sequence[str], beside: Location) -> list[Location]:
        """Where a dotted path may lead, from a script in the folder `beside`."""
        from_root = parts[0] == "root" and len(parts) > 1
        parts = parts[from_root:]
        for length in range(len(parts), 0, -1):
            if mount := self.mounts.get(tuple(part.lower() for part in parts[:length])):
                return [mount._replace(path=joined(mount.path, *parts[length:]))]
        holder = next((x for x in self.mounts.values() if f"{beside.path}/".startswith(f"{x.path}/")), self.root)
        bases = [self.root, holder] if from_root else [beside, holder, self.root]
        return list(
            {(path := joined(base.path, *parts)): base._replace(path=path) for base in reversed(bases)}.values()
        )[::-1]

    def not_found(self, parts: Sequence[str], places: Sequence[Location], at: Place) -> ProjectError:
        path = places[0].path
        while path and (parent := posixpath.dirname(path)) != path and not self.path(parent).is_dir():
            path = parent
        folder, missing = posixpath.split(path)
        inside = self.path(folder)
        near = (
            [entry.name.partition(".")[0] for entry in inside.iterdir() if entry.name[0] != "."]
            if inside.is_dir()
            else []
        )
        hint = suggest(
            missing, [name for name in (*near, *(m[0] for m in self.mounts)) if name.lower() != missing.lower()]
        )
        if (inside / ".nodiscovery").exists() and missing.lower() in map(str.lower, near):
            hint = f"{joined(folder, '.nodiscovery')} turns discovery off; write {missing}{TABLE_FILE}"
        looked = f"looked for {places[0].path} as a folder, and with .sqrl, {TABLE_FILE}, .jsonl and .csv"
        return at.error(f"cannot find '{'.'.join(parts)}'", hint or looked)

    def data_file(self, written: str, beside: str, at: Place) -> str:
        """A file under `${DATA_PATH}`, which holds every data file of the project by its bare name."""
        bare = posixpath.basename(written).lower()
        found = [files[bare] for files in self.folders.values() if bare in files]
        found = [name for name in found if f"/{name}".endswith(f"/{written}")] or found
        if not found:
            names = (file for files in self.folders.values() for file in files)
            raise at.error(f"the project has no data file {written}", suggest(written, names))

        def closeness(name: str) -> tuple[bool, bool, int]:
            shared = [folder for folder in Path(name).parents if Path(beside).is_relative_to(folder)]
            is_mounted = any(name.startswith(f"{mount.path}/") for mount in self.mounts.values())
            return posixpath.dirname(name) == beside, is_mounted, len(shared)

        best, *others = sorted(found, key=closeness, reverse=True)
        if others and closeness(others[0]) == closeness(best):
            raise at.error(f"{written} may be {best} or {others[0]}", "rename one, or give its path from the project")
        return best

    def may_discover(self, name: str) -> bool:
        folder, file = posixpath.split(name)
        match = DATA_FILE.fullmatch(file)
        if not match or self.path(joined(folder, ".nodiscovery")).exists():
            return False
        return not any(self.find(joined(folder, match[1] + suffix)) for suffix in (TABLE_FILE, ".schema.yml", ".avsc"))
