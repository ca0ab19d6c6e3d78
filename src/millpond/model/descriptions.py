"""The files `description/<section>/<id>.md`, which describe an element and its columns."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

from millpond import hocon
from millpond.diagnostics import Origin
from millpond.model.elements import DataObject

_COLUMN = re.compile(r"""\s*@column\s+(?:`([^`]+)`|"([^"]+)"|'([^']+)'|(\S+?):?(?!\S)):?\s*(.*)""")


class DescriptionText(NamedTuple):
    """What is said of an element, in Markdown."""

    body: str = ""
    columns: dict[str, str] = {}
    """By lower-case name."""
    places: dict[str, Origin] = {}
    """Of each `@column` line, by the name as written."""
    origin: Origin | None = None


class DescriptionFiles:
    """Finds and reads the description files of a project."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @cached_property
    def paths(self) -> dict[tuple[str, str], Path]:
        """By the section in lower case, and the id."""
        found = (path for path in (self._root / "description").glob("*/*") if path.suffix.lower() == ".md")
        return {(path.parent.name.lower(), path.stem): path for path in sorted(filter(self.is_inside, found))}

    def is_inside(self, path: Path) -> bool:
        """Whether it is a file of the project, and no link to one elsewhere."""
        return path.resolve().is_relative_to(self._root) and path.is_file()

    def read(self, section: str, id_: str) -> DescriptionText:
        """The text of an element's file. It is empty if there is none."""
        path = self.paths.get((section.lower(), id_))
        if not path or not (source := hocon.read_source(path, path.relative_to(self._root).as_posix())):
            return DescriptionText()
        body: list[str] = []
        columns: dict[str, list[str]] = {}
        places = {}
        lines = body
        is_fenced = False
        for number, line in enumerate(source.text.splitlines(), 1):
            is_fenced ^= line.lstrip().startswith(("```", "~~~"))
            if not is_fenced and section == "dataObjects" and (match := _COLUMN.match(line)):
                name = next(filter(None, match.groups()))
                lines = columns.setdefault(name.lower(), [])
                line = match[5]
                places[name] = source.origin_of_line(number)
            elif not is_fenced and line.startswith("#"):
                lines = body
            lines.append(line)
        text = "\n".join(body)
        if columns:  # A heading that held only `@column` lines would be left with nothing under it.
            text = re.sub(r"(?m)^(#+) .*\s*(?=^\1 |\Z)", "", text)
        texts = {name: "\n".join(lines) for name, lines in columns.items()}
        return DescriptionText(text, texts, places, source.origin(0))

    def of_data_object(self, data_object: DataObject) -> DescriptionText:
        """Its `metadata.description` followed by its file, with no blank lines around any text."""
        file = self.read("dataObjects", data_object.id)
        head, _, rest = (data_object.metadata.description or "").partition("\n")
        parts = (f"{head.strip()}\n{dedent(rest)}".strip(), file.body.strip())
        columns = {name: text.strip() for name, text in file.columns.items()}
        return file._replace(body="\n\n".join(filter(None, parts)), columns=columns)
