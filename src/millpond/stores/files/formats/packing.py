"""Compressed files and text encodings."""

from __future__ import annotations

import io
import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from millpond.diagnostics import DataError, Diagnostic
from millpond.model import Settings
from millpond.stores.files.source_files import SourceFile

MAX_UNPACKED_BYTES = 2**30
MAX_UNPACKED_RATIO = 500
"""A file may unpack to the greater of the two."""

_SUFFIXES = {"gzip": ".gz", "bzip2": ".bz2", "xz": ".xz", "zstd": ".zst", "zip": ".zip"}
_MAGIC = {
    "gzip": b"\x1f\x8b",
    "bzip2": tuple(b"BZh%d%s" % (size, block) for size in range(1, 10) for block in (b"1AY", b"\x17rE")),
    "xz": b"\xfd7zXZ\x00",
    "zstd": b"\x28\xb5\x2f\xfd",
    "zip": b"PK\x03\x04",
}
_MODULES = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma"}


def codec_of(start: bytes) -> str | None:
    return next((codec for codec, magic in _MAGIC.items() if start.startswith(magic)), None)  # type: ignore[arg-type]


def packed_with(path: str | Path) -> str | None:
    with Path(path).open("rb") as file:
        return codec_of(file.read(8))


def engines_read(file: SourceFile, codec: str | None) -> bool:
    """Engines go by the name."""
    named = file.path.endswith(tuple(_SUFFIXES.values()))
    return codec == "gzip" and file.path.endswith(".gz") if codec else not named


class _Unpacked(io.RawIOBase):
    def __init__(self, stream: Any, file: SourceFile, codec: str) -> None:
        self._stream = stream
        self._file = file
        self._codec = codec
        self._limit = self._left = max(MAX_UNPACKED_BYTES, file.stored.size * MAX_UNPACKED_RATIO)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count: int = self._stream.readinto(buffer)
        except Exception as error:  # Each codec has its own.
            raise DataError(f"{self._file.shown} is no whole {self._codec} file: {error}") from error
        self._left -= count
        if self._left < 0:
            raise DataError(
                f"{self._file.shown} unpacks to more than {self._limit:,} bytes", hint="deliver it unpacked"
            )
        return count


@contextmanager
def open_bytes(file: SourceFile) -> Iterator[io.BufferedReader]:
    """Its content, unpacked."""
    with ExitStack() as stack:
        raw = stack.enter_context(open(file.path, "rb"))  # noqa: PTH123, as this runs for each of many small files
        if not (codec := codec_of(raw.peek(8))):
            yield raw
            return
        stream = _member(raw, file) if codec == "zip" else _stream(raw, codec, "rb")
        yield io.BufferedReader(_Unpacked(stack.enter_context(stream), file, codec), 2**16)


def _stream(raw: IO[bytes], codec: str, mode: str) -> Any:
    if codec in _MODULES:
        return import_module(_MODULES[codec]).open(raw, mode)
    import pyarrow as pa

    return pa.input_stream(raw, codec) if mode == "rb" else pa.output_stream(raw, codec)


def _member(raw: IO[bytes], file: SourceFile) -> IO[bytes]:
    import zipfile

    try:
        archive = zipfile.ZipFile(raw)
        names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in ("", ".")]
        if "xl/workbook.xml" in names:
            raise DataError(f"{file.shown} is an Excel workbook", hint="read it with an ExcelFileDataObject")
        if len(names) != 1:
            raise DataError(f"{file.shown} holds {len(names)} files, not one", hint="unpack it into the folder")
        return archive.open(names[0])
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise DataError(f"{file.shown} cannot be unpacked: {error}") from error


@contextmanager
def open_text(file: SourceFile, encoding: str) -> Iterator[IO[str]]:
    """Line ends stay as they are."""
    with open_bytes(file) as raw:
        try:
            yield io.TextIOWrapper(raw, _unicode_encoding(raw) if is_utf8(encoding) else encoding, newline="")
        except UnicodeError as error:
            raise wrong_encoding(file, encoding) from error


def is_in_utf8(file: SourceFile, encoding: str) -> bool:
    """Whether an engine can read the file's text as it is."""
    with open_bytes(file) as raw:
        return is_utf8(encoding) and _unicode_encoding(raw).startswith("utf-8")


def _unicode_encoding(raw: io.BufferedReader) -> str:
    """Goes by the byte order mark, which Excel and PowerShell write before UTF-16."""
    return json.detect_encoding(raw.peek(4))


def wrong_encoding(file: SourceFile, encoding: str) -> DataError:
    hint = "set the option encoding to the one that it was saved in, such as windows-1252 or UTF-16"
    return DataError(f"{file.shown} is not {encoding} text", hint=hint)


def is_utf8(encoding: str) -> bool:
    return encoding.lower().replace("_", "-") in ("utf-8", "utf8")


def encoding_problems(options: Settings, *fields: str) -> Iterator[Diagnostic]:
    for field in fields:
        try:
            "a".encode(getattr(options, field) or "utf-8")
        except (LookupError, ValueError):
            hint = "use a name such as UTF-8, UTF-16, windows-1252 or ISO-8859-1"
            yield options.problem(field, f"unknown encoding '{getattr(options, field)}'", hint)


def codec_named(name: str | None) -> str | None:
    """From Spark's short name or the name of Hadoop's class."""
    return next((codec for codec in _SUFFIXES if codec in (name or "").rpartition(".")[2].lower()), None)


def packed_name(path: Path, codec: str | None, name: str | None) -> tuple[Path, str | None]:
    """What a written file is to be called, and what it has yet to be packed with."""
    codec = next((codec for codec, suffix in _SUFFIXES.items() if (name or "").lower().endswith(suffix)), codec)
    if not codec or path.name.endswith(_SUFFIXES[codec]):
        return path.with_name(name or path.name), None
    return path.with_name(name or path.name + _SUFFIXES[codec]), codec


def pack(path: Path, target: Path, codec: str) -> None:
    with path.open("rb") as source, target.open("wb") as raw, ExitStack() as stack:
        if codec == "zip":
            import zipfile

            archive = stack.enter_context(zipfile.ZipFile(raw, "w", zipfile.ZIP_DEFLATED))
            stream = archive.open(
                target.stem if target.stem.count(".") else target.stem + path.suffix, "w", force_zip64=True
            )
        else:
            stream = _stream(raw, codec, "wb")
        shutil.copyfileobj(source, stack.enter_context(stream))
