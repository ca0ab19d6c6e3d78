"""Which files are not templates."""

from __future__ import annotations

import mmap
import posixpath
import re
from collections.abc import Container, Iterator
from fnmatch import translate
from pathlib import Path

from millpond import hocon
from millpond.diagnostics import Diagnostic, ProjectError, Source
from millpond.render.folder import parents

PYTHON_TEMPLATES = "python_templates"
"""The variable that lists the Python files to render. In any other, double braces are Python's own."""

_EXTENSIONS = (
    *(".csv", ".tsv", ".jsonl", ".ndjson", ".snapshot", ".parquet", ".avro", ".orc", ".xlsx"),
    *(".py", ".pyi", ".ipynb"),
    *(".jar", ".zip", ".gz", ".pdf", ".png", ".jpg"),
)
_TAG = re.compile(rb"\{\{[\w .#^/>&{-]{1,200}\}\}")
_VARIABLE_TAG = re.compile(r"\{\{\{?\s*([\w-]+)[\w.-]*\s*\}?\}\}")
_SNIFFED_BYTES = 8192


class Verbatim:
    """The kinds that are never rendered, and the patterns that the root `.conf` lists."""

    def __init__(self, listed: hocon.Value | None, python_templates: hocon.Value | None = None) -> None:
        self._listed = _Patterns(listed, "verbatim")
        self._python_templates = _Patterns(python_templates, PYTHON_TEMPLATES)

    def __contains__(self, name: str) -> bool:
        if name.lower().endswith(".py") and name in self._python_templates:
            return name in self._listed
        return name.lower().endswith(_EXTENSIONS) or name in self._listed

    def is_unlisted_python(self, name: str) -> bool:
        """Whether it is Python, of which the project does not say whether it is a template."""
        return name.lower().endswith(".py") and name not in self._listed and name not in self._python_templates


class _Patterns:
    def __init__(self, listed: hocon.Value | None, setting: str) -> None:
        patterns = []
        items = listed.items if isinstance(listed, hocon.Array) else [listed]
        for item in filter(None, items):
            if not isinstance(item, hocon.Scalar):
                raise ProjectError(f"'{setting}' must list paths", item.origin, f'write {setting}: ["docs", "*.j2"]')
            pattern = posixpath.normpath(item.text.replace("\\", "/")).lstrip("/")
            patterns += [translate(pattern), translate(pattern.replace("**/", ""))]
        self._pattern = re.compile("|".join(patterns)) if patterns else None

    def __contains__(self, name: str) -> bool:
        return bool(self._pattern and any(map(self._pattern.match, (name, posixpath.basename(name), *parents(name)))))


def left_tags(source: Source, variables: Container[str]) -> Iterator[Diagnostic]:
    """Warns of each tag in a Python file that names one of these variables."""
    for match in _VARIABLE_TAG.finditer(source.text):
        if match[1] in variables:
            hint = (
                f"list the file in the root .conf: under '{PYTHON_TEMPLATES}' to fill it in, or else under 'verbatim'"
            )
            yield Diagnostic(
                f"{match[0]} stays as it is, as Python is no template", source.origin(match.start()), hint, "warning"
            )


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
