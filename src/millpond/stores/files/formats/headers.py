"""Finds the header among the first rows of a CSV file or a sheet, and matches its names to known columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from millpond.diagnostics import DataError, Origin, suggest

SAMPLE_ROWS = 100
MAX_TITLE_ROWS = 30
_VALUE = re.compile(r"\s*[+-]?\d[\d\s.,:/'TZ+-]*")

Cells = Sequence[str | None]


class CellRow(NamedTuple):
    """The cells of one row, with its line number."""

    line: int
    cells: Cells


class Header(NamedTuple):
    """The names of a file's columns, and their positions."""

    names: tuple[str, ...]
    positions: tuple[int, ...]
    """Where these columns are in a row. Any other cell must be empty."""


def filled(cells: Cells) -> list[str]:
    return [cell for cell in cells if cell and not cell.isspace()]


def fold(name: str) -> str:
    return re.sub(r"[\s_.\-]", "", name).lower()


def row_naming(rows: Sequence[CellRow], names: Sequence[str]) -> int | None:
    """The index of the row that has just these names."""
    wanted = sorted(map(fold, names))
    found = (sorted(map(fold, filled(row.cells))) == wanted for row in rows[: MAX_TITLE_ROWS + 1])
    return next((index for index, is_it in enumerate(found) if is_it), None)


def title_rows(rows: Sequence[CellRow]) -> tuple[int, bool]:
    """How many of these rows, none of them empty, look like a title above the header, and whether that is certain."""
    width = max((len(filled(row.cells)) for row in rows), default=0)
    index = next((index for index, row in enumerate(rows) if len(filled(row.cells)) == width), 0)
    if not 0 < index <= MAX_TITLE_ROWS or index == len(rows) - 1:
        return 0, True
    (line, header) = rows[index]
    below = [row.cells for row in rows[index + 1 :]]
    is_set_apart = line - rows[index - 1].line > 1

    def is_title(cells: Cells) -> bool:
        count = len(filled(cells))
        first = next(n for n, cell in enumerate(header) if filled([cell]))
        is_unnamed_index = count == width - 1 and len(cells) == len(header) and not filled(cells[first : first + 1])
        is_narrow = count * 2 <= width
        return not is_unnamed_index and (is_narrow or (len(cells) < len(header) and is_set_apart))

    names = filled(header)
    if not all(is_title(row.cells) for row in rows[:index]) or len(set(names)) < width:
        return 0, True
    if any(_VALUE.fullmatch(name) for name in names):
        return (index, False) if width > 2 and len(filled(rows[0].cells)) == 1 else (0, True)
    columns = (filled([cells[n] for cells in below if n < len(cells)]) for n in range(len(header)))
    heads_values = any(values and all(map(_VALUE.fullmatch, values)) for values in columns)
    # A line such as `name,` may as well be a header whose last column has no name.
    may_be_header = len(filled(rows[0].cells)) == width - 1 and len(rows[0].cells) == len(header)
    return index, is_set_apart or (heads_values and not may_be_header)


def header_index(rows: Sequence[CellRow], names: Sequence[str] | None, place: str, option: str) -> int:
    if names and (index := row_naming(rows, names)) is not None:
        return index
    index, is_certain = title_rows(rows)
    if not is_certain:
        message = f"{place}:{rows[0].line}: this may be a title, with the header in line {rows[index].line}"
        raise DataError(message, hint=f"set {option} = {rows[index].line - 1} if it is, or {option} = 0 if not")
    return index


def header_of(header: CellRow, below: Sequence[CellRow], place: str) -> Header:
    """A column with neither a name nor values is none: spreadsheets leave those at both sides."""
    cells = [(cell or "").strip() for cell in header.cells]
    positions = [n for n, name in enumerate(cells) if name or any(filled(row.cells[n : n + 1]) for row in below)]
    names = tuple(cells[n] or f"_c{n}" for n in positions)
    if twice := [name for name, times in Counter(name.lower() for name in names).items() if times > 1]:
        raise DataError(f"{place}:{header.line}: the header names '{twice[0]}' twice")
    return Header(names, tuple(positions))


def respelled(names: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    """The names as the known columns spell them, where they differ only in case, blanks, `_`, `-` or `.`."""
    exact = {name.lower(): name for name in known}
    taken = {name.lower() for name in names}
    near = {fold(name): name for name in known if name.lower() not in taken}
    return tuple(exact.get(name.lower()) or near.pop(fold(name), name) for name in names)


def require_same(
    names: Sequence[str], known: Sequence[str], place: str, other: str, origin: Origin | None, hint: str
) -> None:
    """`hint` says what to do about a column that the header lacks."""
    if extra := [name for name in names if name not in known]:
        message = f"{place}: the header has a column '{extra[0][:200]}', which {other} lacks"
        lacking = [name for name in known if name not in names]
        advice = "name all columns in 'schema'; where other CSV files lack it, set type = RelaxedCsvFileDataObject"
        raise DataError(message, origin, suggest(extra[0], lacking) or advice)
    if missing := [name for name in known if name not in names]:
        raise DataError(f"{place}: the header lacks the column '{missing[0]}', which {other} has", origin, hint)


def wrong_shape(what: str, names: Sequence[str]) -> tuple[str, str]:
    """The message and hint for a record or file that has these names, none of which is a known column."""
    hint = "if it is no data, such as the error of a service, take it out"
    if not names:
        return f"{what} has none of the expected columns: it is empty", hint
    listed = ", ".join(f"'{name[:100]}'" for name in names[:5])
    hint += f"; otherwise add '{names[0][:100]}' to 'schema'"
    return f"{what} has none of the expected columns, but {listed}", hint
