"""Finds what a project's Python reads besides the rows that it is given. Nothing runs.

A file or a variable of the environment that the code spells out can be watched. Any other read, and any package that
is not known to only compute, may give another result in each run.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128

from millpond.diagnostics.masking import names_secret
from millpond.run.plan.definitions.derivation import OutsideRead, digest
from millpond.run.plan.definitions.python_texts import NotSpelledOutError, Texts

_DECLARATION = "MILLPOND_READS"

_COMPUTING_NAMES = """
    __future__ abc array ast base64 binascii bisect builtins bz2 calendar cmath codecs collections contextlib copy csv
    dataclasses datetime dateutil decimal difflib enum fnmatch fractions functools gzip hashlib heapq hmac html io
    ipaddress itertools json logging lzma math millpond numbers numpy operator os pandas pathlib pickle polars pprint
    pyarrow pydantic pyspark pytz random re secrets signal statistics string struct sys textwrap threading time tomllib
    traceback types typing unicodedata urllib.parse uuid warnings yaml zlib zoneinfo
"""
_COMPUTING_PACKAGES = frozenset(_COMPUTING_NAMES.split())
"""They reach outside only through the names below."""
_READER = re.compile(
    r"(read|scan|open)(_\w+)?|load|loadtxt|genfromtxt|fromfile|memmap|memory_map|input_stream|dataset|listdir|scandir"
    r"|walk|stat|popen|system|isfile|isdir|get[mc]time|getsize|\w+File|\w+FileSystem|ParquetDataset|HDFStore|FileIO"
)
_PATH_METHODS = ("read_text", "read_bytes", "open", "exists", "is_file", "is_dir", "stat", "glob", "rglob", "iterdir")
_SESSIONS = ("session", "spark", "sparkSession")
_SESSION_READERS = ("read", "readStream", "table", "catalog")
_CLOCK = re.compile(
    r".*\.(reference_time|now|utcnow|today|current_date|current_timestamp|localtimestamp)"
    r"|time\.(time|time_ns|localtime|gmtime|strftime|ctime)"
)
_SQL_CLOCK = re.compile(r"\b(current_date|current_timestamp|localtimestamp|now\s*\(\s*\))", re.IGNORECASE)
_WRITING_MODE = re.compile(r"[bt]?[wax][bt]?")
_LOOKUPS = {"globals", "getattr", "vars"}
"""With these, code may call a function that it never names."""


class ParsedPython(NamedTuple):
    """A file of the project, or Python inside the configuration."""

    tree: ast.Module
    path: Path | None
    own_imports: frozenset[str]
    """The top names of the modules that it imports from the project."""


def reads_of(
    files: Sequence[ParsedPython], entry: str | None, root: Path, options: Mapping[str, object]
) -> set[OutsideRead]:
    """What the function or class `entry` of the first file reads. With None, all of that file counts."""
    reads: set[OutsideRead] = set()
    for file, statements in zip(files, _reached(files, entry), strict=True):
        found = set(_Reader(file, Texts(file.tree, file.path, root, options), root).reads(statements))
        if (patterns := _declared(file.tree)) is not None:
            found = {read for read in found if read.is_watched}
            found |= {OutsideRead("pattern", str(root / pattern)) for pattern in patterns}
        reads |= found
    return reads


def digest_of(reads: frozenset[OutsideRead]) -> str:
    """Of the present content of the files and variables among the reads. Where the project lies does not count."""
    found = []
    for kind, what in reads:
        if kind == "variable" and not names_secret(what):
            found.append(digest(what, os.environ.get(what)))
        elif kind == "file":
            found.append(digest(Path(what).name, _content(Path(what))))
        elif kind == "pattern":
            top = Path(Path(what).anchor)
            matches = sorted(top.glob(str(Path(what).relative_to(top))))
            files = [file for path in matches for file in ([path] if path.is_file() else sorted(path.rglob("*")))]
            found.append(digest([(file.name, _content(file)) for file in files]))
    return digest(sorted(found))[:8] if found else ""


def _content(path: Path) -> str:
    with suppress(OSError, ValueError):  # If the code needs the file, the run reports that.
        if path.is_file():
            with path.open("rb") as file:
                return file_digest(file, xxh3_128).hexdigest()
    return ""


def _declared(tree: ast.Module) -> list[str] | None:
    for statement in tree.body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.List(items) | ast.Tuple(items)):
                texts = [item.value for item in items if isinstance(item, ast.Constant) and isinstance(item.value, str)]
                if name == _DECLARATION and len(texts) == len(items) and all(texts):
                    return texts
    return None


def _reached(files: Sequence[ParsedPython], entry: str | None) -> list[list[ast.stmt]]:
    """The statements of each file, less the functions and classes that nothing on the way from `entry` names."""
    unnamed: dict[ast.stmt, str] = {
        statement: statement.name
        for file in files
        for statement in file.tree.body
        if isinstance(statement, ast.FunctionDef | ast.ClassDef) and not statement.decorator_list
    }
    bodies = [[one for one in file.tree.body if not _is_main_guard(one)] for file in files]
    names = {entry}
    if entry not in unnamed.values():
        names = {unnamed.get(statement) for statement in bodies[0]} | names
    pending = [statement for body in bodies for statement in body if statement not in unnamed]
    while True:
        names.update(name for statement in pending for name in _names_in(statement))
        pending = [one for one, name in unnamed.items() if name in names or names & _LOOKUPS]
        if not pending:
            return [[statement for statement in body if statement not in unnamed] for body in bodies]
        for statement in pending:
            del unnamed[statement]


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"


def _names_in(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name, asname=str()):
                yield name


class _Reader:
    """Goes through the names that one file uses."""

    def __init__(self, file: ParsedPython, texts: Texts, root: Path) -> None:
        self._texts = texts
        self._place = f" ({file.path.relative_to(root).as_posix()}:{{}})" if file.path else ""
        self._imported: dict[str, str] = {"open": "builtins.open", "exec": "exec", "eval": "eval"}
        """By each name that comes from outside the project, its whole name."""
        self._starred: list[str] = []
        for node in ast.walk(file.tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._note_import(node, file.own_imports)

    def _note_import(self, node: ast.Import | ast.ImportFrom, own: frozenset[str]) -> None:
        for alias in node.names:
            whole = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            top = whole.partition(".")[0]
            if top in own or (isinstance(node, ast.ImportFrom) and node.level):
                continue
            if alias.name == "*":
                self._starred.append(whole.removesuffix(".*"))
            elif alias.asname or isinstance(node, ast.ImportFrom):
                self._imported[alias.asname or alias.name] = whole
            else:
                self._imported[top] = top

    def reads(self, statements: Sequence[ast.stmt]) -> Iterator[OutsideRead]:
        yield from (OutsideRead("unseen", f"uses {name}") for name in self._starred if not _only_computes(name))
        users = {part: node for one in statements for node in ast.walk(one) for part in ast.iter_child_nodes(node)}
        for node, user in users.items():
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                if not isinstance(user, ast.Expr) and _SQL_CLOCK.search(node.value):
                    yield OutsideRead("clock", f"reads the clock{self._place.format(node.lineno)}")
            elif isinstance(node, ast.Name | ast.Attribute):
                place = self._place.format(node.lineno)
                try:
                    yield from self._reads(node, user, place)
                except NotSpelledOutError:
                    name = node.id if isinstance(node, ast.Name) else node.attr
                    yield OutsideRead("unseen", f"may read anything with {name}{place}")

    def _reads(self, node: ast.Name | ast.Attribute, user: ast.AST, place: str) -> Iterator[OutsideRead]:
        call = user if isinstance(user, ast.Call) and user.func is node else None
        name = self._outside_name(node)
        if _CLOCK.fullmatch(name or (f".{node.attr}" if isinstance(node, ast.Attribute) else "")):
            yield OutsideRead("clock", f"reads the clock{place}")
        elif name is None:
            if isinstance(node, ast.Attribute):
                yield from self._method_reads(node, call)
        elif name in ("os.getenv", "os.environ.get") or (name == "os.environ" and not _is_get(user)):
            yield from (OutsideRead("variable", text) for text in self._texts.of(_variable(user)))
        elif not _only_computes(name):
            yield OutsideRead("unseen", f"uses {name.partition('.')[0]}{place}")
        elif _READER.fullmatch(name.rpartition(".")[2]) or name == "os.path.exists":
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)] if call else []
            yield from self._file_reads(next(iter(arguments), None), arguments[1:], name)

    def _outside_name(self, node: ast.expr) -> str | None:
        """The whole name of something from outside the project, such as `pandas.read_csv` for `pd.read_csv`."""
        if isinstance(node, ast.Attribute):
            owner = self._outside_name(node.value)
            return owner and f"{owner}.{node.attr}"
        if not isinstance(node, ast.Name):
            return None
        may_be_starred = self._starred and (_READER.fullmatch(node.id) or _CLOCK.fullmatch(f".{node.id}"))
        return self._imported.get(node.id) or (f"{self._starred[0]}.{node.id}" if may_be_starred else None)

    def _method_reads(self, node: ast.Attribute, call: ast.Call | None) -> Iterator[OutsideRead]:
        if node.attr in _SESSION_READERS and ast.unparse(node.value).rpartition(".")[2] in _SESSIONS:
            raise NotSpelledOutError
        if call and node.attr in _PATH_METHODS:
            yield from self._file_reads(node.value, [*call.args, *(one.value for one in call.keywords)], node.attr)

    def _file_reads(self, path: ast.expr | None, others: Sequence[ast.expr], reader: str) -> Iterator[OutsideRead]:
        modes = (one.value for one in others if isinstance(one, ast.Constant) and isinstance(one.value, str))
        if reader.endswith(("open", "File")) and any(map(_WRITING_MODE.fullmatch, modes)):
            return
        for text in self._texts.of(path):
            is_pattern_or_query = re.search(r"://|[*?\[\n]", text) or re.search("sql|database|popen|system", reader)
            if is_pattern_or_query or os.path.isdir(text):  # noqa: PTH112 - it takes any text.
                raise NotSpelledOutError
            yield OutsideRead("file", os.path.abspath(text))  # noqa: PTH100


def _only_computes(name: str) -> bool:
    parts = name.split(".")
    return name == "urllib" or parts[0] in _COMPUTING_PACKAGES or ".".join(parts[:2]) in _COMPUTING_PACKAGES


def _is_get(user: ast.AST) -> bool:
    return isinstance(user, ast.Attribute) and user.attr == "get"


def _variable(user: ast.AST) -> ast.expr | None:
    """The name that a look into the environment asks for."""
    match user:
        case ast.Call(args=[name, *_]) | ast.Subscript(slice=name) | ast.Compare(left=name):
            return name
    return None
