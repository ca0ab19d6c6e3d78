"""Writes the result of a query to one file."""

from __future__ import annotations

import shutil
from collections import Counter
from pathlib import Path
from uuid import uuid4

from millpond.diagnostics import ProjectError
from millpond.engines import CsvDialect, Engine, Frame, WriteOptions, trees
from millpond.quality.showing import as_text

_FORMATS = {
    ".parquet": WriteOptions("parquet", one_file=True),
    ".csv": WriteOptions("csv", one_file=True),
    ".tsv": WriteOptions("csv", dialect=CsvDialect("\t"), one_file=True),
    ".json": WriteOptions("json", one_file=True),
    ".jsonl": WriteOptions("json", one_file=True),
}


def require_exportable(path: Path) -> None:
    """Raises unless the name tells a format, and is not that of a folder."""
    if path.suffix.lower() not in _FORMATS:
        raise ProjectError(f"cannot tell a format from the name {path.name}", hint=f"end it in {', '.join(_FORMATS)}")
    if path.is_dir():
        raise ProjectError(f"{path} is a folder", hint="give the name of a file")


def export(engine: Engine, frame: Frame, path: Path) -> None:
    """Writes the rows in their order. The file appears whole, or what was there before stays."""
    names = Counter(name.lower() for name in frame.schema.names)
    if twice := [name for name, count in names.items() if count > 1]:
        raise ProjectError(f"the result has several columns named '{twice[0]}'", hint="tell them apart with AS")
    options = _FORMATS[path.suffix.lower()]
    if options.format == "csv":
        texts = (trees.named(as_text(trees.column(name), type_), name) for name, type_ in frame.schema)
        frame = engine.select(frame, *texts)
    [written] = engine.write(frame, engine.scratch.folder(), options)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}")
    try:
        if path.suffix.lower() == ".json":
            _write_array(written.path, draft)
        else:
            shutil.move(written.path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write_array(lines: Path, target: Path) -> None:
    """Makes one JSON document of a file that has an object on each line."""
    with lines.open("rb") as source, target.open("wb") as array:
        array.write(b"[")
        separator = b"\n"
        while batch := source.readlines(2**20):
            array.write(separator + b"".join(batch).rstrip(b"\n").replace(b"\n", b",\n"))
            separator = b",\n"
        array.write(b"\n]\n")
