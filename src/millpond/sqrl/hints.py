"""The hints and the documentation that stand before a statement."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from millpond.diagnostics import Diagnostic, suggest
from millpond.sql.flink.syntax.tokens import Place, Token, doc_of

_OF_COLUMNS = ("query_by_all", "query_by_any", "primary_key", "partition_key")
_WORDS = {"test": ("no_rows",), "insert": ("single", "batch", "transaction")}
_ENDPOINTS = ("query_by_all", "query_by_any", "no_query")
_KNOWN = (*_OF_COLUMNS, *_WORDS, "no_query", "workload", "filtered_distinct_order", "engine", "exec", "index")
_TUNING = ("vector_dim", "ttl", "cache", "maintenance", "row_count")
_ENGINES = ("flink", "kafka", "postgres", "duckdb", "vertx", "iceberg", "stream", "streams", "database", "log")
"""Those whose work Millpond does itself."""
_HINT = re.compile(r"\s*(\w+)\s*(?:\(([^()]*)\))?\s*,?")
_SECTION = re.compile(r"(?i)(columns?|arguments?):")
_ENTRY = re.compile(r"[-*]?\s*`?(\w+)`?\s*:\s*(.*)")


@dataclass
class Preface:
    """The hints and the documentation of one statement."""

    hints: dict[str, tuple[str, ...]] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    doc: str | None = None
    column_docs: dict[str, str] = field(default_factory=dict)
    argument_docs: dict[str, str] = field(default_factory=dict)

    def under(self, outer: Preface) -> Preface:
        """With the hints of the import that brought its script in."""
        inherited = {
            name: given
            for name, given in outer.hints.items()
            if not set(self.hints) & set(_ENDPOINTS) or name not in _ENDPOINTS
        }
        return Preface(
            {**inherited, **self.hints}, {**outer.places, **self.places}, self.doc, self.column_docs, self.argument_docs
        )

    def columns(self, hint: str, names: Sequence[str]) -> tuple[str, ...]:
        """A hint's arguments, spelled as the columns are."""
        spelled = {name.lower(): name for name in names}
        for given in self.hints.get(hint, ()):
            if given.lower() not in spelled:
                advice = suggest(given, names, listing="the columns are")
                raise self.places[hint].error(f"the hint {hint} names an unknown column '{given}'", advice)
        return tuple(spelled[given.lower()] for given in self.hints.get(hint, ()))

    def check(self, names: Sequence[str]) -> None:
        for hint in _OF_COLUMNS:
            self.columns(hint, names)


def preface_of(token: Token) -> Preface:
    preface = Preface()
    for comment in token.comments:
        if comment.text.startswith("/*+"):
            for name, arguments, at in _hints(comment):
                preface.hints[name] = arguments
                preface.places[name] = at
    if len(clashing := [name for name in preface.hints if name in _ENDPOINTS]) > 1:
        raise preface.places[clashing[1]].error(f"the hints {' and '.join(clashing)} exclude each other")
    _read_doc(preface, doc_of(token) or "")
    return preface


def _hints(comment: Token) -> Iterator[tuple[str, tuple[str, ...], Place]]:
    position = 3
    end = len(comment.text[:-2].rstrip())
    while position < end:
        match = _HINT.match(comment.text, position, end)
        at = comment.at._replace(offset=comment.at.offset + (match.start(1) if match else position))
        if not match:
            raise at.error("syntax error in a hint", "write hints as in /*+ no_query, primary_key(a, b) */")
        name = match[1].lower()
        position = match.end()
        arguments = tuple(filter(None, (word.strip(" \t\r\n`'") for word in (match[2] or "").split(","))))
        if name not in (*_KNOWN, *_TUNING) and (meant := suggest(name, (*_KNOWN, *_TUNING))):
            raise at.error(f"unknown hint '{match[1]}'", meant)
        if name in _WORDS:
            arguments = tuple(word.lower() for word in arguments)
            if len(arguments) > 1 or not set(arguments) <= set(_WORDS[name]):
                raise at.error(f"the hint {name} takes {' or '.join(_WORDS[name])}")
        yield name, arguments, at


def _read_doc(preface: Preface, text: str) -> None:
    lines: list[str] = []
    section: dict[str, str] | None = None
    for line in text.splitlines():
        if heading := _SECTION.fullmatch(line):
            section = preface.column_docs if heading[1][0] in "cC" else preface.argument_docs
        elif section is not None and (entry := _ENTRY.fullmatch(line)):
            section[entry[1]] = entry[2]
        elif section and line:
            section[next(reversed(section))] += f" {line}"
        else:
            lines.append(line)
    preface.doc = "\n".join(lines).strip() or None


def warnings_of(preface: Preface) -> Iterator[Diagnostic]:
    for name, at in preface.places.items():
        if name == "ttl":
            yield Diagnostic("the hint ttl has no effect: rows are kept", at.origin, "filter by time", "warning")
        elif name in ("engine", "exec") and (others := set(map(str.lower, preface.hints[name])) - set(_ENGINES)):
            hint = "write it there with EXPORT"
            yield Diagnostic(f"the table is not stored in {min(others)}", at.origin, hint, "warning")
        elif name not in (*_KNOWN, *_TUNING):
            yield Diagnostic(f"the hint '{name}' is unknown, and has no effect", at.origin, severity="warning")
