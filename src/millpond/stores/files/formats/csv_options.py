"""The options of CSV files, under Spark's names."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from pydantic import Field as Setting

from millpond.diagnostics import Diagnostic
from millpond.stores.files.formats.csv_syntax import Syntax, syntax_of
from millpond.stores.files.formats.text_options import TextOptions


class CsvOptions(TextOptions):
    """How CSV files are laid out."""

    ignored_settings = "escape_quotes prefer_date max_columns max_chars_per_column"
    reading_settings = (
        "comment skip_rows infer_schema enforce_schema ignore_leading_white_space ignore_trailing_white_space"
    )
    writing_settings = "line_sep quote_all"

    header: bool = True
    """Whether the first row names the columns."""
    delimiter: str | None = None
    """Without it, each file tells which of `,` `;` tab and `|` it uses; writing uses a comma."""
    sep: str | None = None
    """The same as `delimiter`."""
    quote: str = '"'
    """Encloses a value that holds the delimiter or a line break. Empty turns quoting off."""
    escape: str | None = None
    """Stands before a quote inside a quoted value. Without it, the quote is doubled; reading always takes that too."""
    comment: str | None = None
    """Lines that start with this character are passed over."""
    skip_rows: int | None = Setting(default=None, ge=0)
    """Lines above the header. Without it, a title is passed over where it is certain to be one."""
    null_value: str = ""
    """Text that means null, besides an empty field."""
    infer_schema: bool = False
    """Give each column the first type that holds all of its values. Otherwise columns are text."""
    enforce_schema: bool = False
    """Give the columns of `schema` by position, whatever the header says."""
    ignore_leading_white_space: bool = False
    """On reading, drop blanks before each value."""
    ignore_trailing_white_space: bool = False
    """On reading, drop blanks after each value."""
    line_sep: Literal["\n", "\r\n", "\r"] = "\n"
    """For writing; reading takes all three."""
    quote_all: bool = False
    """On writing, quote every value."""
    escape_quotes: Literal["true"] = "true"
    """Accepted; a value with a quote is always quoted."""
    prefer_date: Literal["true"] = "true"
    """Accepted; a column of dates is inferred as dates."""
    max_columns: int | None = None
    """Accepted; it only sizes a buffer of the JVM."""
    max_chars_per_column: int | None = None
    """Accepted; it only sizes a buffer of the JVM."""

    @property
    def separator(self) -> str | None:
        given = self.sep or self.delimiter
        return given and given.replace("\\t", "\t")

    def syntax(self, delimiter: str | None = None) -> Syntax:
        return syntax_of(delimiter or self.separator or ",", self.quote.strip("\0"), self.escape)

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        for field in ("quote", "escape", "comment"):
            if len((getattr(self, field) or "").encode()) > 1:
                yield self.problem(field, f"'{field}' must be one ASCII character")
        field = "sep" if self.sep else "delimiter"
        separator = self.separator
        if separator is not None and not 1 <= len(separator.encode()) <= 4:
            yield self.problem(field, f"'{field}' must have 1 to 4 bytes")
        elif set(separator or ",") & {self.quote, self.escape, "\n", "\r"}:
            yield self.problem(field, "the delimiter cannot hold the quote, the escape or a line break")
        elif self.null_value and any(mark in self.null_value for mark in (separator or ",", self.quote or "\n", "\n")):
            yield self.problem("null_value", "'nullValue' cannot hold the delimiter, the quote or a line break")
