"""Splits CSV text into records and fields. Python's own reader cannot tell `""` from an empty field."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from millpond.diagnostics import DataError
from millpond.engines.duckdb.engine import MAX_CSV_LINE_BYTES


class MalformedError(DataError):
    """CSV text that cannot be split into records."""


class Syntax:
    """The delimiter, quote and escape of CSV text, by which it is split and joined."""

    def __init__(self, delimiter: str, quote: str, escape: str) -> None:
        """A doubled quote is understood whatever `escape` is. An empty `quote` turns quoting off."""
        self.delimiter = delimiter
        self.quote = quote
        self.escape = escape
        d, q, e = map(re.escape, (delimiter, quote or "\0", escape or "\0"))
        pad = "" if delimiter == " " else " *+"
        bare = f"[^{d}]*+" if len(delimiter) == 1 else f"(?:(?!{d}).)*+"
        inside = f"(?:[^{q}]++|{q}{q})*+" if e == q else f"(?:[^{q}{e}]++|{q}{q}|{e}.?)*+"
        field = f"(?:{pad}{q}{inside}{q}{pad}|(?!{pad}{q}){bare})"
        self._is_whole = re.compile(f"{field}(?:{d}{field})*+", re.DOTALL).fullmatch
        self._is_open = re.compile(f"(?:{field}{d})*+{pad}{q}{inside}", re.DOTALL).fullmatch
        self._fields = re.compile(f"(?:{pad}({q})({inside}){q}{pad}|({bare})){d}", re.DOTALL).findall
        self._unescape = re.compile(f"{q}({q})|{e}([{q}{e}])").sub
        self._needs_quotes = re.compile(f"[{d}{q}{e}\r\n]|^$|^ | $").search

    def __reduce__(self) -> tuple[Callable[..., Syntax], tuple[str, str, str]]:
        """So that layouts which come back from several executors compare equal."""
        return syntax_of, (self.delimiter, self.quote, self.escape)

    def records(self, lines: Iterable[str], place: str, comment: str = "", first: int = 1) -> Iterator[tuple[int, str]]:
        """Each with the line that it starts on, and without its line end."""
        quote = self.quote
        start = 0
        size = 0
        pending: list[str] = []
        for number, line in enumerate(lines, first):
            text = line.rstrip("\r\n")
            if not pending:
                if comment and text.startswith(comment):
                    continue
                if not quote or quote not in text:
                    yield number, text
                    continue
                start = number
                size = 0
            rest = quote + text if pending else text
            if self._is_whole(rest):
                yield start, "".join((*pending, text))
                pending = []
            elif not self._is_open(rest):
                hint = 'a quote inside quotes is doubled; if the file writes \\", set the option escape = "\\\\"'
                raise MalformedError(f"{place}:{start}: malformed CSV: text follows a closing quote", hint=hint)
            elif (size := size + len(line)) > MAX_CSV_LINE_BYTES:
                break
            else:
                pending.append(line)
        if pending:
            raise MalformedError(f"{place}:{start}: malformed CSV: a quote is not closed")

    def split(self, record: str, null: str = "") -> list[str | None]:
        if not self.quote or self.quote not in record:
            return [None if value in ("", null) else value for value in record.split(self.delimiter)]
        values: list[str | None] = []
        for is_quoted, quoted, bare in self._fields(record + self.delimiter):
            if is_quoted:
                values.append(self._unquoted(quoted))
            else:
                values.append(None if bare in ("", null) else bare)
        return values

    def _unquoted(self, text: str) -> str:
        return self._unescape(r"\1\2", text) if self.quote in text or self.escape in text else text

    def join(self, values: Sequence[str | None], null: str = "", *, quote_all: bool = False) -> str:
        fields = []
        for value in values:
            if value is None:
                fields.append(null)
            elif quote_all or value == null or self._needs_quotes(value):
                fields.append(self._quoted(value))
            else:
                fields.append(value)
        return self.delimiter.join(fields)

    def _quoted(self, value: str) -> str:
        quote = self.quote
        escape = self.escape
        if not quote:
            if self.delimiter in value or "\n" in value or "\r" in value:
                raise DataError(f"'{value[:200]}' cannot be written without quotes", hint="set the option quote")
            return value
        if escape != quote:
            value = value.replace(escape, escape * 2)
        return quote + value.replace(quote, escape + quote) + quote


@cache
def syntax_of(delimiter: str = ",", quote: str = '"', escape: str | None = None) -> Syntax:
    return Syntax(delimiter, quote, escape or quote)
