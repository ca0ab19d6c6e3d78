"""The grammar of HOCON, which takes in JSON."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeAlias

from millpond.diagnostics import Diagnostic, ProjectError, Source
from millpond.hocon import limits
from millpond.hocon.properties import parse_properties
from millpond.hocon.scanner import BLANKS, Scanner
from millpond.hocon.syntax import Append, Block, Concatenation, Document, Items, KeyPath, Node, Space, Substitution
from millpond.hocon.values import Scalar

Includer: TypeAlias = Callable[[str, Source | None], Source | None]
"""Finds a named file beside a source or, given none, in the project. Returns None if there is no such file."""

EXTENSIONS = (".properties", ".json", ".conf")  # Lowest priority first.
_INCLUDE = re.compile(r"include(?=[\s\"])(?!\s*+(?:[=:{]|\+=))")
_SIMPLE_KEY = re.compile(r"(?!include)([\w-]++) *+(?:(?=\{)|[=:] *+(?=[\w\"\[{$]))")
_WRAPPER = re.compile(r"(?:required|file|classpath|url)\(")
_URL = re.compile(r"[a-zA-Z][\w+.-]+:/|[/\\]{2}")
_QUOTE_HINT = 'put text that holds any of $ " { } [ ] : = , + # ` ^ ? ! @ * & \\ or // in double quotes'


def parse(source: Source, *, include: Includer | None = None) -> Document:
    """Parses a file by its name's extension. The error lists the first mistake of each file that is involved."""
    reading = _Reading(include)
    try:
        root = reading.file(source, (), 0)
    except RecursionError:
        raise limits.too_deep(source.origin(0)) from None
    if reading.errors:
        raise ProjectError(dict.fromkeys(reading.errors))
    return Document(root, reading.warnings, reading.referenced)


def parse_value(source: Source, start: int) -> Node:
    """The single value that runs from `start` to the end of the text."""
    parser = _Parser(source, _Reading(None), ())
    parser.at = start
    node = parser.value(None, 1)
    parser.take(BLANKS)
    if parser.peek():
        raise parser.unexpected("the end of the value", _QUOTE_HINT)
    return node


class _Reading:
    """What a file and its includes share."""

    def __init__(self, include: Includer | None) -> None:
        self.include = include
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []
        self.referenced: set[str] = set()
        self.open_files: list[str] = []
        self.seen: set[str] = set()
        self.includes = 0
        self.repeated_characters = 0
        self.abandoned = False

    def file(self, source: Source, path: KeyPath | None, depth: int) -> Block:
        self.open_files.append(source.name)
        try:
            if source.name.lower().endswith(".properties"):
                return parse_properties(source)
            return _Parser(source, self, path).root(depth)
        except ProjectError as error:
            self.errors += error.diagnostics
            return Block(source.origin(0))
        finally:
            self.open_files.pop()

    def refusal(self, source: Source) -> str | None:
        """Counts one more include, and says why it cannot be read, if so."""
        self.includes += 1
        self.repeated_characters += len(source.text) if source.name in self.seen else 0
        self.seen.add(source.name)
        if source.name in self.open_files:
            circle = [*self.open_files[self.open_files.index(source.name) :], source.name]
            return f"these files include each other: {' -> '.join(circle)}"
        if len(self.open_files) > limits.INCLUDE_NESTING:
            return f"includes are nested more than {limits.INCLUDE_NESTING} deep"
        if self.includes > limits.INCLUDES:
            return f"more than {limits.INCLUDES:,} includes start from one file"
        if self.repeated_characters > limits.REPEATED_INCLUDE_CHARACTERS:
            return f"includes repeat more than {limits.REPEATED_INCLUDE_CHARACTERS:,} characters"
        return None


class _Parser(Scanner):
    """Methods take the path of what they read (None inside a list, where values have no path) and its depth."""

    def __init__(self, source: Source, reading: _Reading, include_path: KeyPath | None) -> None:
        super().__init__(source)
        self.reading = reading
        self.include_path = include_path

    def unexpected(self, expected: str, hint: str | None = None) -> ProjectError:
        found = self.peek()
        shown = {"": "the end of the file", "\n": "the end of the line"}.get(found, f"'{found}'")
        if self.text.startswith("/*", max(self.at - 1, 0)):
            hint = "comments start with # or //"
        elif self.text.startswith("{{", max(self.at - 1, 0)):
            hint = "{{...}} is filled in only in a project that has a '.conf' variables file at its root"
        return self.error(f"expected {expected}, but found {shown}", hint)

    def root(self, depth: int) -> Block:
        self.skip_gap()
        if self.peek() == "[":
            raise self.error("a configuration file holds keys and values, not a list", "give it a key: name = [...]")
        if self.peek() != "{":
            return self._fields(self.include_path, depth, "")
        block = self._fields(self.include_path, depth, "}")
        self.skip_gap()
        if self.peek():
            raise self.unexpected("nothing after the closing '}'")
        return block

    def _fields(self, path: KeyPath | None, depth: int, closer: str) -> Block:
        start = self.at
        block = Block(self.source.origin(start))
        self.at += len(closer)
        self.skip_gap()
        while not self._closes(closer, start):
            if simple := _SIMPLE_KEY.match(self.text, self.at):  # Most fields, in one step.
                key = simple[1]
                origin = self.source.origin(self.at)
                self.at = simple.end()
                block.define((key,), (origin,), self.value(None if path is None else (*path, key), depth + 1))
            elif self.take(_INCLUDE):
                self._include(block, path, depth)
            else:
                self._field(block, path, depth)
            self._separator()
        return block

    def _items(self, depth: int) -> Items:
        start = self.at
        nodes = []
        self.at += 1
        self.skip_gap()
        while not self._closes("]", start):
            nodes.append(self.value(None, depth + 1))
            self._separator()
        return Items(nodes, self.source.origin(start))

    def _closes(self, closer: str, start: int) -> bool:
        found = self.peek()
        if found == closer:
            self.at += len(closer)
            return True
        if not found:
            raise self.error(f"this '{self.text[start]}' is never closed", f"a '{closer}' is missing below it", start)
        if found in "}]":
            if not closer:
                raise self.error(f"this '{found}' closes nothing")
            raise self.unexpected(f"'{closer}' to close line {self.source.origin(start).line}")
        return False

    def _separator(self) -> None:
        gap = self.skip_gap()
        found = self.peek()
        if found == ",":
            self.at += 1
            self.skip_gap()
        elif "\n" not in gap and found not in "}]":
            raise self.unexpected("a comma or a new line", _QUOTE_HINT)

    def _field(self, block: Block, path: KeyPath | None, depth: int) -> None:
        start = self.at
        keys, origins = self.path()
        if not keys:
            raise self.unexpected("a key")
        end = self.at
        self.skip_gap()
        inner = None if path is None else path + keys
        found = self.peek()
        if found == "{":
            node = self.value(inner, depth + len(keys))
        elif found in ("=", ":"):
            self.at += 1
            self.skip_gap()
            node = self.value(inner, depth + len(keys))
        elif self.text.startswith("+=", self.at):
            self.at += 2
            self.skip_gap()
            node = Append(self.value(None, depth + len(keys) + 1), self.source.origin(start))
        else:
            self.at = end
            raise self.unexpected("'=', ':' or '{' after the key", "write key = value; quote a key that holds symbols")
        block.define(keys, origins, node)

    def value(self, path: KeyPath | None, depth: int) -> Node:
        if depth > limits.NESTING:
            raise limits.too_deep(self.source.origin(self.at))
        parts: list[Node] = []
        blanks = ""
        while True:
            start = self.at
            found = self.peek()
            part: Node | None
            if found in ("{", "[") and parts and not blanks and isinstance(parts[-1], Scalar):
                raise self.error(f"unexpected '{found}' right after text", _QUOTE_HINT)
            if found == '"':
                part = self.string()
            elif found == "{":
                part = self._fields(path, depth, "}")
            elif found == "[":
                part = self._items(depth)
            elif found == "$" and self.text.startswith("${", start):
                part = self._substitution()
            elif found in "\n,}]" or not (part := self.word()):
                break
            if blanks:
                before = start - len(blanks)
                parts.append(Space(blanks, blanks, self.source.origin(before), self.locator(before)))
            parts.append(part)
            if self.text.startswith(("\n", ",", "}", "]"), self.at):
                break
            blanks = self.take(BLANKS)
        if not parts:
            raise self.unexpected("a value", _QUOTE_HINT if self.peek() not in ",}]" else None)
        return parts[0] if len(parts) == 1 else Concatenation(parts, parts[0].origin)

    def _substitution(self) -> Substitution:
        origin = self.source.origin(self.at)
        optional = self.text.startswith("${?", self.at)
        self.at += 3 if optional else 2
        self.take(BLANKS)
        keys, _ = self.path()
        if not keys:
            raise self.unexpected("a path after '${'")
        if self.peek() != "}":
            hint = "for a default, set the key and then override it: key = default, key = ${?NAME}"
            raise self.unexpected("'}' to close the substitution", hint if self.peek() == ":" else None)
        self.at += 1
        self.reading.referenced.add(keys[0])
        return Substitution(keys, self.include_path, origin, optional=optional)

    def _include(self, block: Block, path: KeyPath | None, depth: int) -> None:
        name, wrappers = self._include_target()
        if "url(" in wrappers or _URL.match(name.text):
            raise ProjectError("an include cannot be a URL", name.origin, "copy the file into the project")
        if self.reading.abandoned:
            return
        beside = None if {"file(", "classpath("} & wrappers else self.source
        names = [name.text] if name.text.endswith(EXTENSIONS) else [name.text + suffix for suffix in EXTENSIONS]
        sources = self._find(names, beside, name)
        if not sources and name.text not in names:  # An extension of the user's own, such as `.hocon`.
            sources = self._find([name.text], beside, name)
        if not sources:
            where = "beside this file" if beside else "in the project's folder"
            if "required(" in wrappers:
                raise ProjectError(f"there is no file '{name.text}' {where}", name.origin)
            message = f"nothing is included: there is no file '{name.text}' {where}"
            self.reading.warnings.append(Diagnostic(message, name.origin, severity="warning"))
        for source in sources:
            if refusal := self.reading.refusal(source):
                self.reading.abandoned = True
                raise ProjectError(refusal, name.origin)
            for key, definitions in self.reading.file(source, path, depth).fields.items():
                block.fields.setdefault(key, []).extend(definitions)

    def _find(self, names: list[str], beside: Source | None, written: Scalar) -> list[Source]:
        include = self.reading.include
        if not include:
            raise ProjectError("an include cannot be used here", written.origin)
        try:
            return [source for name in names if (source := include(name, beside))]
        except ProjectError as error:
            raise ProjectError(
                found if found.origin else Diagnostic(found.message, written.origin, found.hint)
                for found in error.diagnostics
            ) from None

    def _include_target(self) -> tuple[Scalar, set[str]]:
        wrappers = []
        self.skip_gap()
        while wrapper := self.take(_WRAPPER):
            wrappers.append(wrapper)
            self.skip_gap()
        if self.peek() != '"':
            raise self.unexpected("a file name in double quotes after 'include'")
        name = self.string()
        if "\0" in name.text:
            raise ProjectError("a file name cannot hold a NUL character", name.origin)
        for _ in wrappers:
            self.skip_gap()
            if self.peek() != ")":
                raise self.unexpected("')'")
            self.at += 1
        return name, set(wrappers)
