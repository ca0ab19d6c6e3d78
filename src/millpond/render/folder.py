"""The project's folder on disk. Every read goes through here, so this is where a project is confined."""
# ruff: noqa: PTH100, PTH112, PTH113, PTH117, PTH118  os.path leaves links alone, and answers no where pathlib raises.

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from millpond import hocon
from millpond.diagnostics import Diagnostic, Origin, ProjectError, Source

VARIABLES_FILE = ".conf"
RENDERED_MARK = ".millpond-rendered"

_TOOL_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
_MARKS_OF_OTHER_CONTENT = {"_delta_log", "pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", RENDERED_MARK}
_PARTITION = re.compile(r"\w+=.*")


class ProjectFolder:
    """Files go by name: their POSIX path from the root, or an absolute one if they lie outside it."""

    def __init__(self, root: Path, *, confined: bool, unsaved: Mapping[str, str] = {}) -> None:
        self.root = Path(os.path.abspath(root))
        self.confined = confined
        self.unsaved = unsaved
        """An editor's text of some files, by name, which takes the place of what is on disk."""
        self.variables_files: set[str] = set()
        """Every file that was read for variables. These hold the values of all profiles."""
        self.warnings: list[Diagnostic] = []
        self._prefix = self.root.as_posix().rstrip("/") + "/"
        self._real_root = self.root.resolve()

    def name(self, path: str | Path) -> str:
        full = os.path.normpath(os.path.join(self.root, path)).replace(os.sep, "/")
        return "" if full + "/" == self._prefix else full.removeprefix(self._prefix)

    def inner_name(self, path: str, what: str, origin: Origin) -> str:
        """The name of something that has to be part of the project, confined or not."""
        name = self.name(path)
        if os.path.isabs(name) or "\0" in name:
            raise ProjectError(f"the {what} '{path}' is outside the project", origin, "move it into the project")
        return name

    def path(self, name: str) -> Path:
        path = self.root / name
        if self.confined and not Path(os.path.realpath(path)).is_relative_to(self._real_root):
            raise ProjectError(f"'{name}' leads outside the project", hint="a pushed project has to hold all its files")
        return path

    def is_file(self, name: str) -> bool:
        return name in self.unsaved or os.path.isfile(self.path(name))

    def read(self, name: str) -> Source | None:
        path = self.path(name)
        if name in self.unsaved:
            return Source(name, self.unsaved[name])
        return hocon.read_source(path, name) if os.path.isfile(path) else None

    def variables(self, name: str) -> hocon.Document:
        """A `.conf` or `.plug` file. These are not templates."""

        def read(path: Path) -> Source | None:
            included = self.name(path)
            self.variables_files.add(included)
            return self.read(included)

        document = hocon.parse_file(self.root / name, name=name, read=read)
        self.warnings += document.warnings
        return document

    def walk(self, top: str = "", *, partitions: bool = False) -> Iterator[str]:
        """The files below `top`, without dot folders, tables, virtual environments and rendered copies."""
        pending = [top]
        linked = set[Path]()
        while pending:
            folder = pending.pop()
            entries = self._entries(folder)
            if folder != top and self._holds_other_content(folder, {entry.name for entry in entries}):
                continue
            for entry in entries:
                name = posixpath.join(folder, entry.name)
                if entry.is_symlink() and not self._follows(name, linked):
                    continue
                if entry.is_file():
                    yield name
                elif entry.is_dir() and _is_entered(entry.name, partitions):
                    pending.append(name)

    def new_files(self) -> Iterator[str]:
        """The unsaved files that are not on disk yet, and that a walk will find once they are."""
        for name in self.unsaved:
            if not os.path.isfile(self.root / name) and all(_is_entered(one, False) for one in name.split("/")[:-1]):
                yield name

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(self.root / folder) as entries:
                return sorted(entries, key=lambda entry: entry.name)
        except OSError as error:
            message = f"cannot list the folder '{folder or self.root}': {error.strerror}"
            if not folder:
                raise ProjectError(message) from None
            # Such as a container's volume, or a folder that a run beside this one has just removed.
            self.warnings.append(Diagnostic(message, severity="warning"))
            return []

    def _follows(self, link: str, linked: set[Path]) -> bool:
        """Links to folders are followed once each, and never upwards, so that a walk always ends."""
        target = Path(os.path.realpath(self.path(link)))
        if not os.path.isdir(target):
            return os.path.isfile(target)
        place = (self.root / link).parent.resolve() / posixpath.basename(link)
        if place in linked or place.is_relative_to(target):
            return False
        linked.add(place)
        return True

    def _holds_other_content(self, folder: str, names: set[str]) -> bool:
        if not names.isdisjoint(_MARKS_OF_OTHER_CONTENT):
            return True
        is_iceberg = "metadata" in names and names <= {"metadata", "data"}
        return is_iceberg and any((self.root / folder / "metadata").glob("*.metadata.json"))


def _is_entered(name: str, partitions: bool) -> bool:
    return not name.startswith(".") and name not in _TOOL_FOLDERS and (partitions or not _PARTITION.fullmatch(name))


def parents(name: str) -> Iterator[str]:
    """The folders that hold a file, nearest first, without the root."""
    while name := name.rpartition("/")[0]:
        yield name
