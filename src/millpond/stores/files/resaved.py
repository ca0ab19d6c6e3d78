"""Recognises a loaded file that has been packed, unpacked, or saved with other line ends or another byte order mark.

The file is put back into the form that the loaded one had, and then has to begin with the bytes of that one. This may
run on the machines of a cluster.
"""

from __future__ import annotations

import codecs
import io
import os
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

from millpond.diagnostics import DataError
from millpond.engines.scratch import fresh_path
from millpond.stores.files.deliveries import PACKED, Delivery
from millpond.stores.files.file_content import beginning_digests
from millpond.stores.files.formats.packing import codec_of, open_bytes
from millpond.stores.files.source_files import SourceFile

_MARKS = {
    "8": (codecs.BOM_UTF8, "utf-8"),
    "l": (codecs.BOM_UTF16_LE, "utf-16-le"),
    "b": (codecs.BOM_UTF16_BE, "utf-16-be"),
}
"""By its letter in a form, a byte order mark and its encoding."""
_CRLF = "w"
_START = 2**13
_CHUNK = 2**20
_GZIP_TRAILER = 8


def form_of(path: Path) -> str | None:
    """A few letters for how a file is saved. None for plain text with LF, and for binary formats.

    A gzip file ends in the checksum of its content, so that comes without unpacking it.
    """
    with path.open("rb") as stream:
        start = stream.read(_START)
        if (codec := codec_of(start)) != "gzip" or len(start) < _GZIP_TRAILER:
            return PACKED if codec else _text_form(start) or None
        stream.seek(-_GZIP_TRAILER, os.SEEK_END)
        return _gzip_form(int.from_bytes(stream.read(4), "little"))


def loaded_part(folder: Path, pair: tuple[SourceFile, Delivery]) -> Path | bool:
    """Whether a file is the loaded one or, if it has grown too, the path of a copy of what has been loaded of it."""
    file, old = pair
    with suppress(DataError, UnicodeError):  # A file's faults are for the read that takes it.
        if old.is_packed:
            return _packed_form(file) == old.form
        with open_bytes(file) as stream:
            form = _text_form(stream.read(_START))
        old_form = old.form or ""
        copy = _converted(file, form, old_form, folder)
        end = _line_end(old_form).encode(_mark(old_form)[1])
        size = copy.stat().st_size
        if size + len(end) == old.size:
            with copy.open("ab") as out:
                size += out.write(end)
        if size >= old.size and beginning_digests(copy, [old.size])[old.size] == old.digest:
            os.truncate(copy, old.size)
            # A line break within a value has to be as it is in the file, for the rows to be equal.
            return size == old.size or _converted(file._replace(path=str(copy)), old_form, form, folder)
        copy.unlink()
    return False


def _gzip_form(checksum: int) -> str:
    return f"{PACKED}{checksum:08x}"


def _packed_form(file: SourceFile) -> str:
    checksum = 0
    with open_bytes(file) as stream:
        while chunk := stream.read(_CHUNK):
            checksum = zlib.crc32(chunk, checksum)
    return _gzip_form(checksum)


def _text_form(start: bytes) -> str:
    letter = next((letter for letter, (mark, _) in _MARKS.items() if start.startswith(mark)), "")
    text = start.decode(_mark(letter)[1], "ignore")
    return letter + _CRLF * ("\0" not in text and text.partition("\n")[0].endswith("\r"))


def _mark(form: str) -> tuple[bytes, str]:
    return _MARKS.get(form[:1], (b"", "utf-8"))


def _line_end(form: str) -> str:
    return "\r\n" if _CRLF in form else "\n"


def _converted(file: SourceFile, form: str, wanted: str, folder: Path) -> Path:
    """An unpacked copy in another form."""
    path = fresh_path(folder, ".txt")
    with open_bytes(file) as stream, path.open("wb") as out:
        if form == wanted:
            shutil.copyfileobj(stream, out)
            return path
        (mark, encoding), (wanted_mark, wanted_encoding) = _mark(form), _mark(wanted)
        stream.read(len(mark))
        out.write(wanted_mark)
        keeps_ends = _line_end(form) == _line_end(wanted)
        text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline="" if keeps_ends else None)
        while chunk := text.read(_CHUNK):
            lines = chunk if keeps_ends else chunk.replace("\n", _line_end(wanted))
            out.write(lines.encode(wanted_encoding, "surrogateescape"))
    return path
