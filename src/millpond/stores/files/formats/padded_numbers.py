"""Finds the cells that Excel shows with leading zeros, as it does postal codes. The reader of cells has no formats."""

from __future__ import annotations

import posixpath
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

_ZEROS = re.compile(r"(0{2,})(;.*)?")
_RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"


def padded_cells(path: str, sheet_name: str) -> Iterator[tuple[str, int]]:
    """The address of each cell that has a format such as `00000`, with its number of digits. Only for `.xlsx`."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if "xl/styles.xml" not in archive.namelist() or not (widths := _widths(archive)):
            return
        with archive.open(_sheet_member(archive, sheet_name)) as sheet:
            for _, element in ElementTree.iterparse(sheet):
                if element.tag.endswith("}row"):
                    cells = ((cell.get("r"), widths.get(cell.get("s", "0"))) for cell in element)
                    yield from ((address, width) for address, width in cells if address and width)
                    element.clear()


def _widths(archive: zipfile.ZipFile) -> dict[str, int]:
    """By the number of each style that pads."""
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    formats = {
        one.get("numFmtId"): len(zeros[1])
        for one in styles.iterfind("{*}numFmts/{*}numFmt")
        if (zeros := _ZEROS.fullmatch(one.get("formatCode", "")))
    }
    used = (style.get("numFmtId") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(number): formats[format_] for number, format_ in enumerate(used) if format_ in formats}


def _sheet_member(archive: zipfile.ZipFile, name: str) -> str:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    ids = {sheet.get("name"): sheet.get(_RELATION) for sheet in book.iterfind("{*}sheets/{*}sheet")}
    targets = {relation.get("Id"): relation.get("Target", "") for relation in relations}
    return posixpath.join("/xl", targets[ids[name]]).lstrip("/")
