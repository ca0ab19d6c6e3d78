"""Configuration files on disk, and where their includes are found."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePath

from millpond.diagnostics import ProjectError, Source
from millpond.hocon.parser import parse
from millpond.hocon.syntax import Document


def read_source(path: Path, name: str) -> Source:
    """Reads UTF-8, with or without a byte order mark. Lines end in LF, but HOCON keeps a CR LF for its strings."""
    hint = "save the file as UTF-8"
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        readable = Source(name, error.object[: error.start].decode())
        raise ProjectError(f"{name} is not UTF-8 text", readable.origin(len(readable.text)), hint) from None
    except OSError as error:
        raise ProjectError(f"cannot read {name}: {error.strerror}") from None
    if "\0" in text:
        raise ProjectError(f"{name} is not UTF-8 text: it holds NUL bytes", Source(name, "").origin(0), hint)
    line_ends = r"\r(?!\n)" if path.name.endswith(".conf") else r"\r\n?"
    return Source(name, re.sub(line_ends, "\n", text))


def parse_file(path: Path, *, name: str | None = None, read: Callable[[Path], Source | None] | None = None) -> Document:
    """Parses a file with its includes. `read` supplies every file's text, or None if there is no such file.

    `name` is the path as seen from the project's folder, which is where `include file(...)` starts.
    """
    name = name or path.as_posix()
    project = _project_folder(path, PurePath(name))
    paths: dict[Source, Path] = {}

    def load(file: Path, shown: str) -> Source | None:
        if read:
            source = read(file)
        elif os.path.isfile(file):  # noqa: PTH113
            source = read_source(file, shown)
        else:
            return None
        if source:
            paths[source] = file
        return source

    def include(target: str, beside: Source | None) -> Source | None:
        file = Path(os.path.normpath((paths[beside].parent if beside else project) / target))
        return load(file, (file.relative_to(project) if file.is_relative_to(project) else file).as_posix())

    source = load(path, name)
    if not source:
        raise ProjectError(f"there is no file '{name}'")
    return parse(source, include=include)


def _project_folder(path: Path, name: PurePath) -> Path:
    depth = len(name.parts)
    return path.parents[depth - 1] if not name.is_absolute() and path.parts[-depth:] == name.parts else Path()
