"""Which files are not templates."""

from __future__ import annotations

import mmap
import posixpath
import re
from fnmatch import translate
from pathlib import Path

from millpond import hocon
from millpond.diagnostics import ProjectError
from millpond.render.folder import parents

_EXTENSIONS = (
    *(".csv", ".tsv", ".jsonl", ".ndjson", ".snapshot", ".parquet", ".avro", ".orc", ".xlsx"),
    *(".py", ".pyi", ".ipynb"),
    *(".jar", ".zip", ".gz", ".pdf", ".png", ".jpg"),
)
_TAG = re.compile(rb"\{\{[\w .#^/>&{-]{1,200}\}\}")
_SNIFFED_BYTES = 8192


class Verbatim:
    """The kinds that are never rendered, and the patterns that the root `.conf` lists."""

    def __init__(self, listed: hocon.Value | None) -> None:
        patterns = []
        items = listed.items if isinstance(listed, hocon.Array) else [listed]
        for item in filter(None, items):
            if not isinstance(item, hocon.Scalar):
                raise ProjectError("'verbatim' must list paths", item.origin, 'write verbatim: ["docs", "*.j2"]')
            pattern = posixpath.normpath(item.text.replace("\\", "/")).lstrip("/")
            patterns += [translate(pattern), translate(pattern.replace("**/", ""))]
        self._listed = re.compile("|".join(patterns)) if patterns else None

    def __contains__(self, name: str) -> bool:
        if name.lower().endswith(_EXTENSIONS):
            return True
        return bool(self._listed and any(map(self._listed.match, (name, posixpath.basename(name), *parents(name)))))


def holds_tags(path: Path) -> bool:
    """Whether a file has `{{` in it and is no binary, which a NUL byte marks. A large file is never loaded whole."""
    with path.open("rb") as file:
        head = file.read(_SNIFFED_BYTES)
        if head.startswith((b"\xff\xfe", b"\xfe\xff")):  # UTF-16: with tags in it, reading it says how to save it.
            return bool(_TAG.search(head.replace(b"\0", b"")))
        if not head or b"\0" in head:
            return False
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(b"{{") >= 0 and content.find(b"\0") < 0
