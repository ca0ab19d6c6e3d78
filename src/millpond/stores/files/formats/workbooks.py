"""Cells in and out of workbooks."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import reduce
from math import isfinite
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zoneinfo import ZoneInfo

from millpond.diagnostics import DataError, import_extra, suggest
from millpond.stores.files.formats.padded_numbers import padded_cells
from millpond.stores.files.formats.records import Record
from millpond.stores.files.source_files import SourceFile

MAX_CELLS = 50_000_000
MAX_UNPACKED_BYTES = 2 * 2**30
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_TEXT = 32_767
"""Excel's own."""
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="([A-Z]+)(\d+):([A-Z]+)(\d+)"')
_FIRST_TRUE_YEAR = 1901  # Excel takes 1900 for a leap year, and has no earlier one.


def column_number(letters: str) -> int:
    """From 0."""
    return reduce(lambda number, letter: number * 26 + ord(letter) - ord("A") + 1, letters.upper(), 0) - 1


def read_sheets(file: SourceFile, name: str | None, columns: slice) -> Iterator[Sheet]:
    """The sheet of this name, or else the visible ones. There is at least one."""
    calamine = import_extra("python_calamine", extra="excel")
    try:
        _require_size(file)
        with Path(file.path).open("rb") as stream, calamine.CalamineWorkbook.from_filelike(stream) as book:
            sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
            visible = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
            named = [s.name for s in sheets if s.name.strip().lower() == (name or "").strip().lower()]
            if not (chosen := named[:1] if name else visible):
                hint = suggest(name or "", book.sheet_names, listing="its sheets are")
                raise DataError(f"{file.shown} has no sheet '{name or ''}'", hint=hint)
            for one in chosen:
                yield Sheet(file, one, book.get_sheet_by_name(one, load_merged_cells=False), columns)
    except (calamine.CalamineError, zipfile.BadZipFile, ParseError, KeyError) as error:
        raise DataError(f"{file.shown} cannot be read as a workbook: {error}") from error


class Sheet:
    """Held in memory as a whole, which its reader cannot avoid."""

    def __init__(self, file: SourceFile, name: str, cells: Any, columns: slice) -> None:
        self.name = name
        self.width: int = cells.width
        self._sheet = cells
        self._columns = columns
        self._padded: dict[int, dict[int, int]] = {}
        """By line and column, the digits with which a number is shown."""
        for address, width in padded_cells(file.path, name):
            letters = address.rstrip("0123456789")
            self._padded.setdefault(int(address[len(letters) :]), {})[column_number(letters)] = width

    def rows(self, first: int) -> Iterator[tuple[int, list[Any]]]:
        if self._sheet.start is None:
            return
        margin = [None] * self._sheet.start[1]  # Its rows start at the top, but its columns at the first value.
        for line, cells in enumerate(self._sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
            if line >= first:
                yield line, _with_zeros(margin + cells, self._padded.get(line, {}))[self._columns]


def _with_zeros(cells: list[Any], widths: dict[int, int]) -> list[Any]:
    """A whole number that is shown with leading zeros is a code, and so text."""
    for column, width in widths.items():
        value = cells[column] if column < len(cells) else None
        if type(value) in (int, float) and value is not None and value >= 0 and value == int(value):
            cells[column] = str(int(value)).zfill(width)
    return cells


def _require_size(file: SourceFile) -> None:
    if not zipfile.is_zipfile(file.path):
        return
    with zipfile.ZipFile(file.path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise DataError(f"{file.shown} unpacks to more than {MAX_UNPACKED_BYTES // 2**30} GiB", hint="export CSV")
        for name in (name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+", name)):
            with archive.open(name) as sheet:
                span = _DIMENSION.search(sheet.read(4096))
            if span and (column_number(span[3].decode()) + 1) * int(span[4]) > MAX_CELLS:
                corner = (span[3] + span[4]).decode()
                message = f"{file.shown} has a sheet that spans more than {MAX_CELLS:,} cells, to {corner}"
                raise DataError(message, hint="delete the rows and columns that are not used")


def cell_text(value: Any, *, as_shown: bool = False) -> str | None:
    """`as_shown` gives the 15 digits that Excel shows, without the noise that its sums leave beyond them."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 2**63:
            return str(int(value))
        return format(Decimal(f"{value:.15g}"), "f") if as_shown else repr(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, timedelta):
        hours, rest = divmod(abs(value), timedelta(hours=1))
        return f"{'-' * (value < timedelta())}{hours:02}{str(rest)[1:]}"
    if type(value).__name__ == "CellError":
        return None if value.value == "#N/A" else str(value.value)
    return str(value)


class _AllDigits(float):
    """XlsxWriter prints 16 digits, and a double can need 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self)


def write_workbook(
    path: Path, name: str | None, header: Sequence[str] | None, records: Iterator[Record], zone: str, scratch: Path
) -> None:
    xlsxwriter = import_extra("xlsxwriter", extra="excel")
    book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": str(scratch), "use_zip64": True})
    sheet = book.add_worksheet(name)
    local = ZoneInfo(zone)
    styles = {date: book.add_format({"num_format": "yyyy-mm-dd"})}
    styles[datetime] = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
    for column, title in enumerate(header or ()):
        _write_text(sheet, 0, column, title)
        sheet.set_column(column, column, min(max(len(title) + 2, 19), 60))  # A date that does not fit shows as ####.
    for row, record in enumerate(records, bool(header)):
        if row == MAX_ROWS:
            raise DataError(f"a sheet holds at most {MAX_ROWS:,} rows", hint="write CSV or Parquet, or partitions")
        for column, value in enumerate(record.values()):
            if value is None:
                continue
            cell = _cell(value, local)
            if isinstance(cell, str):
                _write_text(sheet, row, column, cell)
            else:
                sheet.write(row, column, cell, styles.get(type(cell)))
        if all(value is None for value in record.values()):  # A row without a cell would be lost at the end.
            sheet.write_string(row, len(record), "")
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from error


def _cell(value: Any, zone: ZoneInfo) -> Any:
    """What Excel cannot hold exactly is written as text."""
    if isinstance(value, bool | str):
        return value
    if isinstance(value, float):
        return _AllDigits(value) if isfinite(value) else str(value)
    if isinstance(value, int | Decimal):
        return (
            float(value)
            if Decimal(f"{float(value):.15g}") == value and -(10**15) < value < 10**15
            else f"{Decimal(value):f}"
        )
    if not isinstance(value, datetime):
        return value if value.year >= _FIRST_TRUE_YEAR else value.isoformat()
    if not _FIRST_TRUE_YEAR <= value.year < 9999 or value.microsecond % 1000:
        return value.isoformat(" ")
    local = value.astimezone(zone) if value.tzinfo else value
    is_twice = local.utcoffset() != local.replace(fold=1 - local.fold).utcoffset()
    return local.isoformat(" ") if is_twice else local.replace(tzinfo=None)


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if len(text) > MAX_TEXT or column >= MAX_COLUMNS:
        raise DataError(f"row {row + 1}: a sheet holds {MAX_COLUMNS:,} columns, and a cell {MAX_TEXT:,} characters")
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for markup of its own.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)
