"""Looks at a CSV file before an engine does. A clean one is read where it is, any other from a tidied copy."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from millpond.diagnostics import DataError
from millpond.engines.duckdb.engine import MAX_CSV_LINE_BYTES
from millpond.stores.files.formats import headers
from millpond.stores.files.formats.csv_options import CsvOptions
from millpond.stores.files.formats.csv_syntax import MalformedError, Syntax
from millpond.stores.files.formats.headers import CellRow, Header, filled
from millpond.stores.files.formats.packing import (
    engines_read,
    is_in_utf8,
    open_bytes,
    open_text,
    packed_with,
    wrong_encoding,
)
from millpond.stores.files.source_files import SourceFile

SMALL_FILE_BYTES = 8 * 2**20
"""Up to here a file is searched for every habit. Beyond, its middle is searched only for those quick to find."""
_CHUNK = 2**18
_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


class CsvLayout(NamedTuple):
    """How one CSV file is laid out: its syntax, its header and the positions of its columns."""

    syntax: Syntax
    skipped_lines: int
    """Above the header, or above the first row."""
    has_header: bool
    names: tuple[str, ...]
    positions: tuple[int, ...]
    is_padded: bool
    """A blank follows each delimiter."""
    is_regular: bool
    """Its first rows have nothing that an engine would trip over."""


class Inspector:
    """For the files of one read."""

    def __init__(self, options: CsvOptions, names: Sequence[str] | None) -> None:
        self.options = options
        self._names = names
        self._by_header: dict[bytes, CsvLayout] = {}

    def inspect(self, file: SourceFile, *, thorough: bool) -> tuple[CsvLayout | None, bool]:
        """Its layout, unless it is blank, and whether an engine can read it as it is."""
        with open_bytes(file) as raw:
            is_packed = not raw.seekable()
            size = SMALL_FILE_BYTES if is_packed else file.stored.size
            start = raw.read(_CHUNK if size > SMALL_FILE_BYTES else size) + raw.readline(MAX_CSV_LINE_BYTES)
            first_line = start[: start.find(b"\n") + 1]
            if not (layout := self._by_header.get(first_line) or self.layout(file)):
                return None, False
            if not layout.is_regular or not engines_read(file, packed_with(file.path) if is_packed else None):
                return layout, False
            if layout.has_header and len(layout.names) > 1 and first_line:
                self._by_header[first_line] = layout
            return layout, self._is_clean(start, layout, file) and self._is_rest_clean(
                raw, start, layout, file, thorough
            )

    def _is_clean(self, data: bytes, layout: CsvLayout, file: SourceFile) -> bool:
        syntax = layout.syntax
        if self._has_marks(data, syntax, file) or (b"\r" in data and not _is_all_crlf(data)):
            return False
        return file.is_written or not _habits(syntax)(data)

    def _has_marks(self, data: bytes, syntax: Syntax, file: SourceFile) -> bool:
        comment = "" if file.is_written else self.options.comment or ""
        has_escape = syntax.escape != syntax.quote and syntax.escape.encode() in data
        return has_escape or bool(comment and (f"\n{comment}".encode() in data or data.startswith(comment.encode())))

    def _is_rest_clean(self, raw: IO[bytes], start: bytes, layout: CsvLayout, file: SourceFile, thorough: bool) -> bool:
        """A cluster is spared a pass by one task, unless only that can tell."""
        syntax = layout.syntax
        is_crlf = b"\r" in start
        chunk = b""
        if not thorough and syntax.escape == syntax.quote and not self.options.comment:
            if not raw.seekable():
                return True
            raw.seek(max(len(start), file.stored.size - _CHUNK))
            raw.readline(MAX_CSV_LINE_BYTES)
        for more in iter(partial(raw.read, _CHUNK), b""):
            chunk = more + raw.readline(MAX_CSV_LINE_BYTES)
            if self._has_marks(chunk, syntax, file) or (not _is_all_crlf(chunk) if is_crlf else b"\r" in chunk):
                return False
        return not chunk or self._is_clean(chunk, layout, file)

    def layout(self, file: SourceFile) -> CsvLayout | None:
        options = self.options
        skipped = 0 if file.is_written else self.options.skip_rows or 0
        with open_text(file, options.character_set) as text:
            lines = list(islice(_lines(text, file), skipped, skipped + 4 * headers.SAMPLE_ROWS))
        if lines and "\0" in lines[0]:
            raise wrong_encoding(file, options.character_set)
        delimiters = [options.separator] if options.separator else list(_DELIMITERS)
        if lines and not file.is_written and (announced := _SEP_LINE.fullmatch(lines[0])):
            delimiters = [announced[1]]
            lines = lines[1:]
            skipped = skipped + 1
        samples = {delimiter: self._sample(file, lines, skipped, delimiter) for delimiter in delimiters}
        delimiter = self._choose(samples, file)
        syntax = options.syntax(delimiter)
        rows = samples[delimiter]
        if not rows and not (file.is_written and lines):
            next(self.records(file, syntax, skipped), None)  # A first row that is malformed says so here.
            if not any(line.strip(f' \t\r\n\x1a"{_DELIMITERS}') for line in lines if line[:1] != options.comment):
                return None
            rows = [
                CellRow(line, syntax.split(record)) for line, record in islice(self.records(file, syntax, skipped), 2)
            ]
        if not options.header:
            names = tuple(self._names or (f"_c{n}" for n in range(len(rows[0].cells) if rows else 1)))
            return self._finished(file, syntax, skipped, Header(names, tuple(range(len(names)))), rows, None)
        is_told = file.is_written or options.skip_rows is not None
        index = 0 if is_told else headers.header_index(rows, self._names, file.shown, "the option skipRows")
        header = headers.header_of(rows[index], rows[index + 1 :], file.shown)
        return self._finished(file, syntax, rows[index].line - 1, header, rows[index:], rows[index].cells)

    def _finished(
        self,
        file: SourceFile,
        syntax: Syntax,
        skipped: int,
        header: Header,
        rows: Sequence[CellRow],
        cells: headers.Cells | None,
    ) -> CsvLayout:
        is_padded = bool(cells and len(cells) > 1 and all((cell or "").startswith(" ") for cell in cells[1:]))
        is_regular = (
            not skipped
            and is_in_utf8(file, self.options.character_set)
            and header.positions == tuple(range(len(header.names)))
            and all(len(row.cells) == len(header.names) for row in rows)
            and not any("\n" in (cell or "") for cell in cells or ())
        )
        return CsvLayout(syntax, skipped, cells is not None, *header, is_padded, is_regular)

    def _sample(self, file: SourceFile, lines: Sequence[str], skipped: int, delimiter: str) -> list[CellRow]:
        syntax = self.options.syntax(delimiter)
        rows = []
        comment = "" if file.is_written else self.options.comment or ""
        with suppress(MalformedError):
            for line, record in syntax.records(lines, file.shown, comment, skipped + 1):
                if filled(cells := syntax.split(record)) or (file.is_written and record):
                    rows.append(CellRow(line, cells))
                if len(rows) == headers.SAMPLE_ROWS:
                    break
        return rows

    def _choose(self, samples: dict[str, list[CellRow]], file: SourceFile) -> str:
        if len(samples) == 1:
            return next(iter(samples))
        if self._names:
            names = self._names
            fitting = [d for d, rows in samples.items() if {len(row.cells) for row in rows} == {len(names)}]
            named = [d for d, rows in samples.items() if headers.row_naming(rows, names) is not None]
            if chosen := ([d for d in named if d in fitting] or named) if self.options.header else fitting:
                return chosen[0]
        # The width of the first row, where all rows have it.
        even = {d: len(rows[0].cells) for d, rows in samples.items() if len({len(row.cells) for row in rows}) == 1}
        wide = sorted((d for d, width in even.items() if width > 1), key=lambda d: -even[d])
        if len(wide) > 1 and not file.is_written and (even[wide[0]] == even[wide[1]] or not self.options.header):
            message = f"{file.shown}: both {wide[0]!r} and {wide[1]!r} could be the delimiter"
            raise DataError(message, hint="set the option delimiter")
        if wide or file.is_written:
            return wide[0] if wide else ","
        return max(samples, key=lambda delimiter: _score(samples[delimiter], self.options.skip_rows is None))

    def records(self, file: SourceFile, syntax: Syntax, skipped: int) -> Iterator[tuple[int, str]]:
        comment = "" if file.is_written else self.options.comment or ""
        with open_text(file, self.options.character_set) as text:
            yield from syntax.records(islice(_lines(text, file), skipped, None), file.shown, comment, skipped + 1)

    def data(self, file: SourceFile, layout: CsvLayout) -> Iterator[tuple[int, str]]:
        """The records below the header, but for empty ones that are no rows."""
        blank = f" \t\x1a{layout.syntax.delimiter}"
        records = islice(self.records(file, layout.syntax, layout.skipped_lines), int(layout.has_header), None)
        if file.is_written:
            return records if len(layout.names) == 1 else (record for record in records if record[1])
        return (record for record in records if record[1].strip(blank))

    def values(self, file: SourceFile, layout: CsvLayout, line: int, record: str) -> list[str | None]:
        """One for each name."""
        cells = layout.syntax.split(record, self.options.null_value if file.is_written else "")
        if len(cells) == len(layout.positions) == layout.positions[-1] + 1:
            return cells
        width = layout.positions[-1] + 1
        if len(cells) < width or filled(cells[width:]):
            found = f"{len(cells)} field{'s' * (len(cells) > 1)}"
            hint = "correct the row, or the option delimiter; a RelaxedCsvFileDataObject can set such rows aside"
            raise DataError(f"{file.shown}:{line}: the row has {found}, not {width}", hint=hint)
        values = [cells[position] for position in layout.positions]
        if len(filled(values)) < len(filled(cells)):
            raise DataError(f"{file.shown}:{line}: the row has a value in a column that the header does not name")
        return values

    def normalize(self, file: SourceFile, layout: CsvLayout, target: Path, null: str) -> None:
        """Writes its rows as UTF-8 with doubled quotes and no header."""
        delimiter = layout.syntax.delimiter
        quote = layout.syntax.quote
        count = len(layout.names) - 1
        plain = self.options.model_copy(update={"escape": None}).syntax(delimiter)
        is_whole = layout.positions[-1] == count
        with target.open("w", encoding="utf-8", newline="") as out:
            for line, record in self.data(file, layout):
                if not is_whole or null or (quote and quote in record) or record.count(delimiter) != count:
                    values = self.values(file, layout, line, record)
                    record = plain.join(values, null)
                out.write(f"{record}\n")


def _lines(text: IO[str], file: SourceFile) -> Iterator[str]:
    for number, line in enumerate(iter(partial(text.readline, MAX_CSV_LINE_BYTES), ""), 1):
        if len(line) == MAX_CSV_LINE_BYTES:
            raise DataError(f"{file.shown}:{number}: the line is longer than {MAX_CSV_LINE_BYTES // 2**20} MiB")
        yield line.removeprefix("\ufeff") if number == 1 else line


def _score(rows: Sequence[CellRow], may_have_title: bool) -> tuple[bool, int, int]:
    """How well a delimiter explains rows that are not all of one width."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    if not widths:
        return False, 0, 0
    width, times = widths.most_common(1)[0]
    title = headers.title_rows(rows)[0] if may_have_title else 0
    is_used = len(rows[0].cells) > 1 or (title > 0 and times >= max(2, (len(rows) - title) * 0.9))
    return (True, times, width) if is_used else (False, -1, 0)


def _is_all_crlf(data: bytes) -> bool:
    return data.count(b"\r\n") == data.count(b"\n") == data.count(b"\r") - data.endswith(b"\r")


@cache
def _habits(syntax: Syntax) -> Callable[[bytes], bool]:
    """Finds rows of blanks and delimiters alone, and blanks beside quotes, on which engines disagree."""
    d = syntax.delimiter.encode()
    q = syntax.quote.encode()
    empty_row = re.compile(rb"\n[ \t\x1a%s]+\r?(?:\n|\Z)" % re.escape(d)).search
    marks = (d + b" " + q, d + b"  " + q, q + b" " + d, q + b" " + q) if q else ()

    def search(data: bytes) -> bool:
        return bool(empty_row(data)) or (q in data and any(mark in data for mark in marks))

    return search
