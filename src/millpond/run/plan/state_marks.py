"""Marks that are kept in the state folder. Losing them causes work to be redone.

They are those of programs, and newer provenances for results that turned out to equal the stored rows, which are worth
no commit. Those of sinks that cannot hold one, such as a web service, are here too, and have copies among the data.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from millpond.diagnostics import Diagnostic, RunError
from millpond.run.recording import replace_file
from millpond.stores.files.disks.syncing import sync
from millpond.stores.store import Contents
from millpond.stores.tracking.marks import Mark, decode_marks, encode_marks

if TYPE_CHECKING:
    from millpond.stores.tracking.receipts import Receipts

_UNCHANGED = "unchanged:"
_COUNT = "published"
"""In the filed provenance of a sink: how often its mark was published, which tells the newest copy."""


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

    def read_for(self, contents: Contents) -> dict[str, Mark]:
        """The marks of an output that cannot hold any."""
        marks = self._newest(contents)
        own = _named(marks, _owner(contents, marks))
        return {name: _uncounted(mark)._replace(action=name) for name, mark in own.items()}

    def publish_for(self, contents: Contents, mark: Mark) -> list[Diagnostic]:
        """Stores the mark of such an output. Gives a warning if no copy of it could be kept."""
        stored = self._newest(contents)
        owner = _owner(contents, stored)
        own = _named(stored, owner)
        count = 1 + max(map(_count, own.values()), default=0)
        own[mark.action] = mark._replace(provenance={**(mark.provenance or {}), _COUNT: count})
        # Outputs may share an address, as two of one Python class do, so each mark is filed under its output's id.
        marks = {name: one for name, one in stored.items() if not name.startswith(f"{owner}|")}
        for name, one in own.items():
            filed = f"{contents.store.id}|{name}"
            marks[filed] = one._replace(action=filed)
        path = self._path(contents.store.address(contents.lake))
        replace_file(path, encode_marks(marks))
        sync([path, path.parent])
        try:
            _receipts(contents).write(marks)
        except (RunError, OSError) as error:
            cause = error.diagnostics[0].message if isinstance(error, RunError) else error.strerror
            message = f"only this machine knows what '{contents.store.id}' was sent, as a copy failed: {cause}"
            return [Diagnostic(message, contents.store.origin, severity="warning")]
        return []

    def _newest(self, contents: Contents) -> dict[str, Mark]:
        marks = self.read(contents.store.address(contents.lake))
        for copy in _receipts(contents).read(is_known=bool(marks)):
            marks |= {name: one for name, one in copy.items() if name not in marks or _count(one) > _count(marks[name])}
        return marks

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


def _receipts(contents: Contents) -> Receipts:
    from millpond.stores.tracking.receipts import Receipts

    return Receipts(contents.lake, contents.store)


def _count(mark: Mark) -> int:
    return int((mark.provenance or {}).get(_COUNT, 0))


def _uncounted(mark: Mark) -> Mark:
    provenance = {key: value for key, value in (mark.provenance or {}).items() if key != _COUNT}
    return mark._replace(provenance=provenance or None)


def _owner(contents: Contents, marks: Mapping[str, Mark]) -> str:
    """The id under which an output's marks are filed. After a rename, it is one that the project no longer has."""
    ids = {name.partition("|")[0] for name in marks}
    if contents.store.id in ids:
        return contents.store.id
    return min(ids.difference(contents.lake.pipeline.data_objects), default=contents.store.id)


def _named(marks: Mapping[str, Mark], owner: str) -> dict[str, Mark]:
    return {name.partition("|")[2]: mark for name, mark in marks.items() if name.startswith(f"{owner}|")}


def _digest(mark: Mark) -> str:
    return hashlib.sha256(json.dumps(mark.provenance, sort_keys=True).encode()).hexdigest()[:16]
