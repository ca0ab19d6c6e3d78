"""Digests of a project's Python, with the files of the project that it imports. Nothing runs."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from millpond.model import Settings
from millpond.model.user_blocks import code_of
from millpond.model.user_code import find_user_file
from millpond.run.plan.definitions.derivation import OutsideRead, digest

if TYPE_CHECKING:
    from millpond.run.plan.definitions.python_reads import ParsedPython

_WITHOUT_MEANING = ("ctx", "kind", "type_comment", "type_ignores")
_WORD = re.compile(r"\w+")


class PythonDigest(NamedTuple):
    """The digest of some Python, and the names and other words in it, in lower case."""

    digest: str
    words: frozenset[str] = frozenset()
    files: tuple[ParsedPython, ...] = ()
    """Its own, and then those that it imports. An installed package has none."""
    entry: str | None = None
    """The function or class that is called, unless it runs as a script."""


class _Module(NamedTuple):
    own: PythonDigest
    imports: list[Path]


class ProjectPython:
    """Reads each Python file of a project once."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._modules: dict[Path, _Module] = {}
        self._named: dict[str, PythonDigest] = {}
        self._scripts: dict[tuple[str | None, str | None], PythonDigest] = {}
        self._reads: dict[object, set[OutsideRead]] = {}

    def named(self, name: str) -> PythonDigest:
        """A function or a class. One from an installed package is known by its name alone."""
        if name not in self._named:
            if path := find_user_file(self._root, name):
                found = self.file(path)
                entry = name.rpartition(".")[2]
                self._named[name] = found._replace(digest=digest(entry, found.digest), entry=entry)
            else:
                self._named[name] = PythonDigest(digest(name), entry=name)
        return self._named[name]

    def file(self, path: Path) -> PythonDigest:
        """A file of the project."""
        return self._with_imports(self._module(path))

    def script(self, block: Settings, file_field: str, code_field: str) -> PythonDigest:
        """The Python that a block gives in a file or inline, which can import from the project's folder."""
        key = getattr(block, file_field), getattr(block, code_field)
        if key not in self._scripts:
            code = code_of(block, file_field, code_field)
            path = Path(code.name) if key[0] else None
            self._scripts[key] = self._with_imports(self._read(code.parse(), self._root, path))
        return self._scripts[key]

    def reads(self, code: PythonDigest, options: Mapping[str, object]) -> set[OutsideRead]:
        """What the code reads besides its rows, when it is given these options."""
        from millpond.run.plan.definitions.python_reads import reads_of

        if not code.files:
            return {OutsideRead("unseen", f"is the installed {code.entry}")} if code.entry else set()
        key = (code.files, code.entry, str(options))
        if key not in self._reads:
            self._reads[key] = reads_of(code.files, code.entry, self._root, options)
        return self._reads[key]

    def _with_imports(self, first: _Module) -> PythonDigest:
        found: dict[Path, PythonDigest] = {}
        pending = list(first.imports)
        while pending:
            if (path := pending.pop()) not in found:
                module = self._module(path)
                found[path] = module.own
                pending += module.imports
        imported = sorted((path.relative_to(self._root).as_posix(), one.digest) for path, one in found.items())
        words = first.own.words.union(*(one.words for one in found.values()))
        files = (*first.own.files, *(file for one in found.values() for file in one.files))
        return PythonDigest(digest(first.own.digest, imported), words, files)

    def _module(self, path: Path) -> _Module:
        if path not in self._modules:
            source = path.read_bytes()
            try:
                self._modules[path] = self._read(ast.parse(source), path.parent, path)
            except (SyntaxError, ValueError):  # The run reports it, if it does import the file.
                self._modules[path] = _Module(PythonDigest(digest(source)), [])
        return self._modules[path]

    def _read(self, tree: ast.Module, folder: Path, path: Path | None) -> _Module:
        from millpond.run.plan.definitions.python_reads import ParsedPython

        text = " ".join(_tokens(tree))
        imports = [(name, found) for name, level in _imports(tree) for found in self._files(name, level, folder)]
        file = ParsedPython(tree, path, frozenset(name.partition(".")[0] for name, _ in imports))
        own = PythonDigest(digest(text), frozenset(_WORD.findall(text.lower())), (file,))
        return _Module(own, [found for _, found in imports])

    def _files(self, name: str, level: int, folder: Path) -> Iterator[Path]:
        """The files of the project that importing this name may run: the module, and the packages on the way."""
        starts = [folder, *folder.parents][level - 1 : level] if level else {self._root, folder}
        for path in starts:
            candidates = [path / "__init__.py"] if level else []
            for part in filter(str.isidentifier, name.split(".")):
                candidates += [path / f"{part}.py", path / part / "__init__.py"]
                path = path / part
            yield from (one for one in candidates if one.is_file() and self._holds(one))

    def _holds(self, path: Path) -> bool:
        return path.is_relative_to(self._root) and path.resolve().is_relative_to(self._root)


def _imports(tree: ast.Module) -> Iterator[tuple[str, int]]:
    """Each name that may be a module, with the number of dots before it."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from ((alias.name, 0) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                yield from ((f"{module or ''}.{alias.name}", level) for alias in names)
            case ast.Call(
                func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                yield name, len(name) - len(name.lstrip("."))


def _tokens(tree: ast.Module) -> Iterator[str]:
    """A syntax tree as text. Empty fields are left out, so that those which a later Python adds change nothing."""
    pending: list[object] = [tree]
    while pending:
        item = pending.pop()
        if isinstance(item, ast.Constant):
            yield f"={item.value!a}"
        elif isinstance(item, ast.AST):
            yield f"{type(item).__name__}("
            pending.append(")")
            for name, value in sorted(ast.iter_fields(item), reverse=True):
                values = value if isinstance(value, list) else [value]
                values = [one for one in values if not _does_nothing(one, item)]
                if values and value is not None and name not in _WITHOUT_MEANING:
                    pending += [*reversed(values), f"{name}:"]
        else:
            yield str(item)


def _does_nothing(node: object, parent: ast.AST) -> bool:
    match node:
        case ast.Pass() | ast.Expr(value=ast.Constant()):  # Such as a docstring.
            return True
        case ast.Constant(value=""):  # Some versions of Python put these into f-strings.
            return isinstance(parent, ast.JoinedStr)
    return False
