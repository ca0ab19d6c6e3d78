"""The mark that an action stores with its data, and its JSON. Each store only chooses where to keep that."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from millpond.diagnostics import refuse_newer

VERSION = 2
"""Of the JSON of marks, in every store. Version 1 has no provenance."""
HOUSEKEEPING = "housekeeping/"
"""Starts the names of the marks that no action has left."""
ARCHIVING = f"{HOUSEKEEPING}archive"
"""The name of the mark whose cursor lists the archived partitions."""
EXPIRY = f"{HOUSEKEEPING}expiry"
"""The name of the mark whose cursor lists the partitions that retention has deleted."""
COMPACTION = f"{HOUSEKEEPING}compaction"
"""The name of the mark whose cursor counts the times that housekeeping has merged the files of a folder."""


class Mark(NamedTuple):
    """What an action stores along with its data, so that both move together.

    Every store keeps all of these fields. A new one goes last and has a default, so that stored marks still open.
    """

    action: str
    """The mark's name: the id that its action had when it first wrote here."""
    run: str
    """Unique among all runs; the attempts of one run share it."""
    cursor: Any = None
    """JSON that says how far the action has read."""
    provenance: Any = None
    """JSON that says from which definition and inputs the action has made its rows."""


def moves_cursor(mark: Mark, stored: Mark | None) -> bool:
    """Whether a mark has another cursor or provenance than the stored one, and so is worth a commit of its own."""
    earlier = (stored.cursor, stored.provenance) if stored else (None, None)
    return (mark.cursor, mark.provenance) != earlier


def encode_mark(mark: Mark) -> str:
    """One mark as a document of its own: a file in Delta, a property in Iceberg, a record in Kafka."""
    return _document(mark._asdict())


def decode_mark(text: str | bytes, place: str) -> Mark:
    """Reads what `encode_mark` gave. `place` names where it was found, for an error."""
    return Mark(**_content(text, place))


def encode_marks(marks: Mapping[str, Mark]) -> str:
    """All marks of a data object as one document, such as a cell in a database."""
    return _document({"marks": [mark._asdict() for mark in marks.values()]})


def decode_marks(text: str, place: str) -> dict[str, Mark]:
    """Reads what `encode_marks` gave, by action."""
    return {fields["action"]: Mark(**fields) for fields in _content(text, place)["marks"]}


def embed_marks(marks: Mapping[str, Mark]) -> dict[str, list[Any]]:
    """Marks as a part of another document, such as a folder's manifest: by action, its other fields in order."""
    return {action: list(mark[1:]) for action, mark in marks.items()}


def extract_marks(embedded: Mapping[str, Sequence[Any]]) -> dict[str, Mark]:
    """Reads what `embed_marks` gave, by action."""
    return {action: Mark(action, *rest) for action, rest in embedded.items()}


def _document(content: Mapping[str, Any]) -> str:
    return json.dumps({"version": VERSION, **content})


def _content(text: str | bytes, place: str) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(text)
    refuse_newer(content.pop("version"), VERSION, place)
    return content
