"""The hidden file that Millpond keeps with the files that it writes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

from millpond.diagnostics import RunError, refuse_newer
from millpond.stores.files.folders import Folder
from millpond.stores.tracking.marks import (
    Mark,
    embed_marks,
    extract_marks,
)

NAME = ".millpond.json"
VERSION = 2
"""Version 1 has no provenance in its marks, and no `was_consumed`."""


class Manifest(NamedTuple):
    """What files cannot say themselves: their types, the marks, and which of them Millpond wrote."""

    schema: str | None = None
    """The types, which a text format would lose."""
    marks: Mapping[str, Mark] = {}
    """By action, what it last published here."""
    named: Mapping[str, int] = {}
    """The sizes of those of our files whose names do not show that they are ours."""
    expects_files: bool = False
    """If there are none then, somebody else has taken them."""
    was_consumed: bool = False
    """An action of Millpond has taken the last files away after reading them."""

    @staticmethod
    def name_in(folder: Folder) -> str:
        return folder.own(NAME)

    @classmethod
    def read(cls, folder: Folder) -> Manifest:
        name = cls.name_in(folder)
        if (text := folder.read_text(name)) is None:
            return cls()
        try:
            stored = json.loads(text)
            version = stored.pop("version")
            refuse_newer(version, VERSION, folder.show(name))
            stored["marks"] = extract_marks(stored.get("marks", {}))
            if version == 1:
                stored["was_consumed"] = bool(stored["marks"]) and not stored.get("expects_files")
            return cls(**stored)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise RunError(f"{folder.show(name)} is damaged: {error}") from error

    def text(self) -> str:
        return json.dumps({"version": VERSION, **self._asdict(), "marks": embed_marks(self.marks)})
