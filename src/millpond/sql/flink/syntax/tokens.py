"""Tokens, and a cursor over those of one statement."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from millpond.diagnostics import Origin, ProjectError, Text

T = TypeVar("T")

_TOKEN = re.compile(
    r"""(?P<space>\s+|--[^\n]*)|(?P<comment>/\*.*?\*/)|(?P<bytes>[xX]'[0-9a-fA-F]*')|(?P<word>[^\W\d][\w$]*)
    |(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)|(?P<string>'(?:[^']|'')*+')|(?P<quoted>`(?:[^`]|``)*+`)
    |(?P<double>"(?:[^"]|"")*+")|(?P<open>['`"]|/\*)|(?P<symbol>:=|::|=>|<>|!=|<=|>=|\|\||.)""",
    re.DOTALL | re.VERBOSE,
)
_RESERVED = """ALL AND AS ASC BETWEEN BY CASE CROSS DESC DISTINCT ELSE END ESCAPE EXCEPT FETCH FOR FROM FULL GROUP
HAVING IN INNER INTERSECT IS JOIN LATERAL LEFT LIKE LIMIT MATCH_RECOGNIZE NATURAL NOT NULL OFFSET ON OR ORDER OUTER
QUALIFY RIGHT SELECT SIMILAR TABLE TABLESAMPLE THEN UNION USING VALUES WHEN WHERE WINDOW WITH"""
RESERVED = frozenset(_RESERVED.split())


class Place(NamedTuple):
    """A position in a script, at which a mistake can be reported."""

    text: Text
    offset: int

    @property
    def origin(self) -> Origin | None:
        return self.text.locate(self.offset)

    def error(self, message: str, hint: str | None = None) -> ProjectError:
        return ProjectError(message, self.origin, hint)


class Token(NamedTuple):
    """A word, literal or sign of Flink SQL, with its place."""

    kind: str
    text: str
    """As written."""
    at: Place
    key: str = ""
    """What a keyword or a symbol is matched by."""
    comments: tuple[Token, ...] = ()
    """The block comments before it."""

    @property
    def value(self) -> str:
        """Without quotes."""
        quote = self.text[:1]
        return self.text[1:-1].replace(quote * 2, quote) if self.kind in ("string", "quoted", "double") else self.text


def statements(text: Text) -> Iterator[list[Token]]:
    """The tokens of each statement, closed by one of the kind `end`."""
    tokens: list[Token] = []
    comments: list[Token] = []
    for match in _TOKEN.finditer(text.value):
        kind = str(match.lastgroup)
        at = Place(text, match.start())
        if kind == "open":
            raise at.error("syntax error: this quote or comment never ends")
        if kind == "comment":
            comments.append(Token(kind, match[0], at))
        elif match[0] == ";":
            if tokens:
                yield [*tokens, Token("end", ";", at)]
            tokens = []
        elif kind != "space":
            key = match[0].upper() if kind in ("word", "symbol") else ""
            tokens.append(Token(kind, match[0], at, key, tuple(comments)))
            comments = []
    if tokens:
        yield [*tokens, Token("end", "", Place(text, tokens[-1].at.offset + len(tokens[-1].text) - 1))]


class Cursor:
    """Reads the tokens of one statement from left to right."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.position = 0
        self.postgres = False
        """Names are in double quotes, as in the body of a function with RETURNS."""

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    @property
    def at(self) -> Place:
        return self.peek().at

    def take(self) -> Token:
        token = self.peek()
        self.position += 1
        return token

    def sees(self, *keys: str) -> bool:
        return all(self.peek(ahead).key == key for ahead, key in enumerate(keys))

    def accept(self, *keys: str) -> bool:
        if found := self.sees(*keys):
            self.position += len(keys)
        return found

    def one_of(self, *keys: str) -> str | None:
        return self.take().key if self.peek().key in keys else None

    def expect(self, *keys: str) -> None:
        for key in keys:
            if not self.accept(key):
                raise self.unexpected(key if key.isalpha() else f"'{key}'")

    def end(self) -> None:
        if self.peek().kind != "end":
            starts = self.peek().key in ("IMPORT", "EXPORT", "CREATE") or any(t.key == ":=" for t in self.rest())
            raise self.unexpected(hint="end the statement before it with ';'" if starts else None)

    def rest(self) -> list[Token]:
        return self.tokens[self.position :]

    def unexpected(self, wanted: str | None = None, hint: str | None = None) -> ProjectError:
        token = self.peek()
        found = "the end of the statement" if token.kind == "end" else f"'{token.text[:40]}'"
        if token.kind == "double" and not self.postgres:
            hint = "put text in single quotes, and a name in backticks"
        elif token.key == ":=":
            hint = "end the statement before it with ';'"
        return token.at.error(f"syntax error at {found}" + (f": expected {wanted}" if wanted else ""), hint)

    def sees_name(self, ahead: int = 0) -> bool:
        token = self.peek(ahead)
        quoted = "double" if self.postgres else "quoted"
        return token.kind == quoted or (token.kind == "word" and token.key not in RESERVED)

    def name(self) -> str:
        if not self.sees_name():
            token = self.peek()
            raise self.unexpected("a name", f"as a name, write `{token.text}`" if token.key in RESERVED else None)
        return self.take().value

    def dotted_name(self) -> tuple[str, ...]:
        parts = [self.name()]
        while self.sees(".") and self.sees_name(1):
            self.take()
            parts.append(self.name())
        return tuple(parts)

    def string(self) -> str:
        if self.peek().kind != "string":
            raise self.unexpected("text in single quotes")
        return self.take().value

    def whole_number(self) -> int:
        if not self.peek().text.isdecimal() or len(self.peek().text) > 10:
            raise self.unexpected("a whole number")
        return int(self.take().text)

    def listed(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, item: Callable[[], T], opening: str = "(", closing: str = ")") -> list[T]:
        self.expect(opening)
        items = [] if self.sees(closing) else self.listed(item)
        self.expect(closing)
        return items


def doc_of(token: Token) -> str | None:
    """The `/** ... */` before a token, without its margin."""
    docs = [comment.text[3:-2] for comment in token.comments if comment.text.startswith("/**")]
    lines = [line.strip() for line in (docs[-1].splitlines() if docs else ())]
    if len(lines) > 1 and all(line.startswith("*") for line in lines[1:] if line):
        lines = [line.removeprefix("*").strip() for line in lines]
    return "\n".join(lines).strip() or None
