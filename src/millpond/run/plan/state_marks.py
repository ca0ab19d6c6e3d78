"""Marks that are kept in the state folder. Losing them causes work to be redone.

They are those of outputs that cannot hold one, such as a web service, and newer provenances for results that turned out
to equal the stored rows, which are worth no commit.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from millpond.run.recording import replace_file
from millpond.stores.tracking.marks import Mark, decode_marks, encode_marks

_UNCHANGED = "unchanged:"


class StateMarks:
    """A file of marks in the state folder for each address."""

    def __init__(self, state: Path) -> None:
        self._folder = state / "marks"

    def read(self, address: str) -> dict[str, Mark]:
        path = self._path(address)
        try:
            return decode_marks(path.read_text("utf-8"), str(path))
        except (FileNotFoundError, ValueError):  # Lost with the machine's power, it only causes work to be redone.
            return {}

    def publish(self, address: str, mark: Mark) -> None:
        replace_file(self._path(address), encode_marks({**self.read(address), mark.action: mark}))

    def note_unchanged(self, address: str, stored: Mark, mark: Mark) -> None:
        """Remembers that the rows which were published with `stored` also fit the provenance of `mark`."""
        self.publish(_UNCHANGED + address, Mark(stored.action, stored.run, _digest(stored), mark.provenance))

    def brought_forward(self, address: str, stored: Mapping[str, Mark]) -> Mapping[str, Mark]:
        """An output's marks, with the newer provenances that were noted for them."""
        marks = dict(stored)
        for name, note in self.read(_UNCHANGED + address).items() if stored else ():
            if name in marks and (note.run, note.cursor) == (marks[name].run, _digest(marks[name])):
                marks[name] = marks[name]._replace(provenance=note.provenance)
        return marks

    def _path(self, address: str) -> Path:
        return self._folder / f"{hashlib.sha256(address.encode()).hexdigest()[:32]}.json"


def _digest(mark: Mark) -> str:
    return hashlib.sha256(json.dumps(mark.provenance, sort_keys=True).encode()).hexdigest()[:16]
