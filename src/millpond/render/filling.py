"""Fills a template with variables, keeping track of where each piece of the result was written."""

from __future__ import annotations

import posixpath
import re
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Mapping

from millpond import hocon
from millpond.diagnostics import Diagnostic, Origin, ProjectError, Source, suggest
from millpond.render.escaping import escaper_for, plain
from millpond.render.folder import ProjectFolder
from millpond.render.mustache import MAX_NESTING, Literal, Tag, parse_template
from millpond.render.variables import RANDOM_LENGTHS, Scope

MAX_CHARACTERS = 100_000_000
MAX_STEPS = 2_000_000
_HINTS = 100  # Each suggestion compares a name with everything in scope.
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class Rendered(Source):
    """Generated text, whose origins point into the templates."""

    def __init__(self, name: str, text: str, starts: list[int], places: list[tuple[Source, int, bool]]) -> None:
        super().__init__(name, text, via=places[0][0].via)
        self._starts = starts
        self._places = places

    def origin(self, offset: int) -> Origin:
        index = max(bisect_right(self._starts, offset) - 1, 0)
        source, start, is_literal = self._places[index]
        return Origin(source, start + offset - self._starts[index] if is_literal else start)

    def filled(self) -> Iterator[tuple[Origin, str]]:
        """Each piece that is not the template's own text, with the place of its tag."""
        ends = [*self._starts[1:], len(self.text)]
        for start, end, (source, at, is_literal) in zip(self._starts, ends, self._places, strict=True):
            if not is_literal and end > start:
                yield Origin(source, at), self.text[start:end]


class Templates:
    """Reads and parses each template once. `exact` keeps line ends and a byte order mark, for writing."""

    def __init__(self, folder: ProjectFolder, seed: str, *, exact: bool = False) -> None:
        self.folder = folder
        self.seed = seed
        self.exact = exact
        self.doubts: dict[tuple[str, int], Diagnostic | None] = {}
        """Sections over a variable that does not exist, with a warning if it looks like a slip."""
        self.hints_left = _HINTS
        self._sources: dict[str, Source | None] = {}
        self._trees: dict[str, list[Literal | Tag] | ProjectError] = {}

    def read(self, name: str, via: Origin | None = None) -> Source | None:
        if name not in self._sources:
            source = self.folder.read(name)
            if source and self.exact:
                source = Source(name, self.folder.path(name).read_bytes().decode())
            self._sources[name] = source
        source = self._sources[name]
        return Source(name, source.text, via=via) if source and via else source

    def parsed(self, source: Source) -> list[Literal | Tag]:
        if source.name not in self._trees:
            try:
                self._trees[source.name] = parse_template(source)
            except ProjectError as error:
                self._trees[source.name] = error
        tree = self._trees[source.name]
        if isinstance(tree, ProjectError):
            raise ProjectError(tree.diagnostics)
        return tree

    def partial(self, name: str, origin: Origin) -> Source:
        """Looks beside the template, then in the project's root."""
        beside = posixpath.join(posixpath.dirname(origin.file), name)
        for path in (beside, f"{beside}.mustache", name, f"{name}.mustache"):
            if source := self.read(self.folder.inner_name(path, "partial", origin), origin):
                return source
        raise ProjectError(f"there is no partial '{name}'", origin, "give its path from this file or from the root")


class Filling:
    """One output file. Given `later`, tags with those or unknown names are kept for a later pass."""

    def __init__(self, templates: Templates, name: str, scope: Scope, later: Container[str] | None = None) -> None:
        self.templates = templates
        self.name = name
        self.scope = scope
        self.later = later
        self._context: list[hocon.Value] = []
        self._escaper = escaper_for(name)
        self._errors: dict[tuple[str, int], Diagnostic] = {}
        self._texts: list[str] = []
        self._starts: list[int] = []
        self._places: list[tuple[Source, int, bool]] = []
        self._length = self._steps = 0

    def fill(self, template: Source) -> Source:
        self._emit("", template, 0)
        self._nodes(self.templates.parsed(template), template, "", 0)
        if self._errors:
            raise ProjectError(self._errors.values())
        return Rendered(self.name, "".join(self._texts), self._starts, self._places)

    def _nodes(self, nodes: list[Literal | Tag], source: Source, indent: str, depth: int) -> None:
        self._steps += len(nodes) + 1
        for node in nodes:
            if isinstance(node, Literal):
                self._literal(node, source, indent)
            elif node.kind == ">":
                self._partial(node, source, indent, depth)
            else:
                value = self._look_up(node.name)
                if self.later is not None and (value is None or node.name in self.later):
                    self._keep(node, source, indent, depth)
                elif node.closing:
                    self._section(node, value, source, indent, depth)
                else:
                    self._variable(node, value, source)

    def _literal(self, literal: Literal, source: Source, indent: str) -> None:
        text = source.text
        if not indent:
            self._emit(text[literal.start : literal.end], source, literal.start, is_literal=True)
            return
        for start, end in [line.span() for line in _LINE.finditer(text, *literal)] or [literal]:
            if not start or text[start - 1] == "\n":
                self._emit(indent, source, start)
            self._emit(text[start:end], source, start, is_literal=True)

    def _variable(self, tag: Tag, value: hocon.Value | None, source: Source) -> None:
        if value is None:
            if (source.name, tag.start) not in self._errors:
                self._fail(tag, source, f"there is no variable '{tag.name}'", self._hint(tag.name))
            return
        if isinstance(value, hocon.Scalar) and value.text in RANDOM_LENGTHS:
            text = self._random(RANDOM_LENGTHS[value.text])
            value = hocon.Scalar(text, text, value.origin)
        try:
            text = plain(value) if tag.kind else self._escaper.escape(value, source.text[tag.end : tag.end + 1])
        except ProjectError as error:
            self._fail(tag, source, f"'{tag.name}' {error.diagnostics[0].message}", error.diagnostics[0].hint)
        else:
            self._emit(text, source, tag.start)

    def _section(self, tag: Tag, value: hocon.Value | None, source: Source, indent: str, depth: int) -> None:
        if value is None:
            self._doubt(tag, source)
        items = _repetitions(value)
        if tag.kind == "^":
            if not items:
                self._nodes(tag.children, source, indent, depth + 1)
            return
        for item in items:
            self._check_limits(source, tag.start)
            self._context.append(item)
            self._nodes(tag.children, source, indent, depth + 1)
            self._context.pop()

    def _partial(self, tag: Tag, source: Source, indent: str, depth: int) -> None:
        origin = source.origin(tag.start)
        if depth >= MAX_NESTING:
            place = Source(source.name, source.text).origin(tag.start)  # Without a hundred lines of "used by".
            raise ProjectError(f"partials are nested more than {MAX_NESTING} deep", place, "does one include itself?")
        self._steps += 20  # Finding the file.
        self._check_limits(source, tag.start)
        try:
            partial = self.templates.partial(tag.name, origin)
            nodes = self.templates.parsed(partial)
        except ProjectError as error:
            found = error.diagnostics[0]
            self._errors[source.name, tag.start] = Diagnostic(found.message, found.origin or origin, found.hint)
        else:
            self._nodes(nodes, partial, indent + tag.indent, depth + 1)

    def _keep(self, tag: Tag, source: Source, indent: str, depth: int) -> None:
        self._nodes([Literal(tag.start, tag.end), *tag.children, *tag.closing], source, indent, depth + 1)

    def _look_up(self, name: str) -> hocon.Value | None:
        if name == ".":
            return self._context[-1] if self._context else None
        first, *rest = name.split(".")
        holder = next((fields for fields in self._visible() if first in fields), None)
        return hocon.value_at(holder[first], rest) if holder else None

    def _visible(self) -> list[Mapping[str, hocon.Value]]:
        return [*(item.fields for item in reversed(self._context) if isinstance(item, hocon.Object)), *self.scope.maps]

    def _names(self, name: str) -> Iterable[str]:
        """What a misspelt name may have meant."""
        parent = name.rpartition(".")[0]
        if not parent:
            return [key for fields in self._visible() for key in fields]
        if isinstance(holder := self._look_up(parent), hocon.Object):
            return [f"{parent}.{key}" for key in holder.fields]
        first, _, rest = name.partition(".")
        return [f"{key}.{rest}" for key in self._names(first) if self._look_up(f"{key}.{rest}")]

    def _hint(self, name: str) -> str:
        if name in self.scope:
            return f"a dot in a tag means nesting: write the key as {name}, without quotes"
        self.templates.hints_left -= 1
        close = suggest(name, self._names(name)) if self.templates.hints_left > 0 else None
        if "PLUGIN_INSTANCE_NAME" in self.scope:
            return close or "set it under 'with' in the plug, or give it a default in the plugin's .conf"
        return close or "define it in a .conf file or, if this is no template, list the file under 'verbatim' there"

    def _doubt(self, tag: Tag, source: Source) -> None:
        """A section over a missing variable is how a template asks whether it is set, so only a near miss is shown."""
        if (source.name, tag.start) not in self.templates.doubts:
            hint = suggest(tag.name, self._names(tag.name), cutoff=0.8)
            message = f"there is no variable '{tag.name}', so it counts as false"
            doubt = Diagnostic(message, source.origin(tag.start), hint, "warning") if hint else None
            self.templates.doubts[source.name, tag.start] = doubt

    def _random(self, length: int) -> str:
        """New at each occurrence, but the same whenever one commit is rendered for one profile."""
        from random import Random
        from string import ascii_letters, digits

        seed = f"{self.templates.seed}\n{self.name}\n{self._steps}\n{len(self._texts)}"
        return "".join(Random(seed).choices(ascii_letters + digits, k=length))

    def _emit(self, text: str, source: Source, offset: int, *, is_literal: bool = False) -> None:
        self._texts.append(text)
        self._starts.append(self._length)
        self._places.append((source, offset, is_literal))
        self._length += len(text)
        self._check_limits(source, offset)
        self._escaper.feed(text)

    def _check_limits(self, source: Source, offset: int) -> None:
        if self._length > MAX_CHARACTERS or self._steps > MAX_STEPS:
            message = f"this template expands to more than {MAX_CHARACTERS:,} characters or {MAX_STEPS:,} pieces"
            raise ProjectError(message, source.origin(offset), "look for sections or partials that multiply")

    def _fail(self, tag: Tag, source: Source, message: str, hint: str | None) -> None:
        self._errors[source.name, tag.start] = Diagnostic(message, source.origin(tag.start), hint)


def _repetitions(value: hocon.Value | None) -> list[hocon.Value]:
    if isinstance(value, hocon.Array):
        return value.items
    if isinstance(value, hocon.Scalar) and (value.value is None or value.value is False or value.value == ""):
        return []
    return [value] if value else []
