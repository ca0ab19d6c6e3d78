"""Brings functions into a script: those of a standard library, and the project's own in Python."""

from __future__ import annotations

import posixpath

from millpond.diagnostics import suggest
from millpond.model.user_code import find_user_file
from millpond.sql.flink.syntax.tokens import Place
from millpond.sqrl.modules import Location
from millpond.sqrl.python_functions import PythonFile
from millpond.sqrl.statements import CreateFunction, Import
from millpond.sqrl.tables import Namespace, TableCompiler


def import_library(statement: Import, space: Namespace) -> None:
    """`IMPORT stdlib...`"""
    from millpond.sql.flink.rules.libraries import LIBRARIES
    from millpond.sql.flink.rules.registry import names_in

    library = ".".join(statement.path[1:-1])
    name = statement.path[-1].lower()
    if library not in LIBRARIES:
        raise statement.at.error(
            f"unknown library '{library or name}'",
            suggest(library, LIBRARIES, listing="write stdlib.NAME.*; there are"),
        )
    names = names_in(library.removesuffix("_async"))
    if name == "*":
        space.catalog.functions |= {(statement.alias or "").lower() + own: own for own in names}
    elif name in (names or names_in(None)):
        space.catalog.functions[(statement.alias or name).lower()] = name
    else:
        raise statement.at.error(f"stdlib.{library} has no function '{name}'", suggest(name, names))


class PythonImports:
    """Finds the project's Python for an import or a CREATE FUNCTION."""

    def __init__(self, tables: TableCompiler) -> None:
        self._tables = tables
        self._files = tables.files

    def one(self, place: Location, statement: Import, space: Namespace) -> bool:
        """`a.b` is the function `b` in `a/b.py` or in `a.py`. Tells whether there is one."""
        folder, name = posixpath.split(place.path)
        for path in (place.path, folder):
            if (file := self._file(f"{path}.py")) and (own := file.find(name)):
                self._bring(file, own, statement.alias or statement.path[-1], space, statement.at)
                return True
        return False

    def all(self, place: Location, statement: Import, space: Namespace) -> bool:
        """The annotated functions of `a.py`, and of each file in the folder `a` the one that has its name."""
        found: list[tuple[PythonFile, str, str]] = []
        if file := self._file(f"{place.path}.py"):
            annotated = (name for name, (definition, _) in file.definitions.items() if definition.returns)
            found += [(file, name, name) for name in annotated if not name.startswith("_")]
        for path in self._files.listing(place.path):
            stem = posixpath.basename(path).removesuffix(".py")
            if path.endswith(".py") and (file := self._file(path)) and (own := file.find(stem)):
                found += [(file, own, stem)] if file.definitions[own][0].returns else []
        for file, own, name in found:
            self._bring(file, own, (statement.alias or "") + name, space, statement.at)
        return bool(found)

    def create(self, statement: CreateFunction, space: Namespace) -> None:
        """A class name is looked for as that of a transformer is."""
        root = self._files.tree.root
        name = statement.class_name.rpartition(".")[2]
        path = find_user_file(root, statement.class_name)
        if not path or name not in (file := PythonFile(root, path)).definitions:
            hint = f"write it in Python, as `def {name}(value) -> int` in any .py file in the project's folder"
            raise statement.at.error(f"found no Python for '{statement.class_name}', and Java cannot run here", hint)
        self._bring(file, name, statement.name, space, statement.at)

    def refuse_java(self, place: Location, statement: Import) -> None:
        """Raises if what an import names seems to be there only in Java."""
        is_all = statement.path[-1] == "*"
        folder, name = (place.path, "") if is_all else posixpath.split(place.path)
        for file in self._files.listing(folder):
            stem, suffix = posixpath.splitext(posixpath.basename(file))
            if suffix == ".jar" or (suffix == ".java" and (is_all or stem.lower() == name.lower())):
                name = stem if is_all else statement.path[-1]
                hint = f"write it in Python, as `def {name}(value) -> int` in {posixpath.join(folder, name)}.py"
                raise statement.at.error(f"{file} is Java, which cannot run here", hint)

    def _file(self, name: str) -> PythonFile | None:
        found = self._files.find(name)
        return PythonFile(self._files.tree.root, self._files.path(found)) if found else None

    def _bring(self, file: PythonFile, own: str, name: str, space: Namespace, at: Place) -> None:
        function = file.register(own, self._tables.python_functions, at.origin)
        space.catalog.user_functions[name.lower()] = function
        self._tables.declare_function(function)
